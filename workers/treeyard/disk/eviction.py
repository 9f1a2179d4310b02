"""Which reconstructible data goes first, and taking it away."""

import ctypes
import os
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from treeyard.base.tree import delete, open_folder, open_parent, size_of
from treeyard.disk.processes import occupants
from treeyard.disk.space import nearest_existing, space_on

MIN_IDLE = 600


@dataclass(frozen=True)
class Evictable:
    """What one workspace or template could give up."""

    root: Path
    paths: tuple[str, ...]
    """A workspace's reconstructible paths. For a template, its folder's name under `root`."""
    idle: float
    """Seconds since it was last used."""
    incremental: tuple[str, ...] = ()
    template: bool = False


@dataclass(frozen=True)
class Eviction:
    evictable: Evictable
    paths: tuple[str, ...]
    reason: Literal["idle_ttl", "incremental", "floor", "template"]


@dataclass(frozen=True)
class Evicted:
    path: Path
    size: int
    reason: str


MayEvict = Callable[[Eviction], AbstractContextManager[bool]]
"""Says whether a step may still go ahead, and keeps that true while it does."""


def eviction_order(evictables: Iterable[Evictable], idle_ttl: float) -> list[Eviction]:
    """All that may go, cheapest loss first. Only the `idle_ttl` steps are due whatever the free space."""
    oldest_first = sorted((h for h in evictables if h.paths), key=lambda h: (-h.idle, h.root, h.paths))
    workspaces = [h for h in oldest_first if not h.template]
    idle = [h for h in workspaces if MIN_IDLE <= h.idle < idle_ttl]
    return [
        *(Eviction(h, h.paths, "idle_ttl") for h in workspaces if h.idle >= idle_ttl),
        *(Eviction(h, h.incremental, "incremental") for h in idle if h.incremental),
        *(Eviction(h, h.paths, "floor") for h in idle),
        *(Eviction(h, h.paths, "template") for h in oldest_first if h.template),
    ]


def evict(
    order: Sequence[Eviction],
    volume: Path,
    floor: int | None,
    trash: Path,
    *,
    guard: MayEvict = lambda _: nullcontext(True),
    dry_run: bool = False,
) -> list[Evicted]:
    """Take the steps that are due, and if `volume` is then below its floor, go on until it is 5% above.

    A step is passed over where a process has its current folder. Paths leave by way of `trash`, so that
    a crash leaves no half of a `node_modules` looking whole. A dry run supposes that no data is shared.
    """
    done: list[Evicted] = []
    pressed = False
    for step in order:
        if step.reason != "idle_ttl":
            now = space_on(volume, floor)
            now = replace(now, free=now.free + (sum(each.size for each in done) if dry_run else 0))
            pressed = not now.recovered if pressed else now.low
            if not pressed:
                break
        with guard(step) as allowed:
            if allowed and not _occupied(step):
                done += _take(step, trash, done if dry_run else None)
                if not dry_run and (pressed or space_on(volume, floor).low):
                    _settle(volume)
    return done


def _occupied(step: Eviction) -> bool:
    root = step.evictable.root
    return any(occupants([root / p for p in step.paths] if step.evictable.template else [root]).values())


def _take(step: Eviction, trash: Path, supposed: list[Evicted] | None) -> list[Evicted]:
    root, taken = step.evictable.root, []
    for path in step.paths:
        # What cannot be deleted, or now lies behind a link, must not keep the rest from going.
        with suppress(OSError), open_parent(root, path) as (folder, name):
            os.lstat(name, dir_fd=folder)
            size = size_of(root, path)
            if supposed is None:
                _throw_away(root, path, trash)
            else:
                size -= sum(each.size for each in supposed if each.path.is_relative_to(root / path))
            taken.append(Evicted(root / path, size, step.reason))
    return taken


def _throw_away(root: Path, path: str, trash: Path) -> None:
    away = f"evicted-{secrets.token_hex(6)}"
    try:
        with open_parent(root, path) as (folder, name):
            os.rename(name, trash / away, src_dir_fd=folder)
    except OSError:
        # The trash is on another volume, or this one is too full even for a new name.
        delete(root, path)
    else:
        delete(trash, away)


def _settle(volume: Path) -> None:
    """Wait for deleted data to count as free, or we would evict too much.

    Btrfs frees it at its next commit. XFS frees it in the background, and no call waits for that.
    """
    with open_folder(nearest_existing(volume)) as folder, suppress(AttributeError):
        ctypes.CDLL(None).syncfs(folder)
    for _ in range(100):
        before = space_on(volume, 0).free
        time.sleep(0.05)
        if space_on(volume, 0).free <= before:
            return
