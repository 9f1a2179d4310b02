"""Dating a checkout so that a build tool trusts exactly those borrowed outputs that are still right."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from treeyard.base.tree import open_folder

Mtimes = dict[str, int]
"""Nanoseconds by path. It survives JSON, so a template can keep its own without keeping its checkout."""


def read_mtimes(root: Path, tracked: Iterable[str]) -> Mtimes:
    """The mtimes of tracked files and of the folders above them, which Cargo's build scripts may watch."""
    found: Mtimes = {}
    for parent, names in _by_folder(with_parents(tracked)).items():
        with suppress(OSError), open_folder(root, parent) as folder:
            for name, path in names:
                with suppress(FileNotFoundError):
                    found[path] = os.lstat(name, dir_fd=folder).st_mtime_ns
    return found


def align(root: Path, source: Mtimes, changed: Iterable[str], newest_output_ns: int = 0) -> None:
    """Give paths the source's mtimes, except `changed` ones and their folders, which outdate every output.

    `changed` is every path that was added, deleted or altered between the source and this checkout.
    """
    fresh = max(time.time_ns(), newest_output_ns + 1)
    wanted = source | dict.fromkeys(with_parents(changed), fresh)
    for parent, names in _by_folder(wanted).items():
        with suppress(OSError), open_folder(root, parent) as folder:
            for name, path in names:
                with suppress(FileNotFoundError):
                    os.utime(name, ns=(wanted[path], wanted[path]), dir_fd=folder, follow_symlinks=False)


def with_parents(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        path = path.rstrip("/")
        while path and path not in found:
            found.add(path)
            path = path.rpartition("/")[0]
    return found


def _by_folder(paths: Iterable[str]) -> dict[str, list[tuple[str, str]]]:
    folders = defaultdict(list)
    for path in paths:
        parent, _, name = path.rpartition("/")
        folders[parent].append((name, path))
    return folders
