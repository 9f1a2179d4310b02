"""When a token may send its next request. What one process learns of a limit, the whole fleet obeys."""

import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from treeyard.base.current_job import current_job
from treeyard.base.faults import Stopped
from treeyard_queue.errors import RedisUnreachable
from treeyard_queue.scripts import request
from treeyard_queue.store import Store

READS_A_MINUTE = 300
"""A third of the lowest limit for a minute, GitHub's, so that other hosts and repos fit beside it."""
_RESERVE = 0.2
"""The share of a quota that is kept for what cannot wait."""
_LONGEST_PAUSE = 3700
_LONGEST_DELAY = 30


@dataclass(frozen=True)
class WriteLimits:
    gap: float = 0
    creations_an_hour: int | None = None


class Pace:
    def __init__(self, name: str, store: Store | None) -> None:
        """`name` stands for the token in Redis. With no store, or while it is away, this process goes by itself."""
        self._name, self._store = name, store
        self._lock = threading.Lock()
        self._sent: deque[float] = deque(maxlen=READS_A_MINUTE)
        self._paused_until = self._scarce_until = self._next_write = 0.0

    def take_turn(self, write: WriteLimits | None = None, *, creates: bool = False) -> float:
        """Wait for a write's turn. Returns 0, or the seconds for which the request must not be sent."""
        if (paused := self._paused_until - time.monotonic()) > 0:
            return paused
        hourly = write.creations_an_hour if write and creates else None
        shared = self._share(gap=write and write.gap, hourly=hourly, longest=_LONGEST_DELAY)
        if paused := shared.get("paused", 0):
            self._paused_until = time.monotonic() + paused
        if refused := paused or shared.get("full", 0):
            return refused
        with self._lock:
            now = time.monotonic()
            self._sent.append(now)
            if not write:
                return 0
            delay = max(shared.get("delay", 0), self._next_write - now)
            self._next_write = now + delay + write.gap
        if delay and current_job().stop.wait(delay):
            raise Stopped
        return 0

    def pause(self, seconds: float) -> float:
        seconds = min(max(seconds, 1), _LONGEST_PAUSE)
        self._paused_until = time.monotonic() + seconds
        self._share(pause=seconds)
        return seconds

    def note_quota(self, remaining: int, limit: int, resets_in: float) -> None:
        if remaining == 0:
            self.pause(resets_in)
        scarce = remaining < limit * _RESERVE
        self._scarce_until = time.monotonic() + min(resets_in, _LONGEST_PAUSE) if scarce else 0

    def has_room(self) -> bool:
        with self._lock:
            now = time.monotonic()
            crowded = len(self._sent) == READS_A_MINUTE and now - self._sent[0] < 60
        return not crowded and now >= max(self._paused_until, self._scarce_until)

    def _share(self, **args: Any) -> dict[str, float]:
        with suppress(RedisUnreachable):
            if self._store:
                return dict(self._store.send(request("forge_pace", name=self._name, **args)))
        return {}
