"""What Treeyard knows of Cargo's `target` folder."""

import fcntl
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from treeyard.base.tree import FILE, delete, names_in, open_file, open_parent, opened, walk

_LOCK = ".cargo-lock"
# Cargo tracks what a crate reads from OUT_DIR by a path relative to the target folder.
_BAKED_IN = re.compile(rb"^# env-dep:(?!OUT_DIR=)[^=\n]+=(.*)$", re.MULTILINE)


def profiles(root: Path, paths: Iterable[str]) -> list[str]:
    """Folders such as `target/debug` and `target/<triple>/release`, among reconstructible `paths`."""
    found = []
    level = [path for path in paths if "node_modules" not in path.split("/")]
    for _ in range(3):
        below = []
        for path in level:
            if _LOCK in names_in(root, path):
                found.append(path)
            else:
                below += [f"{path}/{name}" for name in names_in(root, path, folders_only=True)]
        level = below
    return found


def incremental_caches(root: Path, paths: Iterable[str]) -> list[str]:
    """Losing one of these makes Cargo rebuild nothing, so they are the cheapest space there is."""
    return [f"{p}/incremental" for p in profiles(root, paths) if names_in(root, f"{p}/incremental")]


@contextmanager
def builds_held_off(root: Path, paths: Iterable[str]) -> Iterator[bool]:
    """Hold Cargo's locks, so that no build starts. Yields false where a build has one already."""
    with ExitStack() as held:
        idle = True
        for profile in profiles(root, paths):
            with suppress(FileNotFoundError), open_parent(root, f"{profile}/{_LOCK}") as (folder, name):
                try:
                    fcntl.flock(held.enter_context(opened(name, FILE, folder)), fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    idle = False
        yield idle


def forget_units_tied_to(source: Path, root: Path, paths: Iterable[str]) -> None:
    """After a clone to another path, make Cargo rebuild each unit that has the old path compiled in.

    Cargo does not notice when a variable of its own changes, so a cloned test that uses
    `env!("CARGO_BIN_EXE_app")` or `env!("CARGO_MANIFEST_DIR")` would go on testing the source's files.
    """
    old = os.fsencode(f"{source}/")
    for profile in profiles(root, paths):
        scripts = [f"{profile}/build/{name}" for name in names_in(root, f"{profile}/build")]
        tied = {_hash_of(script) for script in scripts if _script_names(old, root, script)}
        for folder in (f"{profile}/deps", f"{profile}/examples", *scripts):
            for name in (name for name in names_in(root, folder) if name.endswith(".d")):
                if any(old in value + b"/" for value in _BAKED_IN.findall(_read(root, f"{folder}/{name}"))):
                    tied.add(_hash_of(name.removesuffix(".d")))
        for unit in names_in(root, f"{profile}/.fingerprint"):
            if _hash_of(unit) in tied:
                delete(root, f"{profile}/.fingerprint/{unit}")


def _hash_of(unit: str) -> str:
    return unit.rpartition("-")[2]


def _script_names(old: bytes, root: Path, script: str) -> bool:
    """Whether a build script gave Cargo the old path, or wrote it into code. Cargo mends OUT_DIR."""
    told = _read(root, f"{script}/output").replace(old + os.fsencode(f"{script}/out"), b"")
    generated = (path for path, _ in walk(root, f"{script}/out") if path.endswith(".rs"))
    directives = b"/".join(line for line in told.splitlines() if line.startswith(b"cargo:")) + b"/"
    named = re.compile(re.escape(old[:-1]) + rb'[/"]')
    return old in directives or any(named.search(_read(root, path)) for path in generated)


def _read(root: Path, path: str) -> bytes:
    with suppress(OSError), open_file(root, path) as file:
        return file.read(min(os.fstat(file.fileno()).st_size, 16 << 20))
    return b""
