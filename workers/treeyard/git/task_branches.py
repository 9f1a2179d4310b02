"""The branches `treeyard/<id>` on the remote, which others may read and add to."""

from collections.abc import Sequence

from treeyard.git.landed import landings
from treeyard.git.mirror import Mirror
from treeyard.git.objects import PathChange, changes_between, read_objects
from treeyard.git.push import mirror_refs, remote_refs
from treeyard.git.repository import Repository
from treeyard.settings import RepoSettings
from treeyard_queue import Task

_REMOTE = "refs/heads/treeyard/"
_FETCHED = "refs/published/"


def way_of(repo: RepoSettings, task: Task) -> str:
    """The repo's `land`, except that a task which has been proposed keeps to its pull request."""
    return "pr" if task.head and repo.forge else repo.land


def fetched_ref(task_id: str) -> str:
    """Where the mirror keeps a task's branch."""
    return _FETCHED + task_id


def fetch_branches(mirror: Mirror, task_ids: Sequence[str]) -> dict[str, str]:
    """Where the branch of each of these tasks is, for those that have one. The mirror then has those commits."""
    if not task_ids:
        return {}
    _ = mirror.branch  # Makes the mirror, on a host that has run no task yet.
    there, here = remote_refs(mirror, _REMOTE), mirror_refs(mirror, _FETCHED)
    names = [name for name in task_ids if _REMOTE + name in there]
    if moved := [name for name in names if here.get(fetched_ref(name)) != there[_REMOTE + name]]:
        mirror.fetch_target(*(f"+{_REMOTE}{name}:{fetched_ref(name)}" for name in moved))
        here = mirror_refs(mirror, _FETCHED)
    return {name: here[fetched_ref(name)] for name in names if fetched_ref(name) in here}


def first_push(mirror: Mirror, task: Task, head: str, tip: str) -> str | None:
    """The commit with which this very contract began the branch. None if the branch is somebody else's."""
    own = [commit for *names, commit in landings(mirror, head, tip) if names == [task.id, task.digest]]
    return own[-1] if own else None


def merged_tree(git: Repository, one: str, other: str) -> tuple[str, bool]:
    """The tree of their merge, with markers in any conflict, and whether there was none."""
    merge = git.look_up("merge-tree", "--write-tree", "--no-messages", one, other)
    return merge.text.partition("\n")[0], merge.ok


def unpushed(
    git: Repository, pushed: str | None, base: str, tree: str, changes: Sequence[PathChange]
) -> Sequence[PathChange]:
    """Of the `changes` from `base` to `tree`, those that the branch at `pushed` lacks, and what they undo there.

    Only these are the agent's to answer for. The rest passed the checks before, or is a person's.
    """
    if not pushed or read_objects(git, [pushed]) == [None]:
        return changes
    whole = {change.path: change for change in changes}
    since = changes_between(git, merged_tree(git, pushed, base)[0], tree)
    return [whole.get(change.path, change) for change in since]
