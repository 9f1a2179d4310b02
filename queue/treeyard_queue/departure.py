"""A host's leaving the fleet for good."""

from treeyard_queue.bindings import bind, look_up
from treeyard_queue.scripts import request
from treeyard_queue.store import Store


def hosts_using(store: Store, repo: str) -> set[str]:
    """Those that serve the repo or have sent it work, whether or not they run now."""
    binding = look_up(store, repo).binding
    return {*store.send(request("serving", repo=repo))["hosts"], *(binding.hosts if binding else ())}


def depart(store: Store, host: str) -> None:
    """Nothing of the host may be running, or it would announce itself again."""
    for repo in store.send(request("depart", host=host))["repos"]:
        while (bound := (seen := look_up(store, repo)).binding) and host in bound.hosts:
            others = tuple(other for other in bound.hosts if other != host)
            bind(store, repo, seen, bound.model_copy(update={"hosts": others}))
