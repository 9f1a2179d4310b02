"""Eviction and dedup for the user's worktrees. The main checkout only ever lends its data."""

import stat
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from treeyard.base.locks import hold, try_hold
from treeyard.base.stored import Stored
from treeyard.base.tree import delete, names_in, walk
from treeyard.disk.dedup import Area, Deduplicated, deduplicate
from treeyard.disk.eviction import MIN_IDLE, Evictable, Evicted, Eviction, evict, eviction_order
from treeyard.disk.nested_repos import repos_in
from treeyard.disk.processes import occupants
from treeyard.disk.reflinks import written_ns
from treeyard.disk.space import nearest_existing
from treeyard.ecosystems import cargo
from treeyard.ecosystems.reconstructible import find_ignored
from treeyard.personal.config import UserSettings
from treeyard.personal.hooks import release_abandoned
from treeyard.personal.project import Checkout
from treeyard.personal.registry import Worktree, all_worktrees, projects, record_file
from treeyard_queue.errors import TreeyardError


@dataclass
class UpkeepReport:
    evicted: list[Evicted] = field(default_factory=list)
    deduplicated: Deduplicated = field(default_factory=Deduplicated)
    problems: list[str] = field(default_factory=list)
    """Why a worktree was passed over, or a release hook failed."""


def run_upkeep(user: UserSettings, *, dry_run: bool = False) -> UpkeepReport:
    """One pass over every registered worktree."""
    report = UpkeepReport()
    for project in () if dry_run else projects(user):
        report.problems += release_abandoned(project, user)
    if not (worktrees := _intact(user)):
        return report
    with hold(user.state / "upkeep.lock"):
        found = _reconstructible(worktrees, user, report.problems)
        volumes: dict[int, list[tuple[Worktree, Area]]] = defaultdict(list)
        for worktree, area in found:
            volumes[_device(worktree.path)].append((worktree, area))
        for on_volume in volumes.values():
            report.evicted += _evict(on_volume, user, dry_run)
        gone = {each.path for each in report.evicted}
        areas = [replace(a, paths=tuple(p for p in a.paths if a.root / p not in gone)) for _, a in found]
        cache, least = user.state / "dedup.sqlite", user.disk.dedup_min_size
        report.deduplicated = deduplicate([*areas, *_mains(worktrees, user)], cache, least, dry_run=dry_run)
    if not dry_run:
        _count(user, report.evicted, report.deduplicated.bytes_shared, last_pass=time.time())
    return report


def make_room(path: Path, user: UserSettings) -> None:
    """Evict on the volume that will hold `path`. It does not wait for a pass that may be deduplicating."""
    near = [worktree for worktree in _intact(user) if _device(worktree.path) == _device(path)]
    if found := _reconstructible(near, user, []):
        _count(user, _evict(found, user, dry_run=False), 0)


class Totals(Stored):
    """What upkeep has done for this user so far."""

    expendable = True

    evicted_bytes: int = 0
    dedup_bytes: int = 0
    last_pass: float | None = None


def totals(user: UserSettings) -> Totals:
    return Totals.load(user.state / "totals.json") or Totals()


def _count(user: UserSettings, evicted: list[Evicted], shared: int, last_pass: float | None = None) -> None:
    with hold(user.state / "totals.lock"):
        before = totals(user)
        Totals(
            evicted_bytes=before.evicted_bytes + sum(each.size for each in evicted),
            dedup_bytes=before.dedup_bytes + shared,
            last_pass=last_pass or before.last_pass,
        ).save(user.state / "totals.json")


def _intact(user: UserSettings) -> list[Worktree]:
    return [worktree for worktree in all_worktrees(user) if worktree.checkout.intact]


def _device(path: Path) -> int:
    return nearest_existing(path).stat().st_dev


def _reconstructible(
    worktrees: list[Worktree], user: UserSettings, problems: list[str]
) -> list[tuple[Worktree, Area]]:
    found = []
    for worktree in worktrees:
        try:
            paths = find_ignored(worktree.checkout.git, worktree.config(user).listed).reconstructible
            found.append((worktree, Area(worktree.path, paths)))
        except (TreeyardError, OSError) as error:
            problems.append(f"Passed over {worktree.path}: {error}")
    return found


def _mains(worktrees: list[Worktree], user: UserSettings) -> Iterator[Area]:
    for project, worktree in {worktree.project: worktree for worktree in worktrees}.items():
        if (main := Checkout(project.main, project.git_dir)).intact:
            with suppress(TreeyardError, OSError):
                paths = find_ignored(main.git, worktree.config(user).listed).outputs
                yield Area(main.path, paths, source_only=True)


def _evict(found: list[tuple[Worktree, Area]], user: UserSettings, dry_run: bool) -> list[Evicted]:
    worktrees = {worktree.path: worktree for worktree, _ in found}
    busy = {path for path, rooted in occupants(worktrees).items() if rooted}
    for path in () if dry_run else busy:
        worktrees[path].touch()
    evictables = [
        Evictable(a.root, a.paths, idle_seconds(w), tuple(cargo.incremental_caches(a.root, a.paths)))
        for w, a in found
        if a.paths and a.root not in busy
    ]

    @contextmanager
    def guard(step: Eviction) -> Iterator[bool]:
        """Earlier steps take time, in which someone may have come back to this worktree."""
        worktree = worktrees[step.evictable.root]
        least = user.disk.idle_ttl if step.reason == "idle_ttl" else MIN_IDLE
        with ExitStack() as held:
            try:
                allowed = (
                    (lock := try_hold(worktree.checkout.lock_file)) is not None
                    and bool(held.enter_context(lock))
                    and held.enter_context(cargo.builds_held_off(worktree.path, step.evictable.paths))
                    and worktree.checkout.intact
                    and idle_seconds(worktree) >= least
                    # What is moved here keeps its old dates.
                    and not any(repos_in(worktree.path, path) for path in step.paths)
                )
            except OSError:
                allowed = False
            yield allowed

    # The repo's git directory is the one place of ours that is likely to be on the same volume.
    trash = found[0][0].project.git_dir / "treeyard-trash"
    order = eviction_order(evictables, user.disk.idle_ttl)
    if not dry_run:
        with suppress(OSError):
            if order:
                trash.mkdir(exist_ok=True)
            for left_by_a_crash in names_in(trash):
                delete(trash, left_by_a_crash)
    return evict(order, found[0][0].path, user.disk.floor, trash, guard=guard, dry_run=dry_run)


def idle_seconds(worktree: Worktree) -> float:
    """Since a file in it was written, git was used there, or maintenance saw a process there."""
    checkout = worktree.checkout
    # Folders do not count, or evicting from a worktree would make it look busy.
    latest = max((written_ns(s) for _, s in walk(checkout.path) if not stat.S_ISDIR(s.st_mode)), default=0)
    for file in (record_file(checkout), checkout.git_dir / "index", checkout.git_dir / "HEAD"):
        with suppress(OSError):
            latest = max(latest, written_ns(file.stat()))
    return max(0.0, (time.time_ns() - latest) / 1e9)
