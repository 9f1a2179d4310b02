"""Which repo a name stands for. A name is only a word in a config, and two projects can choose the same."""

from dataclasses import dataclass

from treeyard_queue.scripts import request
from treeyard_queue.store import Store
from treeyard_queue.task import Record


class Binding(Record):
    id: str
    """A new one is made when the name passes to another repo."""
    addresses: tuple[str, ...]
    """Where the repo is, by each spelling that is known to mean it."""
    hosts: tuple[str, ...]
    """Those that have used it. If one of them edits its `url`, the repo has moved."""
    commits: tuple[str, ...] = ()
    """Commits of its target. Another spelling of the repo has one of them."""


@dataclass(frozen=True)
class NameInUse:
    """What the queue knows of a repo's name."""

    stored: str
    has_tasks: bool
    """Whether any task under the name could still run, if only after a retry."""
    live_hosts: tuple[str, ...]
    tip: str | None

    @property
    def binding(self) -> Binding | None:
        return Binding.model_validate_json(self.stored) if self.stored else None


def look_up(store: Store, repo: str) -> NameInUse:
    reply = store.send(request("binding", repo=repo))
    return NameInUse(reply["stored"], reply["has_tasks"], tuple(reply["live_hosts"]), reply.get("tip"))


def bind(store: Store, repo: str, seen: NameInUse, binding: Binding) -> bool:
    """False, and nothing is stored, if the name has been bound anew or come into use since it was `seen`."""
    asked = request(
        "binding",
        repo=repo,
        expected=seen.stored,
        had_tasks=seen.has_tasks,
        binding=binding.model_dump_json(),
    )
    return bool(store.send(asked)["stored"] == binding.model_dump_json())
