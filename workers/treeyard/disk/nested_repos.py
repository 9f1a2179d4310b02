"""Finding repos inside a tree. Whatever folder they are in, their commits may exist nowhere else."""

import os
from contextlib import suppress
from pathlib import Path

from treeyard.base.tree import FOLDER, MAX_DEPTH, open_parent, opened

_HISTORY = frozenset((".git", ".hg", ".jj", ".svn"))
_BARE = frozenset(("HEAD", "objects", "refs"))


def repos_in(root: Path, path: str) -> list[str]:
    """The checkouts and bare repos at or beneath `path`, and the folders that could not be searched."""
    found: list[str] = []
    with suppress(FileNotFoundError, NotADirectoryError), open_parent(root, path) as (parent, name):
        _search(parent, name, path, MAX_DEPTH, found)
    return sorted(found)


def _search(parent: int, name: str, path: str, depth: int, found: list[str]) -> None:
    try:
        with opened(name, FOLDER, parent) as folder:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry.is_dir(follow_symlinks=False) for entry in listing}
            if not depth or not _HISTORY.isdisjoint(entries) or entries.keys() >= _BARE:
                found.append(path)
                return
            for child in filter(entries.get, entries):
                _search(folder, child, f"{path}/{child}", depth - 1, found)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError:
        found.append(path)
