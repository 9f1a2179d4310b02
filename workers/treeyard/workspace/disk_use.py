"""Holding a workspace's commands to their share of the disk, and getting the host going again after one was not."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from treeyard.base.faults import Transient
from treeyard.base.home import Home
from treeyard.base.locks import folder_lock_file
from treeyard.base.stored import Stored
from treeyard.base.tree import delete, names_in, open_parent, walk
from treeyard.disk.meter import Allowance, DiskLimit, Meter, written_since
from treeyard.disk.space import Space, note_that_it_was_full, space_on
from treeyard.disk.unwritten import release_unwritten
from treeyard.settings import Settings

_ALLOWANCE_BEGAN = "allowance-began"
"""An empty file. What has been written since it was made counts toward `sandbox.disk`."""
_CLOCK_TICK_NS = 10_000_000
"""A file's time may be this far behind the clock."""
_KEPT = "overflow.json"
_WHO = {
    "agent": "The agent",
    "gate": "It",
    "setup": "The setup or warm command",
    "git": "Committing its files",
}


class Overflow(Stored):
    """What a command that was stopped has left in a task's workspace, which must be kept."""

    expendable = True

    bytes: int
    files: int


class DiskUse:
    def __init__(self, settings: Settings, root: Path) -> None:
        self._settings, self._root = settings, root
        self._allowance: Allowance | None = None
        self._stopped_since: int | None = None

    def start_afresh(self) -> None:
        """What the workspace holds now does not count toward `sandbox.disk`."""
        self._allowance = None
        (self._root / _ALLOWANCE_BEGAN).unlink(missing_ok=True)

    @contextmanager
    def metered(self, role: str) -> Iterator[Callable[[], float]]:
        """Around a command, which is to call what this yields as it runs. Raises `DiskLimit` once it is gone."""
        settings, began_ns = self._settings, time.time_ns() - _CLOCK_TICK_NS
        allowance = self._allowance_for(role, began_ns)
        meter = Meter(
            self._root, settings.disk.floor, began_ns, allowance, partial(self._neighbours, began_ns)
        )
        try:
            try:
                yield meter.check
            except OSError:
                meter.check_at_end()
                raise
            meter.check_at_end()
        except DiskLimit as limit:
            raise self._clean_up(role, limit, began_ns) from None
        finally:
            if meter.saw_it_full:
                note_that_it_was_full(settings.state)

    def _allowance_for(self, role: str, began_ns: int) -> Allowance | None:
        if not (most := self._settings.sandbox.disk) or role == "git":
            return None
        if role == "setup":
            return Allowance(most, began_ns)
        if not self._allowance:
            if not (began := self._root / _ALLOWANCE_BEGAN).exists():
                began.touch()
            self._allowance = Allowance(most, began.stat().st_ctime_ns)
        return self._allowance

    def _neighbours(self, began_ns: int) -> Iterator[Path]:
        """The other workspaces that a worker holds, or in which a command was stopped since ours began."""
        home = self._settings.state
        for root in (*home.workspaces.iterdir(), *home.scratch.iterdir()):
            with suppress(OSError):
                if root != self._root and (
                    root.stat().st_ctime_ns >= began_ns or folder_lock_file(home, root).exists()
                ):
                    yield root

    def _clean_up(self, role: str, limit: DiskLimit, began_ns: int) -> DiskLimit | Transient:
        """At once, and not by way of the trash: other tasks are running."""
        home, root = self._settings.state, self._root
        if space_on(root, 0).full:
            note_that_it_was_full(home)
        message = f"{_WHO[role]} {limit.message}."
        if root.parent == home.scratch:
            for folder in ("tmp", "private", "home", "git", "work"):
                _empty(root, folder)
            # The sweep's gate runs may fit one after another, though not side by side.
            crowded = Transient("disk_budget", "Several commands at once were filling the disk.")
            return DiskLimit(message) if limit.alone else crowded
        lost = "Its TMPDIR was emptied"
        if role == "setup":
            _empty(root, "private/tmp")
            _empty(root, "private/home")
        else:
            _empty(root, "tmp")
        if role == "gate" and _remove_newer(root, "home", began_ns):
            lost += ", and what the gate wrote to its HOME was removed"
        self._stopped_since = min(began_ns, self._allowance.since_ns) if self._allowance else began_ns
        if space_on(root, self._settings.disk.floor).low:
            release_unwritten(root, self._stopped_since)
        self.start_afresh()
        return DiskLimit(f"{message} {lost}. Its work is kept, in {root}.")

    @property
    def stopped_a_command(self) -> bool:
        return self._stopped_since is not None

    def note_overflow(self) -> None:
        """Call once all that may go has gone."""
        assert self._stopped_since is not None
        left, note = written_since(self._root, self._stopped_since), self._root / _KEPT
        earlier = Overflow.load(note) or Overflow(bytes=0, files=0)
        with suppress(OSError):
            Overflow(bytes=earlier.bytes + left.bytes, files=earlier.files + left.files).save(note)


def space_for_tasks(settings: Settings) -> Space:
    """The home's volume, with the floor lowered by what stopped commands have left there.

    That is what the floor was kept for. Otherwise one task would stop the host for as long as its work is kept.
    """
    disk = space_on(settings.state.path, settings.disk.floor)
    left = list(overflows(settings.state).values()) if disk.low else []
    return replace(
        disk,
        floor=max(disk.floor - sum(each.bytes for each in left), disk.floor // 4),
        inode_floor=max(disk.inode_floor - sum(each.files for each in left), disk.inode_floor // 4),
    )


def shortage_of(settings: Settings, disk: Space) -> str:
    """What a volume that is low lacks, and what to do about it."""
    by_size = sorted(overflows(settings.state).items(), key=lambda item: item[1].bytes + 4096 * item[1].files)
    kept = [f" A task that failed as disk_limit has left much in {root}." for root, _ in by_size[-1:]]
    return "".join([disk.shortage, *kept])


def overflows(home: Home) -> dict[Path, Overflow]:
    found = {root: Overflow.load(root / _KEPT) for root in home.workspaces.iterdir()}
    return {root: overflow for root, overflow in found.items() if overflow}


def _empty(root: Path, folder: str) -> None:
    for name in names_in(root, folder):
        with suppress(OSError):
            delete(root, f"{folder}/{name}")


def _remove_newer(root: Path, folder: str, since_ns: int) -> bool:
    newer = [found for found in walk(root, folder) if found[1].st_ctime_ns >= since_ns and found[0] != folder]
    for path, status in reversed(newer):
        with suppress(OSError), open_parent(root, path) as (parent, name):
            (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(name, dir_fd=parent)
    return bool(newer)
