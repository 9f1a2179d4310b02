"""Searching what `setup` made for text that must not be in it."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from treeyard.disk.tree import FILE, open_parent, opened, walk

_CHUNK = 1 << 20


def files_containing(root: Path, paths: Iterable[str], texts: Collection[str]) -> Iterator[str]:
    """The files at or beneath `paths` that hold one of `texts`, and the links that do."""
    needles = [os.fsencode(text) for text in texts]
    for path, status in (found for top in (paths if needles else ()) for found in walk(root, top)):
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            with suppress(OSError):
                if _holds(root, path, needles, link=stat.S_ISLNK(status.st_mode)):
                    yield path


def _holds(root: Path, path: str, needles: list[bytes], *, link: bool) -> bool:
    with open_parent(root, path) as (folder, name):
        if link:
            return any(needle in os.fsencode(os.readlink(name, dir_fd=folder)) for needle in needles)
        with opened(name, FILE, folder) as file:
            window, overlap = b"", max(map(len, needles))
            while chunk := os.read(file, _CHUNK):
                window = window[-overlap:] + chunk
                if any(needle in window for needle in needles):
                    return True
    return False
