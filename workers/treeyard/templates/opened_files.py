"""Watching which tracked files a command opens, with inotify.

No list of manifests can know that `setup` generates a client from a schema, or copies the sources into a
virtual environment. A template that ignored those would have gates test the wrong code.
"""

import ctypes
import os
import select
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from treeyard.base.tree import open_folder
from treeyard.disk.mtimes import with_parents
from treeyard.git.objects import Listing

_IN_OPEN = 0x20
_IN_Q_OVERFLOW = 0x4000
_EVENT = struct.Struct("iIII")


@contextmanager
def watching(work: Path, files: Listing) -> Iterator[set[str]]:
    """A set that, afterwards, has the tracked files and folders that were opened. If in doubt, all."""
    everything = with_parents(files)
    opened: set[str] = set()
    with _inotify(work, {"", *everything - files.keys()}) as watch:
        if watch is None:
            yield everything
            return
        done, ending = os.pipe()

        def listen() -> None:
            while watch[0] in select.select([watch[0], done], [], [])[0]:
                for path in _events(*watch):
                    opened.update(everything if path is None else everything & {path})

        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        try:
            yield opened
        finally:
            os.close(ending)
            listener.join()
            os.close(done)


@contextmanager
def _inotify(work: Path, folders: set[str]) -> Iterator[tuple[int, dict[int, str]] | None]:
    """A descriptor, and the folder of each watch. None without inotify, or past the host's limits on it."""
    libc = ctypes.CDLL(None)
    descriptor = libc.inotify_init1(os.O_CLOEXEC) if sys.platform == "linux" else -1
    if descriptor < 0:
        yield None
        return
    try:
        watches = {}
        for folder in folders:
            with suppress(OSError), open_folder(work, folder) as inside:
                watches[libc.inotify_add_watch(descriptor, f"/proc/self/fd/{inside}".encode(), _IN_OPEN)] = (
                    folder
                )
        # Setting the watches opened every folder.
        while select.select([descriptor], [], [], 0)[0]:
            os.read(descriptor, 1 << 16)
        yield None if -1 in watches else (descriptor, watches)
    finally:
        os.close(descriptor)


def _events(descriptor: int, folders: dict[int, str]) -> Iterator[str | None]:
    """None stands for events that the kernel dropped."""
    data, at = os.read(descriptor, 1 << 16), 0
    while at < len(data):
        watch, mask, _, size = _EVENT.unpack_from(data, at)
        at += _EVENT.size + size
        if mask & _IN_Q_OVERFLOW:
            yield None
        elif size:
            yield os.path.join(folders[watch], os.fsdecode(data[at - size : at].rstrip(b"\0")))
