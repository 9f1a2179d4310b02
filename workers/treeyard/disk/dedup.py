"""Sharing identical data between files. The kernel compares the bytes, so a wrong guess loses nothing."""

import errno
import os
import sqlite3
import stat
import sys
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from treeyard.base.tree import FILE, open_parent, opened, walk
from treeyard.disk import extents
from treeyard.disk.clone import supports_reflinks

FORMAT = 1
MAX_FILES = 1_000_000


@dataclass(slots=True)
class Known:
    """What an earlier pass learnt about a file, so that the next need not read it."""

    layout: bytes
    head: bytes | None = None
    """A digest of the first block, which tells most files of one size apart."""
    whole: bytes | None = None


def read_cache(path: Path) -> dict[str, Known]:
    """A cache that is missing, damaged or of another format is empty: all that it costs is one slow pass."""
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db,
    ):
        if db.execute("PRAGMA user_version").fetchone() == (FORMAT,):
            return {
                key: Known(*rest) for key, *rest in db.execute("SELECT key, layout, head, whole FROM files")
            }
    return {}


def write_cache(path: Path, files: Iterable[tuple[str, Known]]) -> None:
    """Replace the cache. It holds only the files of the last pass, so it cannot outgrow them."""
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    with suppress(sqlite3.OperationalError, FileNotFoundError):  # A full disk, or a rival pass.
        with closing(sqlite3.connect(draft)) as db, db:
            db.executescript(
                f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA user_version = {FORMAT};"
                "CREATE TABLE files (key TEXT, layout BLOB, head BLOB, whole BLOB)"
            )
            rows = ((key, known.layout, known.head, known.whole) for key, known in islice(files, MAX_FILES))
            db.executemany("INSERT INTO files VALUES (?, ?, ?, ?)", rows)
        draft.replace(path)


_HEAD = 4096
_CHUNK = 1 << 16
_KEPT_OPEN = 64
T = TypeVar("T")


@dataclass(frozen=True)
class Area:
    """The reconstructible paths of one workspace or template."""

    root: Path
    paths: tuple[str, ...]
    source_only: bool = False
    """Others may come to share its data, but its own files are left exactly as they lie."""


@dataclass
class Deduplicated:
    files: int = 0
    bytes_shared: int = 0
    bytes_read: int = 0
    unsupported: list[Path] = field(default_factory=list)
    """Roots on a filesystem that cannot share data, to be reported as `reflink_unsupported`."""


@dataclass(slots=True)
class _File:
    area: Area
    path: str
    size: int
    key: str
    known: Known
    descriptor: int | None = None


Copy = list[_File]
"""Files that share their data already."""


def deduplicate(
    areas: Iterable[Area],
    cache: Path,
    min_size: int,
    *,
    dry_run: bool = False,
    rest: Callable[[], None] = lambda: None,
) -> Deduplicated:
    """One pass over files of at least `min_size`. `cache` is a file that it keeps for the next pass.

    `rest` is called often, at points where it may sleep.
    """
    report = Deduplicated()
    remembered, least = read_cache(cache), max(min_size, 1)
    by_size: dict[tuple[int, int], dict[str, _File]] = defaultdict(dict)
    for area in _supported(areas, report):
        for path, status in chain.from_iterable(walk(area.root, top, least) for top in area.paths):
            rest()
            if stat.S_ISREG(status.st_mode):
                key = _key(status)
                file = _File(area, path, status.st_size, key, remembered.get(key) or Known(b""))
                by_size[status.st_dev, status.st_size].setdefault(key, file)
    try:
        for files in (list(group.values()) for group in by_size.values() if len(group) > 1):
            with _kept_open([file for file in files if not file.known.layout][:_KEPT_OPEN]):
                _share_among(files, report, dry_run)
            rest()
    finally:
        if not dry_run:
            seen = (file for group in by_size.values() for file in group.values())
            write_cache(cache, ((file.key, file.known) for file in seen if file.known.layout))
    return report


