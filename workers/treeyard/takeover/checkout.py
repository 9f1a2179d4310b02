"""A task's latest work, as a branch of the person's own clone.

No file of theirs is touched. Switching to the branch is left to them, since that can run hooks which it holds.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from treeyard.base.lease_guard import LeaseGuard
from treeyard.base.locks import try_lock
from treeyard.base.tree import open_file
from treeyard.gates.scope import protected_paths, protected_patterns
from treeyard.git import lfs
from treeyard.git.lfs_pointers import pointers_added
from treeyard.git.mirror import Mirror
from treeyard.git.objects import changes_between
from treeyard.git.quarantine import Quarantine
from treeyard.pipeline.journal import current_journal
from treeyard.pipeline.submission import bundle_of
from treeyard.sandbox import open_sandbox
from treeyard.settings import Settings
from treeyard.takeover.clone import Clone
from treeyard.takeover.snapshot import snapshot
from treeyard.takeover.visit import elsewhere, finish_what_was_left, no_work, patch_advice
from treeyard.workspace import RepoContext, Workspace
from treeyard.workspace.lifecycle import held
from treeyard_queue import InvalidInput, Task, TreeyardError
from treeyard_queue.store import Store

Source = Literal["workspace", "candidate", "submission"]
_COPY = """
git for-each-ref --format='^%(objectname)' refs/heads refs/remotes | { echo "$1"; cat; } |
    git pack-objects -q --revs --non-empty "$2/objects/pack/pack"
"""


@dataclass(frozen=True)
class Work:
    source: Source
    base: str
    commit: str
    objects: Path
    git_dirs: tuple[Path, ...] = ()
    """Where the content of its files in Git LFS may be."""
    warnings: list[str] = field(default_factory=list)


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
    with _latest_work(settings, store, task, mirror) as work:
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


@contextmanager
def _latest_work(settings: Settings, store: Store, task: Task, mirror: Mirror) -> Iterator[Work]:
    away = bool(task.workspace) and task.host != settings.state.host
    with ExitStack() as stack:
        if not away and (work := _from_workspace(stack, settings, task)):
            yield work
            return
        if task.state in ("landed", "published"):
            raise no_work(task)
        tip, warnings = mirror.fetch_target(), []
        if away and (task.stays or task.state not in ("review", "merging")):
            warnings = [f"Host {task.host} may have later work. For that, run this command there."]
        if task.candidate and task.base and mirror.fetch_candidate(task.id, task.candidate):
            yield Work("candidate", task.base, task.candidate, mirror.objects, warnings=warnings)
        elif task.submission:
            folder, bundle = Path(stack.enter_context(TemporaryDirectory())), bundle_of(store, task)
            (folder / "pack").write_bytes(bundle.pack)
            quarantine = Quarantine(mirror, folder / "quarantine")
            quarantine.admit(folder / "pack", bundle.tip)
            base = quarantine.git("merge-base", tip, bundle.tip).text
            yield Work("submission", base, bundle.tip, quarantine.folder, warnings=warnings)
        else:
            raise elsewhere(task, "checkout", patch_advice(task)) if away else no_work(task)


def _from_workspace(stack: ExitStack, settings: Settings, task: Task) -> Work | None:
    root, guard = settings.state.workspaces / task.id, LeaseGuard()
    if task.repo not in settings.repos | settings.former_names or not root.exists():
        return None
    context = RepoContext(settings, task.repo or "", open_sandbox(settings))
    lock = try_lock(context.home, root)
    workspace = (
        stack.enter_context(held(context, root, guard, lock)) if lock else Workspace(context, root, guard)
    )
    if not (journal := current_journal(root, task)):
        return None
    if lock:
        finish_what_was_left(workspace, task, journal)
    elif journal.moving:
        raise TreeyardError("in_use", f"{task.id} is being rebased. Try again in a moment.")
    taken = stack.enter_context(snapshot(workspace, task, journal.onto))
    warnings = {
        "The workspace is in use, so these are its files as they stood just now.": not lock,
        f"A rebase left conflicts in: {', '.join(journal.conflicts[:20])}.": journal.conflicts,
        f"Git said: {taken.warnings}": taken.warnings,
    }
    said = [warning for warning, applies in warnings.items() if applies]
    return Work("workspace", journal.onto, taken.commit, taken.quarantine.folder, taken.git_dirs, said)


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
