"""Finding a task's latest work: in its workspace, here or on another host, else in its candidate or submission."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from treeyard.base.lease_guard import LeaseGuard
from treeyard.base.locks import try_lock
from treeyard.git.lfs_pointers import pointers_added
from treeyard.git.mirror import Mirror
from treeyard.git.quarantine import Quarantine
from treeyard.git.task_branches import fetch_branches
from treeyard.pipeline.journal import current_journal
from treeyard.pipeline.submission import bundle_of
from treeyard.sandbox import Sandbox, open_sandbox
from treeyard.settings import Settings
from treeyard.takeover.snapshot import Snapshot, snapshot
from treeyard.takeover.visit import elsewhere, finish_what_was_left, no_work, patch_advice
from treeyard.workspace import RepoContext, Workspace
from treeyard.workspace.lifecycle import held
from treeyard_queue import Task, TreeyardError, exports
from treeyard_queue.bundles import Bundle, check_size
from treeyard_queue.store import Store

Source = Literal["workspace", "pull request", "candidate", "submission"]


@dataclass(frozen=True)
class Work:
    source: Source
    base: str
    commit: str
    objects: Path
    warnings: list[str]
    git_dirs: tuple[Path, ...] = ()
    """Where the content of its files in Git LFS may be."""


@contextmanager
def latest_work(settings: Settings, store: Store, task: Task, mirror: Mirror) -> Iterator[Work]:
    with ExitStack() as stack:
        yield _find(stack, settings, store, task, mirror)


def _find(stack: ExitStack, settings: Settings, store: Store, task: Task, mirror: Mirror) -> Work:
    # Others may have added to it, and what is made on top of it can be pushed there.
    if task.state == "proposed" and not task.stays and (work := _pull_request(task, mirror, [])):
        return work
    away = bool(task.workspace) and task.host != settings.state.host
    if not away and (found := _take_snapshot(stack, settings, open_sandbox(settings), task)):
        taken, warnings = found
        return Work("workspace", taken.base, taken.commit, taken.quarantine.folder, warnings, taken.git_dirs)
    if task.state in ("landed", "published") and not task.unmerged_work:
        raise no_work(task)
    tip, warnings = mirror.fetch_target(), []
    if away and (task.stays or task.state not in ("review", "merging")):
        try:
            bundle, warnings = exports.ask_for_work(store, task.id)
            # That host may have seen a newer target than we had when we asked.
            return _admit(stack, mirror, mirror.fetch_target(), "workspace", bundle, warnings)
        except TreeyardError as error:
            if error.code != "other_host":
                raise
            warnings = [f"Host {task.host} could not send the files of its workspace: {error.message}."]
    if task.candidate and task.base and mirror.fetch_candidate(task.id, task.candidate):
        return Work("candidate", task.base, task.candidate, mirror.objects, warnings)
    if task.candidate and (work := _pull_request(task, mirror, warnings)):
        return work
    if task.submission:
        return _admit(stack, mirror, tip, "submission", bundle_of(store, task), warnings)
    raise elsewhere(task, "checkout", patch_advice(task), *warnings) if away else no_work(task)


def _pull_request(task: Task, mirror: Mirror, warnings: list[str]) -> Work | None:
    if not (task.head and (head := fetch_branches(mirror, [task.id]).get(task.id))):
        return None
    base = mirror.git("merge-base", mirror.fetch_target(), head).text
    return Work("pull request", base, head, mirror.objects, warnings)


def export_work(settings: Settings, store: Store, sandbox: Sandbox, task_id: str, name: str) -> None:
    """A job, for a `checkout` on another host."""
    try:
        with ExitStack() as stack:
            task = store.tasks([task_id]).get(task_id)
            if not task or not (found := _take_snapshot(stack, settings, sandbox, task)):
                raise TreeyardError("no_work", "it no longer has them")
            taken, warnings = found
            check_size(taken.pack.stat().st_size)
            if pointers_added(taken.quarantine.git, taken.base, taken.commit):
                warnings.append(f"The content of new files in Git LFS stays on host {settings.state.host}.")
            exports.send_work(
                store, name, Bundle(taken.commit, (taken.base,), taken.pack.read_bytes()), warnings
            )
    except (TreeyardError, OSError) as error:
        why = error.message if isinstance(error, TreeyardError) else str(error)
        exports.refuse_work(store, name, why.encode(errors="replace").decode().removesuffix("."))


def _admit(
    stack: ExitStack, mirror: Mirror, tip: str, source: Source, bundle: Bundle, warnings: list[str]
) -> Work:
    folder = Path(stack.enter_context(TemporaryDirectory(prefix="treeyard-")))
    (folder / "pack").write_bytes(bundle.pack)
    quarantine = Quarantine(mirror, folder / "quarantine")
    quarantine.admit(folder / "pack", bundle.tip)
    base = quarantine.git("merge-base", tip, bundle.tip).text
    return Work(source, base, bundle.tip, quarantine.folder, warnings)


def _take_snapshot(
    stack: ExitStack, settings: Settings, sandbox: Sandbox, task: Task
) -> tuple[Snapshot, list[str]] | None:
    """With what a person should know of it. None if this host does not have the task's work."""
    root, guard = settings.state.workspaces / task.id, LeaseGuard()
    if task.repo not in settings.repos | settings.former_names or not root.exists():
        return None
    context = RepoContext(settings, task.repo or "", sandbox)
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
    return taken, [warning for warning, applies in warnings.items() if applies]
