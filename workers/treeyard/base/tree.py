"""Walking, measuring, searching and deleting trees whose contents cannot be trusted.

Functions take a `root`, which the caller trusts, and paths relative to it. No link in it is followed.
"""

import os
import secrets
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Without O_NONBLOCK, a FIFO put in a file's place would hold `open` for ever.
FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
MAX_DEPTH = 100
"""A walk keeps one descriptor open for each level, so it looks no deeper than this."""


@contextmanager
def opened(name: str | Path, flags: int, folder: int | None = None) -> Iterator[int]:
    descriptor = os.open(name, flags, 0o644, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def open_folder(root: Path, path: str = "", *, create: bool = False) -> Iterator[int]:
    """A descriptor of `root/path`. Raises `OSError` where a part of `path` is a link."""
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise ValueError(f"{path} leaves its root")
    folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for part in parts:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=folder)
            folder, parent = os.open(part, FOLDER, dir_fd=folder), folder
            os.close(parent)
        yield folder
    finally:
        os.close(folder)


@contextmanager
def open_parent(root: Path, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """A descriptor of the folder that holds `root/path`, and the last part of `path`."""
    parent, name = os.path.split(path.rstrip("/"))
    if name in ("", ".", ".."):
        raise ValueError(f"{path!r} names nothing beneath its root")
    with open_folder(root, parent, create=create) as folder:
        yield folder, name


def names_in(root: Path, path: str = "", *, folders_only: bool = False) -> list[str]:
    """What a folder holds: nothing if it is missing, unreadable or behind a link."""
    with suppress(OSError), open_folder(root, path) as folder, os.scandir(folder) as entries:
        return sorted(e.name for e in entries if not folders_only or e.is_dir(follow_symlinks=False))
    return []


def walk(root: Path, path: str = "", min_size: int = 0) -> Iterator[tuple[str, os.stat_result]]:
    """`root/path` and all beneath it, as paths from `root`. Passes over what vanishes or cannot be read."""
    with suppress(OSError):
        if not path:
            with open_folder(root) as folder:
                yield "", os.fstat(folder)
                yield from _walk(folder, "", os.listdir(folder), MAX_DEPTH, min_size)
        else:
            with open_parent(root, path) as (folder, name):
                yield from _walk(folder, path.rstrip("/").removesuffix(name), [name], MAX_DEPTH, min_size)


def _walk(
    folder: int, prefix: str, names: list[str], depth: int, min_size: int
) -> Iterator[tuple[str, os.stat_result]]:
    for name in names:
        try:
            status = os.lstat(name, dir_fd=folder)
            if status.st_size >= min_size:
                yield prefix + name, status
            if stat.S_ISDIR(status.st_mode) and depth:
                child = os.open(name, FOLDER, dir_fd=folder)
                try:
                    yield from _walk(child, f"{prefix}{name}/", os.listdir(child), depth - 1, min_size)
                finally:
                    os.close(child)
        except OSError:
            continue


def size_of(root: Path, path: str = "") -> int:
    """Bytes allocated, as `du` counts them: hard links once, data shared by reflinks in full."""
    total, linked = 0, set()
    for _, status in walk(root, path):
        if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
            if status.st_ino in linked:
                continue
            linked.add(status.st_ino)
        total += status.st_blocks * 512
    return total


def delete(root: Path, path: str) -> None:
    """Delete `root/path`, if it exists, however deep or read-only. A mount beneath it raises `OSError`."""
    with suppress(FileNotFoundError), open_parent(root, path) as (parent, name):
        status = os.lstat(name, dir_fd=parent)
        if not stat.S_ISDIR(status.st_mode):
            os.unlink(name, dir_fd=parent)
            return
        with _unlocked(parent, name, status.st_dev) as top:
            while os.listdir(top):
                _empty(top, top, status.st_dev, MAX_DEPTH)
        os.rmdir(name, dir_fd=parent)


def _empty(folder: int, top: int, device: int, depth: int) -> None:
    with os.scandir(folder) as listing:
        entries = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in listing]
    for name, is_folder in entries:
        with suppress(FileNotFoundError):
            if not is_folder:
                os.unlink(name, dir_fd=folder)
                continue
            with _unlocked(folder, name, device) as child:
                if depth:
                    _empty(child, top, device, depth - 1)
                    os.rmdir(name, dir_fd=folder)
                else:
                    # Hoisted for the next round, so that depth costs neither descriptors nor stack.
                    os.rename(name, secrets.token_hex(8), src_dir_fd=folder, dst_dir_fd=top)


@contextmanager
def _unlocked(parent: int, name: str, device: int) -> Iterator[int]:
    status = os.lstat(name, dir_fd=parent)
    if status.st_dev != device:
        raise OSError(f"another filesystem is mounted on {name}")
    if status.st_mode & 0o700 != 0o700:
        os.chmod(name, 0o700, dir_fd=parent, follow_symlinks=False)
    with opened(name, FOLDER, parent) as folder:
        yield folder


@contextmanager
def open_file(root: Path, path: str) -> Iterator[BinaryIO]:
    """`root/path` for reading. Raises `OSError` where any part of `path` is a link."""
    with (
        open_parent(root, path) as (folder, name),
        opened(name, FILE, folder) as descriptor,
        open(descriptor, "rb", closefd=False) as file,
    ):
        yield file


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
