"""How much space a volume has and must keep, and whether a full disk is why a command failed."""

import os
from dataclasses import dataclass
from pathlib import Path

from treeyard.base.faults import MustWait, says_disk_full
from treeyard.settings import Settings

_GIB = 1024**3


@dataclass(frozen=True)
class Space:
    free: int
    floor: int
    total: int

    @property
    def low(self) -> bool:
        return self.free < self.floor

    @property
    def goal(self) -> int:
        """Eviction goes on to 5% above the floor, so that the next write does not start it again."""
        return self.floor + self.floor // 20


def default_floor(total: int) -> int:
    return min(max(total // 10, 20 * _GIB), total // 5)


def space_on(path: Path, floor: int | None) -> Space:
    """The volume that holds `path`, or would hold it. `floor` is the operator's, if they gave one."""
    volume = os.statvfs(nearest_existing(path))
    total = volume.f_blocks * volume.f_frsize
    return Space(volume.f_bavail * volume.f_frsize, default_floor(total) if floor is None else floor, total)


def nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.absolute().parents) if folder.exists())


FULL = 16 * 1024 * 1024
"""With fewer bytes free, whatever the floor, no failure can be believed."""
_WAIT = 5
"""Seconds. After that the floor keeps this host from claiming."""


def disk_is_to_blame(settings: Settings, said: str) -> bool:
    """A command that removes what it half wrote leaves some room, so its own words count too."""
    disk = space_on(settings.state.path, settings.disk.floor)
    return disk.free < FULL or (disk.low and says_disk_full(said))


def disk_full(during: str) -> MustWait:
    return MustWait(
        "disk_budget", f"The disk filled up during {during}. It goes on once there is room.", _WAIT
    )