def _share_among(files: list[_File], report: Deduplicated, dry_run: bool) -> None:
    """Each test is dearer than the last, and only what is still alike takes the next."""
    if len(copies := _alike(files, _layout, least=1)) > 1:
        for same_head in _alike(copies, lambda copy: _head(copy, report)):
            for same in _alike(same_head, lambda copy: _whole(copy, report)):
                _merge(same, report, dry_run)


def _supported(areas: Iterable[Area], report: Deduplicated) -> Iterator[Area]:
    verdicts: dict[int, bool] = {}
    for area in sorted(areas, key=lambda area: area.source_only):
        try:
            device = area.root.stat().st_dev
        except OSError:
            continue
        if device not in verdicts and not area.source_only:
            verdicts[device] = sys.platform == "linux" and supports_reflinks(area.root)
        if verdicts.get(device):
            yield area
        elif not area.source_only:
            report.unsupported.append(area.root)


def _key(status: os.stat_result) -> str:
    return f"{status.st_dev}:{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _alike(items: list[T], measure: Callable[[T], Hashable], least: int = 2) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        with suppress(OSError):
            groups[measure(item)].append(item)
    return [group for group in groups.values() if len(group) >= least]


@contextmanager
def _kept_open(files: list[_File]) -> Iterator[None]:
    """A new file is needed up to four times, and opening it without following links is slow."""
    with ExitStack() as stack:
        for file in files:
            with suppress(OSError):
                file.descriptor = stack.enter_context(_open_anew(file))
        yield


def _open(file: _File) -> AbstractContextManager[int]:
    return _open_anew(file) if file.descriptor is None else nullcontext(file.descriptor)


@contextmanager
def _open_anew(file: _File) -> Iterator[int]:
    with open_parent(file.area.root, file.path) as (folder, name), opened(name, FILE, folder) as descriptor:
        if _key(os.fstat(descriptor)) != file.key:
            raise OSError(errno.ESTALE, "changed since the walk", file.path)
        yield descriptor


def _layout(file: _File) -> bytes:
    if not file.known.layout:
        with _open(file) as descriptor:
            file.known.layout = extents.layout(descriptor)
    return file.known.layout


def _head(copy: Copy, report: Deduplicated) -> bytes:
    digest = next((f.known.head for f in copy if f.known.head), None) or _digest(copy[0], _HEAD, report)
    for file in copy:
        file.known.head = digest
    return digest


def _whole(copy: Copy, report: Deduplicated) -> bytes:
    digest = next((f.known.whole for f in copy if f.known.whole), None) or _digest(
        copy[0], copy[0].size, report
    )
    for file in copy:
        file.known.whole = digest
    return digest


def _digest(file: _File, length: int, report: Deduplicated) -> bytes:
    """A checksum will do: it only picks what the kernel is asked to compare."""
    checksum = offset = 0
    with _open(file) as descriptor:
        while offset < length and (chunk := os.pread(descriptor, min(length - offset, _CHUNK), offset)):
            checksum = zlib.crc32(chunk, checksum)
            offset += len(chunk)
    report.bytes_read += offset
    return checksum.to_bytes(4)


def _merge(copies: list[Copy], report: Deduplicated, dry_run: bool) -> None:
    """Keep the copy that cannot go, or else the one that most files use, and move the others onto it."""
    kept = max(copies, key=lambda copy: (_pinned(copy), len(copy)))
    with suppress(OSError), _open(kept[0]) as source:
        for copy in (copy for copy in copies if copy is not kept and not _pinned(copy)):
            moved = len(copy) if dry_run else sum(_move(file, source, kept[0]) for file in copy)
            report.files += moved
            # The old data is free only when its last user has left it.
            report.bytes_shared += kept[0].size * (moved == len(copy))


def _pinned(copy: Copy) -> bool:
    return any(file.area.source_only for file in copy)


def _move(file: _File, source: int, onto: _File) -> bool:
    with suppress(OSError), _open(file) as target:
        if extents.share(source, target, file.size):
            file.known.layout = onto.known.layout
            return True
    return False
