"""Taking back room that files have reserved but not written to, as `fallocate` does. They read the same afterwards."""

import ctypes
import errno
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from treeyard.base.tree import open_parent, opened, walk

_KEEP_SIZE, _PUNCH_HOLE = 1, 2
_WORTH_IT = 1024 * 1024


def release_unwritten(root: Path, since_ns: int) -> None:
    """In the files under `root` that have changed since then. Nothing may be writing to them."""
    if sys.platform != "linux":
        return
    for path, status in walk(root):
        large = status.st_blocks * 512 >= _WORTH_IT
        if large and stat.S_ISREG(status.st_mode) and status.st_ctime_ns >= since_ns:
            with (
                suppress(OSError),
                open_parent(root, path) as (folder, name),
                opened(name, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK, folder) as file,
            ):
                _release(file, status.st_size)
                os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def _release(file: int, size: int) -> None:
    fallocate = ctypes.CDLL(None).fallocate64
    # This frees what was reserved past the end.
    os.ftruncate(file, size)
    # Some filesystems have taken data that is still in memory for a hole.
    os.fsync(file)
    end = 0
    while end < size and (start := os.lseek(file, end, os.SEEK_HOLE)) < size:
        end = _next_data(file, start, size)
        fallocate(file, _KEEP_SIZE | _PUNCH_HOLE, ctypes.c_int64(start), ctypes.c_int64(end - start))


def _next_data(file: int, start: int, size: int) -> int:
    try:
        return os.lseek(file, start, os.SEEK_DATA)
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
        return size
