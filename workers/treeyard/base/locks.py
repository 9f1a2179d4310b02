"""File locks. The kernel drops one when the last process that holds it is gone, so none goes stale.

A lock can be shared, and can be handed to a child process by its descriptor.
"""

import fcntl
import os
import time
from pathlib import Path
from typing import Self

from treeyard.base.faults import Stopped
from treeyard.base.home import Home
from treeyard.base.lease_guard import LeaseGuard


class Lock:
    """A lock that is held. A `temporary` one's file is deleted by the last holder to let go."""

    def __init__(self, path: Path, operation: int, *, temporary: bool = False) -> None:
        self.path, self._temporary = path, temporary
        while True:
            self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0)
            try:
                fcntl.flock(self._file, operation)
            except BaseException:
                self._file.close()
                raise
            # The last holder may have deleted the file between our opening and our locking it.
            if os.fstat(self.fileno()).st_nlink:
                return
            self._file.close()

    def fileno(self) -> int:
        return self._file.fileno()

    def write(self, text: str) -> None:
        """Leave a note in the file, for those who find it locked."""
        os.ftruncate(self.fileno(), os.pwrite(self.fileno(), text.encode(), 0))

    def close(self) -> None:
        if self._temporary:
            self.write("")
        self._file.close()
        # Others may still hold it: fellow sharers, or a sandbox that is being torn down.
        if self._temporary and (last := try_hold(self.path)):
            with last:
                self.path.unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def hold(path: Path, *, shared: bool = False) -> Lock:
    """Wait for the lock, however long that takes."""
    return Lock(path, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)


def try_hold(path: Path, *, shared: bool = False, temporary: bool = False) -> Lock | None:
    """The lock, unless that would mean waiting."""
    try:
        return Lock(path, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB, temporary=temporary)
    except BlockingIOError:
        return None


def is_held(path: Path) -> bool:
    if lock := try_hold(path):
        lock.close()
    return lock is None


def folder_lock_file(home: Home, folder: Path) -> Path:
    """Outside the folder, so that the lock outlives the folder's renaming."""
    return home.run / "locks" / f"{folder.parent.name}.{folder.name}"


def try_lock(home: Home, folder: Path, *, shared: bool = False) -> Lock | None:
    """Lock a folder of the home, which need not exist, unless that would mean waiting."""
    file = folder_lock_file(home, folder)
    file.parent.mkdir(exist_ok=True)
    if lock := try_hold(file, shared=shared, temporary=True):
        lock.write("")  # A holder that was killed may have left a note.
    return lock


def wait_for_lock(
    home: Home, folder: Path, guard: LeaseGuard, seconds: float, *, shared: bool = False
) -> Lock | None:
    """`try_lock`, for up to `seconds`. Raises `Stopped` if the work is called off meanwhile."""
    deadline = time.monotonic() + seconds
    while not (lock := try_lock(home, folder, shared=shared)) and time.monotonic() < deadline:
        if guard.stop.wait(0.02):
            raise Stopped
    return lock
