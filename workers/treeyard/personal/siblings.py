"""Which other checkout a new worktree should borrow from, and what it could borrow."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from treeyard.base.tree import names_in
from treeyard.disk.mtimes import Mtimes, read_mtimes, with_parents
from treeyard.ecosystems.known import is_lockfile, lockfile_governs
from treeyard.ecosystems.reconstructible import find_ignored
from treeyard.git.globs import Globs
from treeyard.git.repository import split_nul
from treeyard.personal.project import Checkout, Project
from treeyard.personal.registry import read_record

_DISTANCES = """
base=$1; shift
for git_dir; do
    git --git-dir="$git_dir" rev-list --count "$base...HEAD" -- 2>/dev/null || echo -1
done
"""


@dataclass(frozen=True)
class Base:
    """The commit that the new worktree holds."""

    commit: str
    files: frozenset[str]
    folders: frozenset[str]

    @classmethod
    def of(cls, project: Project, commit: str) -> "Base":
        files = frozenset(split_nul(project.git("ls-tree", "-r", "-z", "--name-only", commit).stdout))
        return cls(commit, files, frozenset(with_parents(files) - files))


@dataclass(frozen=True)
class Offer:
    sibling: Checkout
    paths: tuple[str, ...]
    mismatched: tuple[str, ...]
    """Folders that it has, but made from other lockfiles."""
    mtimes: Mtimes
    changed: frozenset[str]
    read_ns: int
    """Outputs written after this may come from edits that `changed` does not hold."""


def nearest_first(project: Project, base: Base, new: Path) -> list[Checkout]:
    """Among those equally near, the one with more to give comes first, and then the main checkout."""
    siblings = [c for c in project.checkouts() if c.path != new and getattr(read_record(c), "ready", True)]
    if len(siblings) < 2:
        return siblings
    counts = project.git.script(_DISTANCES, base.commit, *(c.git_dir for c in siblings)).text.split()
    distance = {c: int(count) for c, count in zip(siblings, counts, strict=True) if count != "-1"}
    return sorted(
        distance, key=lambda c: (distance[c], -sum((c.path / n).is_dir() for n in ("node_modules", "target")))
    )


def offer_of(sibling: Checkout, base: Base, listed: Sequence[str]) -> Offer | None:
    globs, began = Globs(listed), time.time_ns()
    paths = [
        path
        for path in find_ignored(sibling.git, listed).outputs
        if fits(path, base, path in globs) and "pyvenv.cfg" not in names_in(sibling.path, path)
    ]
    if not paths:
        return None
    with sibling.with_scratch_index() as git:
        tagged = split_nul(git("ls-files", "-z", "-v", "--cached", "--others", "--exclude-standard").stdout)
        # Read before the diff, so that a file edited in between counts as changed.
        mtimes = read_mtimes(sibling.path, (entry[2:] for entry in tagged if entry[0] == "H"))
        diff = git("diff", "-z", "--name-only", "--no-renames", "--no-ext-diff", base.commit, "--")
    differing = set(split_nul(diff.stdout))
    mismatched = [path for path in paths if any(_decides(file, path, base) for file in differing)]
    # Untracked files, and those that git was told not to look at, may differ without showing in the diff.
    changed = differing | {entry[2:] for entry in tagged if entry[0] != "H"}
    matching = sorted(set(paths) - set(mismatched))
    return Offer(sibling, tuple(matching), tuple(mismatched), mtimes, frozenset(changed), began)


def fits(path: str, base: Base, listed: bool) -> bool:
    """Whether the base has a place for a sibling's path. A `.venv` never fits: it has its path written in."""
    if ".venv" in path.split("/") or path in base.folders or with_parents([path]) & base.files:
        return False
    parent = os.path.dirname(path)
    return listed or not parent or parent in base.folders


def _decides(file: str, path: str, base: Base) -> bool:
    if is_lockfile(file):
        return lockfile_governs(file, path)
    # Cargo checks its outputs against the manifest. Node does not, so with no lockfile that stands in.
    return (
        path.endswith("node_modules")
        and file == path.removesuffix("node_modules") + "package.json"
        and not any(lockfile_governs(other, path) for other in base.files)
    )
