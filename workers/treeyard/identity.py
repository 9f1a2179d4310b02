"""Making sure that a config's repo is the one that the queue knows by that name."""

import secrets
from contextlib import suppress

from treeyard.base.faults import Fatal, MustWait, Transient
from treeyard.git.address import address_of, may_be_one
from treeyard.git.mirror import Mirror
from treeyard.git.repository import Repository
from treeyard.settings import RepoSettings, Settings
from treeyard_queue.bindings import Binding, NameInUse, bind, look_up
from treeyard_queue.errors import InvalidInput
from treeyard_queue.store import Store


def confirm_repo(settings: Settings, name: str, store: Store) -> str:
    """Bind the name to this config's repo, unless it stands for another. Returns the binding's id.

    Raises `config_mismatch`. It reaches a remote only to check a URL that the queue has not seen.
    """
    while True:
        seen = look_up(store, name)
        binding = _judge(settings, name, seen)
        if binding == seen.binding or bind(store, name, seen, binding):
            return binding.id


def _judge(settings: Settings, name: str, seen: NameInUse) -> Binding:
    repo, host, bound = settings.repo_named(name), settings.state.host, seen.binding
    address = address_of(repo.url)
    free = not seen.has_tasks and set(seen.live_hosts) <= {host}
    if bound and (address in bound.addresses or not free):
        commits = (*bound.commits, *filter(None, [seen.tip]))
        doubt = _doubt(settings, repo, bound, commits)
        if doubt is None:
            return bound.model_copy(
                update={
                    "addresses": tuple(dict.fromkeys((*bound.addresses, address))),
                    "hosts": tuple(dict.fromkeys((*bound.hosts, host)))[-1000:],
                    "commits": bound.commits or _local_tip(repo) or commits,
                }
            )
        if not free and repo.local_path and not repo.local_path.exists():
            raise InvalidInput(
                "config_mismatch",
                f'On host {host}, the repo "{name}" is {address}, which does not exist. '
                "If it has moved, see that `url` names its new place, and run `treeyard up --detach`.",
            )
        if not free:
            raise InvalidInput(
                "config_mismatch",
                f'In this queue, the repo "{name}" is {bound.addresses[-1]}. On host {host} it is {address}, {doubt}. '
                "If that is another repo, rename it in the config. "
                f'If it is the same one, set same_as = "{bound.addresses[-1]}".',
            )
    return Binding(id=secrets.token_hex(6), addresses=(address,), hosts=(host,), commits=_local_tip(repo))


def _doubt(settings: Settings, repo: RepoSettings, bound: Binding, commits: tuple[str, ...]) -> str | None:
    """Why this may not be the repo that the name is bound to."""
    address = address_of(repo.url)
    if {*repo.same_as, *map(address_of, repo.same_as)} & set(bound.addresses):
        return None
    if address in bound.addresses and not repo.local_path:
        return None
    ours = address in bound.addresses or settings.state.host in bound.hosts
    if not ours and not (commits and any(may_be_one(address, other) for other in bound.addresses)):
        return "which is somewhere else"
    has = _has_any(settings, repo, commits) if commits else True
    if has is None and address not in bound.addresses:
        return "which cannot be read to compare the two"
    return "which has another history" if has is False else None


def _has_any(settings: Settings, repo: RepoSettings, commits: tuple[str, ...]) -> bool | None:
    """None if the repo cannot be read, or is shallow and may have them behind its cut."""
    with suppress(Transient, MustWait, Fatal):
        if not (git := _local(repo)):
            mirror = Mirror.of(settings.state, repo)
            if repo.local_path or not mirror.fetch_target():
                return None
            git = mirror.git
        found = git("cat-file", "--batch-check=%(objecttype)", stdin="\n".join(commits).encode())
        if "commit" in found.text.split():
            return True
        if git("rev-parse", "--is-shallow-repository").text == "false":
            return False
    return None


def _local_tip(repo: RepoSettings) -> tuple[str, ...]:
    target = f"refs/heads/{repo.branch}" if repo.branch else "HEAD"
    git = _local(repo)
    return tuple(git.attempt("rev-parse", "--verify", "--quiet", target).text.split()) if git else ()


def _local(repo: RepoSettings) -> Repository | None:
    if not (repo.local_path and repo.local_path.is_dir()):
        return None
    env = {"GIT_CEILING_DIRECTORIES": str(repo.local_path.parent), "GIT_NO_LAZY_FETCH": "1"}
    return Repository(repo.local_path, operator_config=True, env=env)
