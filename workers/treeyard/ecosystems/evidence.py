"""Telling from what a folder holds that a tool made it."""

import os
from pathlib import Path

from treeyard.base.tree import names_in
from treeyard.disk.mtimes import with_parents
from treeyard.ecosystems.known import CACHE_FILES, CACHE_MARKERS, MARKERS, NODE, NODE_EXTRAS, is_named


def made_by_a_tool(root: Path, folder: str) -> bool:
    """Whether the folder is an install or a build's output."""
    return _is_marked(root, folder, MARKERS) or _is_unmarked_install(root, folder)


def is_cache(root: Path, path: str) -> bool:
    """Whether a file, or a folder with a final slash, is left by merely running tests, linters or an editor."""
    if path.endswith("/"):
        return _is_marked(root, path.rstrip("/"), CACHE_MARKERS)
    return is_named(path, CACHE_FILES)


def _is_marked(root: Path, folder: str, markers: dict[str, set[str]]) -> bool:
    # Most folders match no pattern, which one search shows.
    if not is_named(folder, " ".join(markers)):
        return False
    wanted = {name for pattern, names in markers.items() if is_named(folder, pattern) for name in names}
    return not wanted.isdisjoint(names_in(root, folder))


def _is_unmarked_install(root: Path, folder: str) -> bool:
    """Bun leaves no marker, and in a monorepo the others mark only the top `node_modules`."""
    project, name = os.path.split(folder)
    if name != NODE.folders or "package.json" not in names_in(root, project):
        return False
    locked = any(
        set(NODE.lockfiles.split()).intersection(names_in(root, above))
        or _is_marked(root, os.path.join(above, name), MARKERS)
        for above in with_parents([project]) | {""}
    )
    return locked and _holds_only_packages(root, folder)


def _holds_only_packages(root: Path, folder: str) -> bool:
    def belongs(name: str) -> bool:
        path = f"{folder}/{name}"
        if is_named(name, NODE_EXTRAS) or (root / path).is_symlink():
            return True
        if name.startswith("@") and not os.path.basename(folder).startswith("@"):
            return _holds_only_packages(root, path)
        return "package.json" in names_in(root, path)

    names = names_in(root, folder)
    return bool(names) and all(map(belongs, names))
