"""Getting hold of a workspace, and letting go of it."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from secrets import token_hex

import psutil

from treeyard.base.faults import MustWait
from treeyard.base.home import Home
from treeyard.base.lease_guard import LeaseGuard
from treeyard.base.locks import Lock, folder_lock_file, try_lock, wait_for_lock
from treeyard.disk.transfer import throw_away
from treeyard.workspace.checkout import check_out
from treeyard.workspace.context import RepoContext
from treeyard.workspace.resources import acquire, release, release_file
from treeyard.workspace.spares import keep_as_spare
from treeyard.workspace.workspace import EDITED, RECORD, SET_ASIDE, Workspace, is_owned_by
from treeyard_queue.task import Task

COURTESY_SECONDS = 2.0
"""A healthy worker that has just handed the task back may still be running `release`."""
PATIENCE_SECONDS = 8.0
SHELL = "shell"
"""Follows the process id in the lock of a workspace that a person is in."""


@contextmanager
def held(context: RepoContext, root: Path, guard: LeaseGuard, lock: Lock) -> Iterator[Workspace]:
    """Take over the lock of `root`. Commands hold it too, so it outlasts a worker that is killed."""
    with lock:
        workspace = Workspace(context, root, replace(guard, locks=(*guard.locks, lock.fileno())))
        try:
            yield workspace
        finally:
            workspace.unpin_all()
            if workspace.acquired:
                release(workspace)


@contextmanager
def task_workspace(context: RepoContext, task_id: str, guard: LeaseGuard) -> Iterator[Workspace]:
    """Hold a task's workspace, which may not exist yet.

    The caller has the task's lease, so a worker that still holds the workspace is stale, and is killed.
    """
    home, root = context.home, context.home.workspaces / task_id
    lock = wait_for_lock(home, root, guard, COURTESY_SECONDS)
    if lock is None and shell_in(home, root):
        raise MustWait("workspace_busy", "A person has a shell open in its workspace.", 10)
    if lock is None:
        _kill_stale_holder(home, root, guard)
        lock = wait_for_lock(home, root, guard, PATIENCE_SECONDS)
    if lock is None:
        raise MustWait("workspace_busy", "Maintenance or an earlier attempt still holds the workspace.", 5)
    lock.write(_identity(psutil.Process()))
    with held(context, root, guard, lock) as workspace:
        try:
            yield workspace
        finally:
            with suppress(FileNotFoundError):
                os.utime(root / RECORD)


@contextmanager
def scratch_workspace(
    context: RepoContext, commit: str, guard: LeaseGuard, *, target: str | None = None, resources: bool = True
) -> Iterator[Workspace]:
    """A checkout of a commit of the mirror. It holds nobody's work, and is discarded on the way out.

    `target` is the target's commit that it is built on, if it is not the target's own.
    """
    root = context.home.scratch / f"scratch-{token_hex(8)}"
    lock = try_lock(context.home, root)
    assert lock, "nobody else knows this name"
    with held(context, root, guard, lock) as workspace:
        try:
            branch = context.mirror.branch if target in (None, commit) else "treeyard-sweep"
            check_out(workspace, commit, branch, target=target)
            if resources:
                acquire(workspace)
            yield workspace
        finally:
            release(workspace)
            discard(context.home, root)


def set_aside(workspace: Workspace) -> Path:
    """Keep the workspace whole under another name until `keep_failed`, and free its name."""
    release(workspace)
    root = workspace.root
    os.utime(root / RECORD)
    return root.rename(root.with_name(f"{root.name}{SET_ASIDE}{time.time_ns():x}"))


def discard_landed(home: Home, task: Task) -> bool:
    """Rename a landed task's workspace away. Maintenance sees to one in use, and to a pending `release`."""
    root = home.workspaces / task.id
    if not root.exists() or not is_owned_by(root, task) or (lock := try_lock(home, root)) is None:
        return False
    with lock:
        # Whether a pull request had all of the work is known only once its task has ended.
        if (root / EDITED).exists() or task.head:
            return False
        discard(home, root)
    return True


def discard(home: Home, root: Path) -> None:
    """For a workspace that holds nobody's work, and whose lock is held. Its checkout may become a spare."""
    with suppress(OSError):
        # Without its record it is started afresh, should we die before it is gone.
        (root / RECORD).unlink()
        # Until `release` has succeeded, what `acquire` started may be writing there.
        if not release_file(home, root).exists():
            keep_as_spare(home, root)
    throw_away(home, root)


def shell_in(home: Home, root: Path) -> str | None:
    """The id of the process that holds a workspace's lock for a person, if one does."""
    with suppress(FileNotFoundError):
        pid, _, purpose = folder_lock_file(home, root).read_text().partition(" ")
        return pid if purpose == SHELL else None
    return None


def _kill_stale_holder(home: Home, root: Path, guard: LeaseGuard) -> None:
    """Only a task's worker leaves its identity in the lock, so maintenance is never killed."""
    with suppress(FileNotFoundError, psutil.Error):
        if identity := folder_lock_file(home, root).read_text():
            holder = psutil.Process(int(identity.split()[0]))
            # Our own lease is checked last: a worker that was frozen on its way here is itself the stale one.
            if holder.pid != os.getpid() and _identity(holder) == identity and guard.holds:
                holder.kill()


def _identity(process: psutil.Process) -> str:
    # Counted from boot, so that setting the clock does not change it.
    return f"{process.pid} {process.create_time() - psutil.boot_time():.2f}"
