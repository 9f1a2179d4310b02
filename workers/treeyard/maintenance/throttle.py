"""Keeping a background duty out of the way of tasks. A low priority does not reach the disk or file locks."""

import os
import time

from treeyard.base.home import Home

_STINT = 0.02
_REST_PER_WORK = 9
_MOST_REST = 60
"""Seconds in one run. Other duties wait behind it."""


class Throttle:
    def __init__(self, home: Home) -> None:
        self._leases = home.leases
        self._since = time.monotonic()
        # `gc` runs at normal priority, with a person waiting for it.
        self._left: float = _MOST_REST if os.nice(0) == 19 else 0

    def rest(self) -> None:
        worked = time.monotonic() - self._since
        if worked < _STINT or self._left <= 0:
            return
        if any(self._leases.iterdir()):
            pause = min(worked * _REST_PER_WORK, self._left)
            self._left -= pause
            time.sleep(pause)
        self._since = time.monotonic()
