"""The workspaces that this host keeps, while no worker holds them."""

from collections.abc import Callable, Mapping
from pathlib import Path

from treeyard.base.lease_guard import LeaseGuard
from treeyard.base.locks import try_lock
from treeyard.disk.processes import occupants
from treeyard.maintenance.duty import DutyContext
from treeyard.templates.seed import SeedRecord
from treeyard.workspace.lifecycle import discard, held
from treeyard.workspace.sandboxed_git import ignored_in
from treeyard.workspace.workspace import RECORD, SET_ASIDE, WorkspaceRecord, is_owned_by
from treeyard_queue.task import Task

WhyDiscard = Callable[[Path, Task | None], str | None]
"""Why a workspace should go now, or None if it stays."""


def kept_workspaces(duty: DutyContext) -> list[Path]:
    return sorted(duty.home.workspaces.iterdir())


def discard_where(duty: DutyContext, verdict: WhyDiscard) -> None:
    """Discard the workspaces for which `verdict` gives a reason, except those that a worker holds or a person is in."""
    roots = kept_workspaces(duty)
    tasks = duty.store.tasks([root.name for root in roots if SET_ASIDE not in root.name])
    for root in roots:
        with duty.noting_errors(root):
            if not verdict(root, _owner(root, tasks)) or not (lock := try_lock(duty.home, root)):
                continue
            with lock:
                # It may have been retried, and even worked on, since we asked.
                task = _owner(root, duty.store.tasks([root.name]) if root.name in tasks else {})
                if not (reason := verdict(root, task)):
                    continue
                if present := occupants([root])[root]:
                    duty.note(
                        "in_use", f"{root} is kept while {present[0].name} ({present[0].pid}) is in it."
                    )
                    continue
                if reason in ("landed", "published") and not duty.dry_run:
                    discard(duty.home, root)
                duty.discard(root, reason)
                if task and not duty.dry_run:
                    duty.store.forget_workspace(task.id, duty.home.host)


def _owner(root: Path, tasks: Mapping[str, Task]) -> Task | None:
    task = tasks.get(root.name)
    return task if task and is_owned_by(root, task) else None


def reconstructible_in(duty: DutyContext, root: Path) -> tuple[str, ...]:
    """Paths in the worktree that can be made again. None while a worker holds it."""
    record = WorkspaceRecord.load(root / RECORD)
    context = duty.repos.get(record.repo) if record else None
    if context is None or (lock := try_lock(duty.home, root)) is None:
        return ()
    with held(context, root, LeaseGuard(), lock) as workspace:
        return ignored_in(workspace, SeedRecord.of(root).paths).reconstructible
