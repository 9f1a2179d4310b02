"""A worker's heartbeat: what it tells Redis each second, and whether it may claim."""

import os
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress

import structlog

from treeyard.disk.space import FULL, space_on
from treeyard.fleet.lease import reap_leases
from treeyard.fleet.redis.server import keep_reserve, revive
from treeyard.maintenance import DUTIES
from treeyard.sandbox import Sandbox
from treeyard.settings import Settings
from treeyard_queue import keys
from treeyard_queue.errors import RedisUnreachable, TreeyardError
from treeyard_queue.roster import AgentLimits, Announcement, Pulse, Roster
from treeyard_queue.status import Queue
from treeyard_queue.store import Store
from treeyard_queue.units import format_size

_TICK = 0.9
_RECHECK_SANDBOX = 30
_URGENT_DUTIES = {"evict": 5}
log = structlog.get_logger()


def announce(settings: Settings, roster: Roster) -> None:
    agents = {
        name: AgentLimits(agent.reports_cost, agent.max_concurrent, agent.daily_budget_usd)
        for name, agent in settings.agents.items()
    }
    retention = settings.keep_tasks, settings.keep_logs
    roster.announce(
        Announcement(list(settings.repos), agents, settings.max_concurrent, settings.max_queued, *retention)
    )


class Heartbeat:
    def __init__(self, settings: Settings, store: Store, sandbox: Sandbox, queues: Sequence[Queue]) -> None:
        self.name = f"{settings.state.host}-{os.getpid()}-{secrets.token_hex(2)}"
        self.roster = Roster(store, settings.state.host)
        self._settings = settings
        self._sandbox = sandbox
        self._queues = queues
        self._blocked: dict[Queue, tuple[str, str]] = {}
        self._sandbox_fault: tuple[str, str] | None = None
        self._check_sandbox_at = 0.0
        self._tick_at = 0.0
        self._away = False

    def rq_queues(self, *, only_open: bool = False) -> list[str]:
        """Most urgent first: landing frees disk and unblocks others, and a task with a workspace here is cheap."""
        host = self.roster.host
        names: dict[Queue, list[str]] = {
            "sweep": [keys.rq_queue("sweep", repo) for repo in self._settings.repos],
            "tasks": [keys.rq_queue("tasks", host), keys.rq_queue("tasks")],
            "maintenance": [keys.rq_queue("maintenance", host)],
        }
        served = [
            kind for kind in names if kind in self._queues and not (only_open and kind in self._blocked)
        ]
        return [name for kind in served for name in names[kind]]

    def tick(self, *, busy: bool, leaving: bool = False) -> None:
        """Does its work about once a second, however often it is called. An outage is waited out."""
        if time.monotonic() < self._tick_at:
            return
        self._tick_at = time.monotonic() + _TICK
        pulse = self._measure(busy, leaving)
        try:
            if not self.roster.pulse(self.name, pulse):
                announce(self._settings, self.roster)
            reap_leases(self._settings.state, self.roster)
            self.roster.reconcile()
        except RedisUnreachable as error:
            if not self._away:
                log.warning("waiting for Redis", cause=error.message)
            self._away = True
            with suppress(RedisUnreachable, OSError):
                revive(self._settings)
        else:
            if self._away:
                log.info("Redis is back")
            self._away = False

    def _measure(self, busy: bool, leaving: bool) -> Pulse:
        disk = space_on(self._settings.state.path, self._settings.disk.floor)
        blocked: dict[Queue, tuple[str, str]] = {}
        if disk.low:
            blocked["tasks"] = (
                "disk_budget",
                f"Host {self.roster.host} has under {format_size(disk.floor)} free, its floor, and claims nothing "
                "until it has more. Free some space, or lower disk.floor.",
            )
        if disk.free < FULL:
            message = f"The disk of host {self.roster.host} is full. Free some space."
            blocked["tasks"] = blocked["sweep"] = ("disk_budget", message)
        elif not disk.low:
            keep_reserve(self._settings)
        if fault := self._check_sandbox():
            blocked["tasks"] = blocked["sweep"] = fault
        own, before = self._own(blocked), self._own(self._blocked)
        if own != before:
            log.warning(own[1], code=own[0]) if own else log.info("claiming again")
        self._blocked = blocked
        duties = {duty.name: int(duty.every) for duty in DUTIES} | (_URGENT_DUTIES if disk.low else {})
        return Pulse(
            os.getpid(),
            self._queues,
            busy,
            {kind: fault for kind, fault in blocked.items() if kind in self._queues},
            disk.free,
            disk.floor,
            duties if "maintenance" in self._queues and not leaving else {},
        )

    def _own(self, blocked: dict[Queue, tuple[str, str]]) -> tuple[str, str] | None:
        return next((fault for kind, fault in blocked.items() if kind in self._queues), None)

    def _check_sandbox(self) -> tuple[str, str] | None:
        if time.monotonic() >= self._check_sandbox_at:
            try:
                self._sandbox.check()
                self._sandbox_fault, self._check_sandbox_at = None, float("inf")
            except TreeyardError as error:
                self._sandbox_fault = error.code, error.message
                self._check_sandbox_at = time.monotonic() + _RECHECK_SANDBOX
        return self._sandbox_fault
