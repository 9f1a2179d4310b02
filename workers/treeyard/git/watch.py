"""When to end a git that has not ended by itself: its job is called off, or its remote has gone silent."""

import time
from dataclasses import dataclass, field

from treeyard.base.current_job import CurrentJob, current_job
from treeyard.base.faults import Lasting, Stopped
from treeyard.git.traffic import VISIBLE, Traffic, traffic_of
from treeyard_queue.units import format_duration

GRACE = 1.0
"""Seconds that a git gets to finish once its job is called off. Most do, and a push then has a clear outcome."""
WORTH_SHOWING = 10.0
STALL = 120.0
"""Seconds without a byte."""
TRICKLE = 1800.0
_TRICKLE_BYTES = 256 * 1024
"""A remote that is busy, as with a hook, sends a few bytes to say so. It gets `TRICKLE` seconds to send more."""
_LOOK_EVERY = 1.0
_COMPUTING = 0.03
"""Seconds of CPU between two looks. Curl's polling of a silent connection takes less."""


class CutShort(Stopped):
    """Git was ended part-way. If it was pushing, the remote may have taken the push."""


class RemoteSilent(Lasting):
    def __init__(self, what: str) -> None:
        message = f"The repo's remote has stopped answering: {what}. It is tried again."
        super().__init__("remote_unreachable", message)


@dataclass
class StopWatch:
    """A `process.Watch` that ends git when its job is called off."""

    job: CurrentJob = field(default_factory=current_job)
    fault: Exception | None = None
    """Why it ended git."""
    _stopped_at: float | None = None

    def __call__(self, pid: int) -> bool:
        if self.job.stop.is_set():
            self._stopped_at = self._stopped_at or time.monotonic()
            if time.monotonic() - self._stopped_at >= GRACE:
                self.fault = CutShort()
        return self.fault is None

    def close(self) -> None:
        """Git has ended."""


@dataclass
class TransferWatch(StopWatch):
    """It also ends a transfer that has stalled. One that is slow but moving may take as long as it needs."""

    command: str = "git"
    _seen: Traffic = field(default_factory=Traffic)
    _looked_at: float = field(default_factory=time.monotonic)
    _silent_for: float = 0
    _trickle_for: float = 0
    _trickled: int = 0
    _shown: bool = False

    def __call__(self, pid: int) -> bool:
        if (elapsed := time.monotonic() - self._looked_at) >= _LOOK_EVERY:
            # A long gap means that we were frozen, and most likely git with us.
            self._look(pid, min(elapsed, 5 * _LOOK_EVERY))
            self._looked_at = time.monotonic()
            self._judge()
        return super().__call__(pid)

    def close(self) -> None:
        self._show(silent=False)

    def _look(self, pid: int, elapsed: float) -> None:
        self._trickle_for += elapsed
        if not VISIBLE:
            return
        before, self._seen = self._seen, traffic_of(pid)
        moved = abs(self._seen.bytes - before.bytes)
        alive = moved or self._seen.cpu_seconds - before.cpu_seconds >= _COMPUTING
        self._silent_for = 0 if alive else self._silent_for + elapsed
        self._trickled += moved
        if self._trickled >= _TRICKLE_BYTES:
            self._trickle_for = self._trickled = 0

    def _judge(self) -> None:
        if self._silent_for >= STALL:
            self.fault = RemoteSilent(f"{self.command} heard nothing for {format_duration(STALL)}")
        elif self._trickle_for >= TRICKLE:
            self.fault = RemoteSilent(f"{self.command} got nowhere in {format_duration(TRICKLE)}")
        else:
            self._show(silent=self._silent_for >= WORTH_SHOWING or self._trickle_for >= STALL)

    def _show(self, *, silent: bool) -> None:
        if silent != self._shown:
            self._shown = silent
            message = (
                f"The repo's remote is slow to answer {self.command}, which is given up if it stays silent."
            )
            self.job.show_wait(("remote_unreachable", message) if silent else None)
