"""Taking reconstructible folders from idle workspaces, and spares and unused templates when space is short."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from treeyard.base.locks import try_lock
from treeyard.disk.eviction import MIN_IDLE, Evictable, Eviction, evict, eviction_order
from treeyard.disk.processes import occupants
from treeyard.disk.space import space_on
from treeyard.ecosystems.cargo import incremental_caches
from treeyard.maintenance.duties import trash
from treeyard.maintenance.duty import DutyContext
from treeyard.maintenance.kept import kept_workspaces, reconstructible_in
from treeyard.templates.seed import note_eviction
from treeyard.templates.template import shared_templates
from treeyard.workspace.disk_use import shortage_of, space_for_tasks
from treeyard.workspace.spares import MOST, spares_of
from treeyard.workspace.workspace import RECORD, last_used

_QUIET_SPARES = 2
_BARE = "bare"
"""Marks a workspace in which nothing was left to evict, which saves asking git again every minute."""


def run(duty: DutyContext) -> None:
    home, disk = duty.home, duty.settings.disk
    low = space_on(home.path, disk.floor).low
    _discard_spares(duty, low=low)
    if (low or duty.report.actions) and not duty.dry_run:
        trash.run(duty)
    low, now = space_on(home.path, disk.floor).low, time.time()
    evictables = []
    for root in kept_workspaces(duty):
        with duty.noting_errors(root):
            idle = now - last_used(root)
            if (low and idle >= MIN_IDLE) or (idle >= disk.idle_ttl and not _known_bare(root)):
                evictables.append(_evictable(duty, root, idle))
    with duty.noting_errors(home.templates):
        for template in shared_templates(home) if low else ():
            evictables.append(
                Evictable(home.templates, (template.folder.name,), now - template.last_used, (), True)
            )
    order, guard = eviction_order(evictables, disk.idle_ttl), partial(_guard, duty, now)
    evicted = evict(order, home.path, disk.floor, home.trash, guard=guard, dry_run=duty.dry_run)
    for each in evicted:
        duty.did(each.path, each.reason, each.size)
    duty.count("evicted_bytes", sum(each.size for each in evicted))
    if space_for_tasks(duty.settings).low and not duty.dry_run:
        shortage = shortage_of(duty.settings, space_on(home.path, disk.floor))
        duty.note("disk_budget", f"The disk is below the floor, so this host claims no tasks. {shortage}")


def _discard_spares(duty: DutyContext, *, low: bool) -> None:
    """A busy repo keeps as many as may be needed at once, and a quiet one enough for a task and its gate run."""
    settings, now = duty.settings, time.time()
    busiest = {c.mirror.path.stem: settings.workers + c.repo.sweep_parallel for c in duty.repos.values()}
    newer: Counter[str] = Counter()
    for spare in spares_of(duty.home):
        idle = abs(now - spare.since)
        most = min(busiest.get(spare.mirror, 0), _QUIET_SPARES if idle >= MIN_IDLE else MOST)
        if low or idle >= settings.disk.idle_ttl or newer[spare.mirror] >= most:
            with duty.noting_errors(spare.folder):
                duty.discard(spare.folder, "spare")
        newer[spare.mirror] += 1


def _known_bare(root: Path) -> bool:
    return (root / _BARE).exists() and time.time() - 3600 < (root / _BARE).stat().st_mtime > last_used(root)


def _evictable(duty: DutyContext, root: Path, idle: float) -> Evictable:
    work, paths = root / "work", reconstructible_in(duty, root)
    if not paths and not duty.dry_run and (root / RECORD).exists():
        (root / _BARE).touch()
    return Evictable(work, paths, idle, tuple(incremental_caches(work, paths)))


@contextmanager
def _guard(duty: DutyContext, surveyed: float, step: Eviction) -> Iterator[bool]:
    evictable = step.evictable
    folder = evictable.root / step.paths[0] if evictable.template else evictable.root.parent
    if (lock := try_lock(duty.home, folder)) is None:
        yield False
        return
    with lock:
        if evictable.template or not folder.exists():
            yield folder.exists()
            return
        allowed = last_used(folder) <= surveyed and not occupants([folder])[folder]
        if allowed and step.reason != "incremental" and not duty.dry_run:
            note_eviction(folder)
        yield allowed
