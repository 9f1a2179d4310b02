"""A job's lease, as its host sees it.

The lease has a file, locked by the job and by every command that the job starts. The file holds the time
at which the watchdog suspends those commands. Once its lock is free they are all gone, and the slot can
be given back without waiting for Redis to time it out.
"""

import secrets
import threading
from collections.abc import Callable
from typing import Self

from treeyard.base.home import Home
from treeyard.base.lease_guard import LeaseGuard, lease_clock
from treeyard.base.locks import hold, try_hold
from treeyard_queue.errors import LeaseLost, RedisUnreachable
from treeyard_queue.limits import LEASE
from treeyard_queue.roster import Roster
from treeyard_queue.store import Store

_RENEW_EVERY = 1
_MARGIN = 3
"""Commands are suspended this many seconds before Redis could give their slot to another task."""


class Lease:
    """Make it before claiming: its time runs from before Redis was asked."""

    def __init__(self, home: Home, stop: threading.Event) -> None:
        self.holder = secrets.token_hex(12)
        self._lock = hold(home.leases / self.holder)
        self.guard = LeaseGuard(stop, self._lock.path, (self._lock.fileno(),))
        self._over = threading.Event()
        self._extend(lease_clock())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    def keep(self, renew: Callable[[Store], None], url: str) -> None:
        """Renew in the background, and stop the job if the lease turns out to be lost."""
        threading.Thread(
            target=self._renew, args=[renew, Store(url, timeout=2, retries=0)], daemon=True
        ).start()

    def _renew(self, renew: Callable[[Store], None], store: Store) -> None:
        while not self._over.wait(_RENEW_EVERY):
            asked = lease_clock()
            try:
                renew(store)
                self._extend(asked)
            except (RedisUnreachable, OSError):
                continue
            except LeaseLost:
                self.guard.stop.set()
                return

    def _extend(self, start: float) -> None:
        self._lock.write(f"{start + LEASE - _MARGIN:020.3f}")


def reap_leases(home: Home, roster: Roster) -> None:
    """End the lease of every job of this host that is gone."""
    for path in home.leases.iterdir():
        if lock := try_hold(path):
            with lock:
                roster.abandon(path.name)
                path.unlink(missing_ok=True)
