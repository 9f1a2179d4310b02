"""Workspaces of tasks that ended without landing go after `keep_failed`."""

import time
from pathlib import Path

from treeyard.maintenance.duty import DutyContext
from treeyard.maintenance.kept import discard_where
from treeyard.workspace.workspace import last_used
from treeyard_queue.task import Task


def run(duty: DutyContext) -> None:
    def verdict(root: Path, task: Task | None) -> str | None:
        return "keep_failed" if has_lapsed(task, last_used(root), duty.settings.disk.keep_failed) else None

    discard_where(duty, verdict)


def has_lapsed(task: Task | None, used: float, keep: float) -> bool:
    """What no task answers for, such as a workspace that was set aside, is kept as long from its last use."""
    if task and not task.ended:
        return False
    ended = task.ended_at.timestamp() if task and task.ended_at else 0
    return time.time() - max(ended, used) >= keep
