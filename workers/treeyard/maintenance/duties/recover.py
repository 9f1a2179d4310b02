"""Finishing what a worker left undone when it died, and what was decided on another host."""

import time
from pathlib import Path

from treeyard.base.locks import try_lock
from treeyard.hooks.resource import PendingRelease
from treeyard.maintenance.duty import DutyContext
from treeyard.maintenance.kept import discard_where
from treeyard.workspace.resources import awaiting_release, release_file, run_pending_release
from treeyard.workspace.workspace import EDITED
from treeyard_queue.task import Task


def run(duty: DutyContext) -> None:
    for root in awaiting_release(duty.home):
        with duty.noting_errors(root):
            _release(duty, root)
    for root in sorted(duty.home.scratch.iterdir()):
        if lock := try_lock(duty.home, root):
            with duty.noting_errors(root), lock:
                if root.exists():
                    duty.discard(root, "orphaned")
    discard_where(duty, _has_landed)


def _release(duty: DutyContext, root: Path) -> None:
    if (lock := try_lock(duty.home, root)) is None:
        return
    with lock:
        file = release_file(duty.home, root)
        if (pending := PendingRelease.load(file)) is None:
            return
        if duty.dry_run or run_pending_release(duty.settings, root):
            duty.did(root, "released")
            return
        given_up = time.time() - pending.since > duty.settings.disk.keep_failed
        if given_up:
            file.unlink()
        advice = "Remove what is left by hand." if given_up else "It will be tried again."
        name = pending.env["TREEYARD_WORKSPACE_ID"]
        duty.note("release_failed", f"The release hook failed for {name}. {advice}", fault=True)


def _has_landed(root: Path, task: Task | None) -> str | None:
    landed = task and task.state in ("landed", "published") and not (root / EDITED).exists()
    return task.state if task and landed and not task.unmerged_work else None
