"""Watches over one command: holds it to its limits, suspends it past the lease's deadline, and ends all of it."""

import os
import select
import time

from .kernel import signal
from .memory import HostMemory, used_by
from .plan import Plan

_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_TICK = 0.05
_HOST_TICK = 0.2
_GRACE = 3.0
_SHORT_GRACE = 1.0
"""For daemons that outlive the command, and after the worker's death, when a successor is waiting."""


class ProcessTree:
    """A command and all that it started."""

    def start(self) -> int:
        raise NotImplementedError

    def members(self) -> list[int]:
        raise NotImplementedError

    def send(self, number: int) -> None:
        raise NotImplementedError

    def lingers(self) -> bool:
        """Whether any member is left, given that this process has no children."""
        return False


class Watchdog:
    def __init__(self, plan: Plan, processes: ProcessTree) -> None:
        self.plan = plan
        self.processes = processes
        self.deadline = 0.0 if plan.deadline_file else float("inf")
        self.suspended = False
        self.grace: float | None = None
        """Set once the command is to end."""
        self.first = 0
        self.status = 0
        self.memory = HostMemory(plan.memory_group)
        self.memory_read_at = _now()
        self.signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: self._end_within(_SHORT_GRACE))
        self.events = select.poll()
        self.events.register(self.signals, select.POLLIN)
        self.events.register(plan.channel, select.POLLIN)

    def run(self) -> None:
        self._wait(0)
        while self.grace is None and not self._keep_to_lease():
            self._wait(_TICK)
        if self.grace is not None:
            return self.plan.report("status", 128 + signal.SIGTERM)
        try:
            self.first = self.processes.start()
            self._watch()
        except BaseException:
            self.processes.send(signal.SIGKILL)
            raise
        by_itself = not self.first
        self._end()
        if by_itself and self.status and (verdict := self.memory.verdict(self.status)):
            self.plan.report(*verdict)
        return None

    def _watch(self) -> None:
        measured = _now()
        while self._reap() and self.first and self.grace is None:
            if not self._keep_to_lease():
                self.processes.send(signal.SIGSTOP)
            elif _now() - measured >= _TICK:
                measured = _now()
                if over := self._excess():
                    self.plan.report("limit", over)
                    self._end_within(0)
                    return
            left = self.deadline - _now()
            self._wait(left if 0 < left < _TICK else _TICK)
        if not self.first:
            self._end_within(_SHORT_GRACE)

    def _excess(self) -> str | None:
        if (self.plan.memory or self.plan.processes) and (
            over := excess(self.processes.members(), self.plan)
        ):
            return over
        if _now() - self.memory_read_at < _HOST_TICK:
            return None
        self.memory_read_at = _now()
        return self.memory.excess(self.processes.members()) if self.memory.is_short() else None

    def _end(self) -> None:
        """TERM, then KILL. Without the lease there is no grace: its slot may be another's by now."""
        began = _now()
        warned = False
        while self._reap() or self.processes.lingers():
            if _now() - began >= (self.grace or 0) or not self._lease_holds():
                self.processes.send(signal.SIGKILL)
            elif not warned:
                self.processes.send(signal.SIGTERM)
                self.processes.send(signal.SIGCONT)
                warned = True
            self._wait(_TICK)

    def _lease_holds(self) -> bool:
        if self.plan.deadline_file:
            try:
                with open(self.plan.deadline_file, "rb", buffering=0) as file:
                    self.deadline = float(file.read(64))
            except (OSError, ValueError):
                pass  # The last time that could be read stands.
        return _now() < self.deadline

    def _keep_to_lease(self) -> bool:
        holds = self._lease_holds()
        if holds == self.suspended:
            self.suspended = not holds
            self.plan.report("resumed" if holds else "suspended", _now())
            if holds and self.first:
                self.processes.send(signal.SIGCONT)
        return holds

    def _end_within(self, seconds: float) -> None:
        self.grace = seconds if self.grace is None else min(self.grace, seconds)

    def _wait(self, seconds: float) -> None:
        for descriptor, _ in self.events.poll(seconds * 1000):
            try:
                data = os.read(descriptor, 4096)
            except ConnectionError:
                data = b""
            if descriptor == self.plan.channel:
                self._end_within(_GRACE if data else _SHORT_GRACE)
                if not data:
                    self.events.unregister(descriptor)

    def _reap(self) -> bool:
        """Collect the dead, and say whether any child is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if pid == self.first:
                code = os.waitstatus_to_exitcode(status)
                self.status = code if code >= 0 else 128 - code
                self.plan.report("status", self.status)
                self.first = 0


def _now() -> float:
    return time.clock_gettime(_CLOCK)


def excess(members: list[int], plan: Plan) -> str | None:
    """Which limit is passed, in words for the log. Sampling needs no control group, so it works for any user."""
    if plan.processes and len(members) > plan.processes:
        return f"more than {plan.processes} processes (sandbox.processes)"
    if plan.memory and used_by(members, exactly=False) > plan.memory < used_by(members, exactly=True):
        return f"more than {plan.memory / 2**20:.0f} MiB of memory (sandbox.memory)"
    return None
