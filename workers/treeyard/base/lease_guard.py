"""Ties work to the lease of the worker that does it, so that the work stops when the lease is lost."""

import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from treeyard.base.faults import Stopped


def lease_clock() -> float:
    """Seconds on a clock that all processes of a host share, and that runs on while the machine sleeps."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


@dataclass(frozen=True)
class LeaseGuard:
    """One made with no arguments is for work that needs no lease, such as maintenance."""

    stop: threading.Event = field(default_factory=threading.Event)
    """Set it to end the work."""
    deadline_file: Path | None = None
    """Holds a time on `lease_clock`. Past it commands are suspended, until the file holds a later one."""
    locks: tuple[int, ...] = ()
    """Descriptors that stay open, out of a command's reach, until all that it started is gone."""

    @property
    def holds(self) -> bool:
        """Whether the lease is known to be ours at this moment."""
        try:
            in_time = not self.deadline_file or float(self.deadline_file.read_text()) > lease_clock()
        except (OSError, ValueError):
            return False
        return in_time and not self.stop.is_set()

    def wait_until_held(self) -> None:
        """Call before a step that Redis cannot fence, such as a push. Raises `Stopped`."""
        while not self.holds:
            if self.stop.wait(0.1):
                raise Stopped
