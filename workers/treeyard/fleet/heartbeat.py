"""A worker's heartbeat: what it tells Redis each second, and whether it may claim."""

import os
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress

import structlog

from treeyard.disk.space import space_on
from treeyard.fleet.announce import NEW_VERSION, announce, installed_version, served_repos
from treeyard.fleet.lease import reap_leases
from treeyard.fleet.redis.server import keep_reserve, revive
from treeyard.fleet.startup import Joined
from treeyard.maintenance import DUTIES
from treeyard.sandbox import open_sandbox
from treeyard.settings import Settings
from treeyard.settings.live import Notice
from treeyard.workspace.disk_use import shortage_of, space_for_tasks
from treeyard_queue import keys
from treeyard_queue.errors import RedisUnreachable, TreeyardError
from treeyard_queue.roster import Pulse, Roster
from treeyard_queue.status import Queue
from treeyard_queue.store import Store

_TICK = 0.9
_RECHECK = 30
_JUST_NOW = 2
_URGENT_DUTIES = {"evict": 5}
log = structlog.get_logger()


class Heartbeat:
    def __init__(self, joined: Joined, store: Store, queues: Sequence[Queue]) -> None:
        settings = joined.live.settings
        self.name = f"{settings.state.host}-{os.getpid()}-{secrets.token_hex(2)}"
        self.roster = Roster(store, settings.state.host)
        self.sandbox = joined.sandbox
        self._live, self._version = joined.live, joined.version
        self._notices: list[Notice] = []
        self._announce_at = float("inf") if joined.matched else time.monotonic() + _RECHECK
        self._announced_at = 0.0
        self._check_version_at = time.monotonic() + _RECHECK
        self._barred: Sequence[str] = ()
        self._queues = queues
        self._blocked: dict[Queue, tuple[str, str]] = {}
        self._sandbox_fault: tuple[str, str] | None = None
        checked_at = joined.sandbox_checked_at
        just_checked = checked_at is not None and time.monotonic() - checked_at < _JUST_NOW
        self._check_sandbox_at = float("inf") if just_checked else 0.0
        self._tick_at = 0.0
        self._away = False

    @property
    def settings(self) -> Settings:
        return self._live.settings

    def follow_config(self) -> None:
        """Take up what has changed in the config. Jobs that are running keep the settings that they have."""
        before = self.settings
        with suppress(OSError):
            if self._live.refresh():
                self._announce_at = self._tick_at = 0
        if (self.settings.file, self.settings.written) != (before.file, before.written):
            log.info("the config has changed")
            self.sandbox, self._check_sandbox_at = open_sandbox(self.settings), 0

    def rq_queues(self, *, only_open: bool = False) -> list[str]:
        """Most urgent first: landing frees disk and unblocks others, and a task with a workspace here is cheap."""
        host = self.roster.host
        names: dict[Queue, list[str]] = {
            "sweep": [
                keys.rq_queue("sweep", repo)
                for repo in served_repos(self.settings)
                if not (only_open and repo in self._barred)
            ],
            "tasks": [keys.rq_queue("tasks", host), keys.rq_queue("tasks")],
            "maintenance": [keys.rq_queue("maintenance", host)],
        }
        served = [
            kind for kind in names if kind in self._queues and not (only_open and kind in self._blocked)
        ]
        return [name for kind in served for name in names[kind]]

    def tick(self, *, busy: bool, leaving: bool = False) -> None:
        """Does its work about once a second, however often it is called. An outage is waited out."""
        self.follow_config()
        if time.monotonic() < self._tick_at:
            return
        self._tick_at = time.monotonic() + _TICK
        pulse = self._measure(busy, leaving)
        try:
            self._announce_if_due()
            reply = self.roster.pulse(self.name, pulse)
            self._barred = reply.barred
            # After a failover or a restore, Redis may go by an earlier config of this host.
            gone_back, self._announced_at = reply.announced_at < self._announced_at, reply.announced_at
            if gone_back or not reply.announced:
                self._announce_at = 0
                self._announce_if_due()
            reap_leases(self.settings.state, self.roster)
            self.roster.reconcile()
        except RedisUnreachable as error:
            if not self._away:
                log.warning("waiting for Redis", cause=error.message)
            self._away = True
            with suppress(RedisUnreachable, OSError):
                revive(self.settings)
        else:
            if self._away:
                log.info("Redis is back")
            self._away = False

    def _announce_if_due(self) -> None:
        now = time.monotonic()
        if now >= self._check_version_at:
            self._check_version_at = now + _RECHECK
            if (notices := [NEW_VERSION] * (installed_version() != self._version)) != self._notices:
                self._notices, self._announce_at = notices, 0
        if now >= self._announce_at:
            matched = announce(self._live, self.roster, self._notices)
            self._announce_at = float("inf") if matched else now + _RECHECK

    def _measure(self, busy: bool, leaving: bool) -> Pulse:
        disk = space_on(self.settings.state.path, self.settings.disk.floor)
        blocked: dict[Queue, tuple[str, str]] = {}
        if disk.low and space_for_tasks(self.settings).low:
            message = f"Host {self.roster.host} is below its disk's floor, and claims nothing."
            blocked["tasks"] = ("disk_budget", f"{message} {shortage_of(self.settings, disk)}")
        if disk.full:
            message = f"The disk of host {self.roster.host} is full. {shortage_of(self.settings, disk)}"
            blocked["tasks"] = blocked["sweep"] = ("disk_budget", message)
        elif not disk.low:
            keep_reserve(self.settings)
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
                self.sandbox.check()
                self._sandbox_fault, self._check_sandbox_at = None, float("inf")
            except TreeyardError as error:
                self._sandbox_fault = error.code, error.message
                self._check_sandbox_at = time.monotonic() + _RECHECK
        return self._sandbox_fault
