"""Noticing that a command writes more than it may, or is the one that fills the disk.

A volume's free space is cheap to read, but says nothing of who took it. A walk of the workspace does, so one
is made only when enough has been taken for the answer to matter. It needs no earlier walk to compare with,
since every write sets a file's ctime, which no command can set back.
"""

import stat
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from treeyard.base.faults import Fatal
from treeyard.base.tree import walk
from treeyard.disk.space import FULL, FULL_INODES, Space, space_on
from treeyard_queue.units import format_size

_GIB = 1024**3
_FASTEST_BYTES, _FASTEST_FILES = 16 * _GIB, 1_000_000
"""A second, with room to spare. They set how often free space is read."""
_WALK_EVERY = 10.0


@dataclass(frozen=True)
class Written:
    bytes: int = 0
    files: int = 0


class DiskLimit(Fatal):
    def __init__(self, message: str, *, alone: bool = True, gate: str | None = None) -> None:
        super().__init__("disk_limit", message)
        self.alone = alone
        """False if others took much of the space too."""
        self.gate = gate


def written_since(root: Path, since_ns: int) -> Written:
    size, files, linked = 0, 0, set()
    for _, status in walk(root):
        if status.st_ctime_ns < since_ns or status.st_ino in linked:
            continue
        if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
            linked.add(status.st_ino)
        size, files = size + status.st_blocks * 512, files + 1
    return Written(size, files)


@dataclass
class Supply:
    """Bytes or inodes, over the time of one command."""

    free: int
    danger: int
    """With less than this free, whoever is taking it must be stopped."""
    least: int
    """Less than this is ordinary work, however little is left."""
    most_free: int = 0
    taken: int = 0
    """The sum of all falls, by anybody. The command has taken no more than that."""
    _look_at: int = 0

    def update(self, free: int) -> None:
        self.taken += max(0, self.free - free)
        self.most_free, self.free = max(self.most_free, self.free), free

    @property
    def gone(self) -> int:
        return self.most_free - self.free

    def is_worth_a_look(self, *, last: bool) -> bool:
        return self.free < self.danger and self.taken >= max(
            self.free, self.least, 0 if last else self._look_at
        )

    def is_filled_by(self, own: int, neighbours: Callable[[], list[int]]) -> bool:
        """Whether it has taken more than it has left, and most of what is gone or as much as those who did."""
        self._look_at = self.taken + max((self.free - own) // 2, self.free // 8, 1)
        if self.free >= self.danger or own < max(self.free, self.least):
            return False
        if 2 * own >= self.gone:
            return True
        others = neighbours()
        return 2 * own >= max(others, default=0) and 4 * (own + sum(others)) >= 3 * self.gone


def _supply(free: int, floor: int, total: int, full: int, margin: int, least: int) -> Supply:
    """On a small volume, half the floor is gone before a command can be stopped, so there is a `margin`."""
    # Where it was gone before the command began, ordinary work would take the rest.
    watched = total and free >= max(floor // 4, full)
    return Supply(free, max(floor // 2, full, min(margin, total * 2 // 5)) if watched else 0, least, free)


@dataclass
class Allowance:
    """What a task may write in one workspace, over all of its commands."""

    most: int
    since_ns: int
    used: int = 0


class Meter:
    """For one command, in the workspace at `root`. Both checks raise `DiskLimit`."""

    def __init__(
        self,
        root: Path,
        floor: int | None,
        began_ns: int,
        allowance: Allowance | None,
        neighbours: Callable[[], Iterable[Path]],
    ) -> None:
        self._root, self._floor, self._began_ns = root, floor, began_ns
        self._allowance, self._neighbours = allowance, neighbours
        disk = space_on(root, floor)
        # An operator who has named a limit has said that a task may come that near.
        margins = (0, 0) if allowance else (_GIB, 20_000)
        self._bytes = _supply(
            disk.free, disk.floor, disk.total, FULL, margins[0], min(disk.total // 10, 10 * _GIB)
        )
        self._files = _supply(
            disk.free_inodes,
            disk.inode_floor,
            disk.total_inodes,
            FULL_INODES,
            margins[1],
            min(disk.total_inodes // 20, 250_000),
        )
        self._taken_at_walk = 0
        self._read_at = 0.0
        self._walk_at = time.monotonic() + _WALK_EVERY
        self.saw_it_full = False

    def check(self) -> float:
        """While the command runs. Returns the seconds after which to check again."""
        if time.monotonic() >= self._read_at:
            disk = self._judge(last=False)
            inodes_last = disk.free_inodes / _FASTEST_FILES if disk.total_inodes else 1
            self._read_at = time.monotonic() + max(0.002, min(disk.free / _FASTEST_BYTES, inodes_last, 0.2))
        return max(0, self._read_at - time.monotonic())

    def check_at_end(self) -> None:
        self._judge(last=True)

    def _judge(self, *, last: bool) -> Space:
        disk = space_on(self._root, self._floor)
        self.saw_it_full |= disk.full
        self._bytes.update(disk.free)
        self._files.update(disk.free_inodes)
        if self._bytes.is_worth_a_look(last=last) or self._files.is_worth_a_look(last=last):
            self._judge_share()
        if self._allowance:
            self._judge_allowance(self._allowance, last=last)
        return disk

    def _judge_share(self) -> None:
        own = written_since(self._root, self._began_ns)

        def others() -> list[Written]:
            return [written_since(root, self._began_ns) for root in self._neighbours()]

        if self._bytes.is_filled_by(own.bytes, lambda: [each.bytes for each in others()]):
            left = format_size(self._bytes.free)
            raise DiskLimit(
                f"was filling the disk: it wrote {format_size(own.bytes)}, and left {left}",
                alone=3 * own.bytes >= 2 * self._bytes.gone,
            )
        if self._files.is_filled_by(own.files, lambda: [each.files for each in others()]):
            left = f"inodes for {self._files.free:,}"
            raise DiskLimit(
                f"was filling the disk: it made {own.files:,} files, and left {left}",
                alone=3 * own.files >= 2 * self._files.gone,
            )

    def _judge_allowance(self, allowance: Allowance, *, last: bool) -> None:
        at_most = self._bytes.taken - self._taken_at_walk
        began = time.monotonic()
        # Also by the clock, since what others free can hide what this command takes.
        if not (
            last
            or began >= self._walk_at
            or at_most > max(allowance.most - allowance.used, allowance.most // 16)
        ):
            return
        own = written_since(self._root, allowance.since_ns)
        allowance.used, self._taken_at_walk = own.bytes, self._bytes.taken
        self._walk_at = time.monotonic() + max(_WALK_EVERY, 20 * (time.monotonic() - began))
        if own.bytes > allowance.most:
            wrote, most = format_size(own.bytes), format_size(allowance.most)
            raise DiskLimit(f"brought what the task has written to {wrote}, and sandbox.disk is {most}")
