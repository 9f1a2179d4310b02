"""Which other checkout a new worktree should borrow from, and what it could borrow."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from treeyard.disk.mtimes import Mtimes, read_mtimes, with_parents
from treeyard.ecosystems.known import MARKED_FOLDERS, ecosystem_of, is_lockfile, is_named, lockfile_governs
from treeyard.ecosystems.reconstructible import find_ignored
from treeyard.ecosystems.relocation import can_relocate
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
    left_out: str | None
    """Why it has folders that are not among `paths`: a key of `seed.WHY_SKIPPED`."""
    built_in_place: tuple[str, ...]
    mtimes: Mtimes
    differing: frozenset[str]
    """Tracked files that are not as in the base."""
    changed: frozenset[str]
    """Those, and all others that may not be."""
    read_ns: int
    """Outputs written after this may come from edits that `changed` does not hold."""


def nearest_first(project: Project, base: Base, new: Path) -> list[Checkout]:
    """Among those equally near, the one with more to give comes first, and then the main checkout."""
    siblings = [c for c in project.checkouts() if c.path != new and getattr(read_record(c), "ready", True)]
    if len(siblings) < 2:
        return siblings
    counts = project.git.script(_DISTANCES, base.commit, *(c.git_dir for c in siblings)).text.split()
    distance = {c: int(count) for c, count in zip(siblings, counts, strict=True) if count != "-1"}
    return sorted(distance, key=lambda c: (distance[c], -sum((c.path / n).is_dir() for n in MARKED_FOLDERS)))


def offer_of(
    sibling: Checkout, base: Base, new: Path, listed: Sequence[str], wanted: Callable[[str], bool]
) -> Offer | None:
    globs, began = Globs(listed), time.time_ns()
    ignored = find_ignored(sibling.git, listed)
    paths = [path for path in ignored.outputs if fits(path, base, path in globs) and wanted(path)]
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
    fixed = [path for path in paths if not can_relocate(sibling.path, new, path)]
    matching = sorted(set(paths).difference(mismatched, fixed))
    left_out = "lockfile_mismatch" if mismatched else "not_relocatable" if fixed else None
    patterns = " ".join({each.built_in_place for each in map(ecosystem_of, matching) if each}).strip()
    built = (path for path in ignored.durable if patterns and is_named(path.rstrip("/"), patterns))
    in_place = tuple(path for path in built if fits(path.rstrip("/"), base, listed=False))
    return Offer(
        sibling, tuple(matching), left_out, in_place, mtimes, frozenset(differing), frozenset(changed), began
    )


def fits(path: str, base: Base, listed: bool) -> bool:
    """Whether the base has a place for a sibling's path."""
    if path in base.folders or with_parents([path]) & base.files:
        return False
    parent = os.path.dirname(path)
    return listed or not parent or parent in base.folders


def _decides(file: str, path: str, base: Base) -> bool:
    if is_lockfile(file):
        return lockfile_governs(file, path)
    # A build tool checks its outputs against the manifest. Nothing checks an install, so where there
    # is no lockfile the manifest stands in for one.
    ecosystem = ecosystem_of(path)
    return bool(
        ecosystem
        and ecosystem.install_records
        and os.path.dirname(file) == os.path.dirname(path)
        and is_named(file, ecosystem.manifests)
        and not any(lockfile_governs(other, path) for other in base.files)
    )
