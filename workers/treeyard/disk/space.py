"""How much space a volume has and must keep, and whether a full disk is why a command failed."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from treeyard.base.faults import MustWait, says_disk_full
from treeyard.base.home import Home
from treeyard.settings import Settings
from treeyard_queue.units import format_size

_GIB = 1024**3
FULL = 16 * 1024 * 1024
"""With fewer bytes free, whatever the floor, no failure can be believed."""
FULL_INODES = 64


@dataclass(frozen=True)
class Space:
    free: int
    floor: int
    total: int
    free_inodes: int = 0
    inode_floor: int = 0
    total_inodes: int = 0
    """0 on a filesystem that makes them as it needs them, such as Btrfs."""

    @property
    def low(self) -> bool:
        return self.free < self.floor or self.free_inodes < self.inode_floor

    @property
    def full(self) -> bool:
        return self.free < FULL or (self.total_inodes > 0 and self.free_inodes < FULL_INODES)

    @property
    def recovered(self) -> bool:
        """Eviction goes on to 5% above the floor, so that the next write does not start it again."""
        return self.free >= self.floor * 1.05 and self.free_inodes >= self.inode_floor * 1.05

    @property
    def shortage(self) -> str:
        """For a volume that is low or full: what it lacks, and what to do."""
        if self.free < max(self.floor, FULL):
            advice = "Free some space, or lower disk.floor." if self.floor > FULL else "Free some space."
            return f"Less than {format_size(max(self.floor, FULL))} is free. {advice}"
        return f"There are inodes for fewer than {max(self.inode_floor, FULL_INODES):,} more files. Delete some files."


def default_floor(total: int) -> int:
    return min(max(total // 10, 20 * _GIB), total // 5)


def space_on(path: Path, floor: int | None) -> Space:
    """The volume that holds `path`, or would hold it. `floor` is the operator's, if they gave one."""
    volume = os.statvfs(nearest_existing(path))
    total = volume.f_blocks * volume.f_frsize
    return Space(
        free=volume.f_bavail * volume.f_frsize,
        floor=default_floor(total) if floor is None else floor,
        total=total,
        free_inodes=volume.f_favail if volume.f_files else 0,
        inode_floor=0 if floor == 0 else min(volume.f_files // 10, 500_000),
        total_inodes=volume.f_files,
    )


def nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.absolute().parents) if folder.exists())


_WAIT = 5
"""Seconds. After that the floor keeps this host from claiming."""
_JUST_NOW, _LATELY = 4, 900


def note_that_it_was_full(home: Home) -> None:
    """Call when room has been made again: other commands that met the full disk have yet to be judged."""
    with suppress(OSError):
        _full_note(home).touch()


def disk_is_to_blame(settings: Settings, said: str) -> bool:
    """A command that removes what it half wrote leaves some room, so its own words count too."""
    disk, since_full = space_on(settings.state.path, settings.disk.floor), float("inf")
    with suppress(OSError):
        since_full = abs(time.time() - _full_note(settings.state).stat().st_mtime)
    return (
        disk.full or since_full < _JUST_NOW or ((disk.low or since_full < _LATELY) and says_disk_full(said))
    )


def _full_note(home: Home) -> Path:
    return home.run / "disk-was-full"


def disk_full(during: str) -> MustWait:
    return MustWait(
        "disk_budget", f"The disk filled up during {during}. It goes on once there is room.", _WAIT
    )
