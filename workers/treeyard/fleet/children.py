"""The supervisor's children. They are forks, so one starts in milliseconds and shares its parent's memory."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import psutil
import structlog

_STEADY = 5
"""A child that lived this many seconds was not failing at its start, so it is replaced at once."""
_LONGEST_BACKOFF = 30
log = structlog.get_logger()


class Closable(Protocol):
    def close(self) -> None: ...


@dataclass
class Supervised:
    """One supervised process, which is started again whenever it dies."""

    role: str
    main: Callable[[], None]
    pid: int | None = None
    retired: bool = False
    _started: float = 0
    _failures: int = 0
    _start_at: float = 0

    def start_if_due(self, not_inherited: Sequence[Closable]) -> None:
        if self.pid or self.retired or time.monotonic() < self._start_at:
            return
        self._started = time.monotonic()
        # Signals wait until the child has handlers of its own and unblocks them.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self.pid = os.fork()
            if self.pid == 0:
                self._run(not_inherited)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _run(self, not_inherited: Sequence[Closable]) -> None:
        status = 1
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for resource in not_inherited:
                resource.close()
            self.main()
            status = 0
        except Exception:
            log.exception("child failed", role=self.role)
        finally:
            os._exit(status)

    def has_died(self) -> bool:
        """True once for each process that ends."""
        if not self.pid:
            return False
        ended, status = os.waitpid(self.pid, os.WNOHANG)
        if not ended:
            return False
        now = time.monotonic()
        # One that was killed says nothing about whether the next can start.
        failed_early = now - self._started < _STEADY and not os.WIFSIGNALED(status)
        self._failures = self._failures + 1 if failed_early else 0
        self._start_at = max(self._started + 0.5, now + min(0.25 * (2**self._failures - 1), _LONGEST_BACKOFF))
        if not self.retired:
            log.warning("child died", role=self.role, pid=self.pid, status=os.waitstatus_to_exitcode(status))
        self.pid = None
        return True

    @property
    def busy(self) -> bool:
        with suppress(psutil.Error):
            return bool(self.pid and psutil.Process(self.pid).children())
        return False

    def stop(self) -> None:
        self.dismiss(signal.SIGTERM)
        if self.pid:
            os.waitpid(self.pid, 0)

    def dismiss(self, number: int) -> None:
        self.retired = True
        if self.pid:
            os.kill(self.pid, number)
            os.kill(self.pid, signal.SIGCONT)
