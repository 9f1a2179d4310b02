"""Telling Treeyard's files from others in the home folder, and deleting them.

`home` may name a folder that has other things in it, even a `logs` or a `templates` of its own. So each entry
must look like something that Treeyard makes, and whatever does not is left.
"""

import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from treeyard.base.home import Home
from treeyard.base.tree import delete, names_in, walk
from treeyard.disk.transfer import throw_away
from treeyard.settings.live import Applied
from treeyard.workspace.spares import NAME as SPARE

Test = Callable[[Path], bool]


def _named(pattern: str) -> Test:
    return lambda path: bool(re.fullmatch(pattern, path.name))


def _holds_only(pattern: str) -> Test:
    return lambda path: path.is_dir() and all(re.fullmatch(pattern, name) for name in names_in(path))


def _reads(path: Path, pattern: bytes) -> bool:
    return path.is_file() and path.stat().st_size < 100 and bool(re.fullmatch(pattern, path.read_bytes()))


def _has_no_content(path: Path) -> bool:
    return all(stat.S_ISDIR(found.st_mode) or not found.st_size for _, found in walk(path.parent, path.name))


def _is_workspace(path: Path) -> bool:
    """One whose checkout was cut short may have only empty folders."""
    return (path / "objects").is_symlink() or (path / "agent-home").is_dir() or _is_bare_folder(path)


def _is_bare_folder(path: Path) -> bool:
    return all(stat.S_ISDIR(found.st_mode) for _, found in walk(path.parent, path.name))


def _is_lock(path: Path) -> bool:
    return path.suffix == ".lock" and _has_no_content(path)


def _is_of_redis(path: Path) -> bool:
    data = _named(r"appendonly(dir|\.aof)|temp-.*\.(aof|rdb)|redis\.(log|sock)|reserve")
    return _is_lock(path) or (data(path) and (path.parent / "server.lock").exists())


def _is_of_run(path: Path) -> bool:
    names = r"(supervisor|orders|start)\.json|provider\..+\.json|supervisor\.log(\.1)?|down|disk-was-full|tmp\w{8}"
    folders = {"locks": r"\w+\..+", "processes": r"\d+", "commands": r"[0-9a-f]{24}"}
    if path.name in folders:
        return _holds_only(folders[path.name])(path)
    return _is_lock(path) or (path.is_file() and _named(names)(path))


# In the order of deleting. A purge that is cut short needs the later ones to start again.
IN_FOLDERS: dict[str, Test] = {
    "workspaces": _is_workspace,
    "scratch": _named(r"scratch-[0-9a-f]{16}"),
    "spares": _named(SPARE.pattern),
    "templates": _named(r"[0-9a-f]{20}-[0-9a-f]{8}-[0-9a-f]{4}"),
    "mirrors": _named(r"[0-9a-f]{16}\.[\w.-]+|draft-\w{8}"),
    "logs": _holds_only(r"(task|raw)\.log(\.\d)?"),
    "passed": lambda path: _holds_only(r".*[0-9a-f]{8}")(path) and _has_no_content(path),
    "owed": lambda path: path.name in ("workspaces", "scratch"),
    "leases": _named(r"[0-9a-f]{24}"),
    "redis": _is_of_redis,
    "trash": _named(r".+-[0-9a-f]{12}"),
    "run": _is_of_run,
}
_AT_TOP: dict[str, Test] = {
    "dedup-ledger": Path.is_file,
    "dedup-ledger.new": Path.is_file,
    "token": lambda path: _reads(path, rb"[\w-]{43}\n"),
    "host": lambda path: _reads(path, rb"[A-Za-z0-9-]*-[0-9a-f]{4}\n"),
    "config.json": lambda path: Applied.load(path) is not None,
    "format": Path.is_file,
}


def own_entries(home: Home) -> list[Path]:
    inside = [
        entry
        for name, is_own in IN_FOLDERS.items()
        for entry in _entries(home.path / name)
        if not entry.is_symlink() and is_own(entry)
    ]
    return inside + [home.path / name for name, is_own in _AT_TOP.items() if is_own(home.path / name)]


def foreign_entries(home: Home, own: list[Path]) -> list[Path]:
    def every() -> Iterator[Path]:
        for entry in _entries(home.path):
            yield from _entries(entry) if entry.name in IN_FOLDERS and entry.is_dir() else [entry]

    return sorted(set(every()) - set(own))


def delete_home(home: Home) -> None:
    # A folder that is half deleted may no longer look like ours. In the trash, it is known by its name.
    for entry in own_entries(home):
        if entry.is_dir() and entry.parent.name not in ("trash", "run"):
            with suppress(OSError):
                throw_away(home, entry)
    for entry in own_entries(home):
        delete(entry.parent, entry.name)
    for folder in (*(home.path / name for name in IN_FOLDERS), home.path):
        with suppress(OSError):
            folder.rmdir()


def _entries(folder: Path) -> list[Path]:
    return [folder / name for name in names_in(folder)]
