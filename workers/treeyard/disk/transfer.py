"""Copying and moving paths through no link, and moving them to the trash, which maintenance empties."""

import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from treeyard.base import process
from treeyard.base.faults import transient
from treeyard.base.home import Home
from treeyard.base.tree import delete, open_parent
from treeyard.disk.clone import clone, supports_reflinks


def move(source: Path, target: Path, path: str) -> None:
    with open_parent(source, path) as (old, name), open_parent(target, path, create=True) as (new, _):
        os.rename(name, name, src_dir_fd=old, dst_dir_fd=new)


def copy(source: Path, target: Path, paths: Iterable[str]) -> None:
    """Copy paths that `target` lacks, sharing their data where the filesystem can. Nothing may be running."""
    paths = list(paths)
    if paths and supports_reflinks(target):
        clone(source, target, paths)
        return
    for path in paths:
        # Opening both parents proves that no link lies on the way.
        with open_parent(source, path), open_parent(target, path, create=True):
            copied = process.run(["cp", "-a", source / path, target / path])
        if not copied.ok:
            raise transient("seeding_failed", f"Cannot copy {source / path}: {copied.complaint}")


def remove(home: Home, root: Path, path: str) -> None:
    """Into the trash, which is quick. Passes over what is missing or lies behind a link."""
    with suppress(FileNotFoundError, NotADirectoryError), open_parent(root, path) as (folder, name):
        try:
            os.rename(name, place_in_trash(home, "seeded"), src_dir_fd=folder)
        except PermissionError:
            delete(root, path)


def place_in_trash(home: Home, name: str) -> Path:
    return home.trash / f"{name[:40]}-{secrets.token_hex(6)}"


def throw_away(home: Home, path: Path) -> None:
    """Does nothing if it is gone already."""
    with suppress(FileNotFoundError):
        path.rename(place_in_trash(home, path.name))
