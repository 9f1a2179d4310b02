"""A task's latest work, as a branch of the person's own clone.

No file of theirs is touched. Switching to the branch is left to them, since that can run hooks which it holds.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from treeyard.base.tree import open_file
from treeyard.gates.scope import protected_paths, protected_patterns
from treeyard.git import lfs
from treeyard.git.lfs_pointers import pointers_added
from treeyard.git.mirror import Mirror
from treeyard.git.objects import changes_between
from treeyard.settings import Settings
from treeyard.takeover.clone import Clone
from treeyard.takeover.latest_work import Source, Work, latest_work
from treeyard.takeover.visit import no_work
from treeyard_queue import InvalidInput, Task, TreeyardError
from treeyard_queue.store import Store

_COPY = """
git for-each-ref --format='^%(objectname)' refs/heads refs/remotes | { echo "$1"; cat; } |
    git pack-objects -q --revs --non-empty "$2/objects/pack/pack"
"""


@dataclass(frozen=True)
class CheckedOut:
    id: str
    branch: str
    commit: str
    base: str
    source: Source
    files: int
    protected: list[str]
    """Paths that it changes, and that git, a shell or Treeyard may run once the branch is checked out."""
    warnings: list[str]


def check_out_task(
    settings: Settings, store: Store, task: Task, folder: Path, branch: str | None
) -> CheckedOut:
    known = settings.repos.get(task.repo or "")
    clone = Clone.around(folder, settings, known.local_path if known else None)
    if task.repo is None:
        raise no_work(task)
    repo = clone.repo_for(settings, task.repo)
    # The sweep could not publish a task's own branch in a repo that has one of that name.
    publishes_here = repo.land not in ("auto", "approve") and clone.is_itself(repo)
    branch = branch or (f"treeyard-work/{task.id}" if publishes_here else task.branch)
    if branch.startswith("-") or not clone.git.attempt("check-ref-format", f"refs/heads/{branch}").ok:
        raise InvalidInput("bad_usage", f"--branch: {branch[:80]!r} is not a name that git allows.")
    mirror = Mirror.of(settings.state, repo)
    with latest_work(settings, store, task, mirror) as work:
        if not clone.shares_history(work.base, work.objects):
            message = f"The repo at {clone.git.path} is not a clone of {task.repo}. Run this in one."
            raise InvalidInput("not_a_repo", message)
        ref, git = f"refs/heads/{branch}", clone.borrowing(work.objects)
        before = _replaceable(clone, task, branch, work.commit)
        git.script(_COPY, work.commit, clone.git_dir)
        _copy_large_files(clone, mirror, work)
        if before != work.commit:
            clone.git("update-ref", "--create-reflog", "-m", _note(task), ref, work.commit, before)
        changes = changes_between(git, git("merge-base", work.base, work.commit).text, work.commit)
    protected = protected_paths(changes, protected_patterns(settings, repo))
    return CheckedOut(
        task.id, branch, work.commit, work.base, work.source, len(changes), protected, work.warnings
    )


def _replaceable(clone: Clone, task: Task, branch: str, commit: str) -> str:
    """Where the branch is, or nothing if it is new. Only one that is as an earlier checkout left it may move."""
    ref, git = f"refs/heads/{branch}", clone.git
    now = git.look_up("rev-parse", "--quiet", "--verify", ref).text
    if now in ("", commit):
        return now
    if (
        git.attempt("log", "--walk-reflogs", "-1", "--format=%H %gs", ref, "--").text
        != f"{now} {_note(task)}"
    ):
        why = "holds commits that this command did not put there"
    elif _is_in_use(clone, ref):
        why = "is checked out"
    else:
        return now
    advice = f"To get the latest work beside it: `treeyard checkout {task.id} --branch NAME`."
    raise TreeyardError("branch_exists", f"Your branch {branch} {why}, and is left as it is. {advice}")


def _is_in_use(clone: Clone, ref: str) -> bool:
    """Git lists a worktree as detached while it rebases its branch."""
    if f"branch {ref}" in clone.git("worktree", "list", "--porcelain", "-z").text.split("\0"):
        return True
    rebases = (clone.git_dir.glob(f"{place}rebase-*/head-name") for place in ("", "worktrees/*/"))
    return any(file.read_text(errors="replace").strip() == ref for files in rebases for file in files)


def _note(task: Task) -> str:
    return f"treeyard checkout {task.id}"


def _copy_large_files(clone: Clone, mirror: Mirror, work: Work) -> None:
    """No server has the content of a file that has not passed the gates."""
    if not (pointers := pointers_added(clone.borrowing(work.objects), work.base, work.commit)):
        return
    theirs = clone.git_dir / (clone.git.look_up("config", "lfs.storage").text or lfs.STORE)
    for pointer in pointers.values():
        for git_dir in () if lfs.transfer(mirror.objects / lfs.STORE, theirs, pointer) else work.git_dirs:
            with suppress(OSError), open_file(git_dir, f"{lfs.STORE}/{pointer.file}") as content:
                lfs.put(theirs, pointer, content)
