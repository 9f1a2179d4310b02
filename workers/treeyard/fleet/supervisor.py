"""A host's supervisor: it keeps the workers and the HTTP server running, and drains them when it leaves."""

import os
import select
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import FrameType

import structlog

from treeyard.base.locks import Lock
from treeyard.fleet.children import Closable, Supervised
from treeyard.fleet.http_socket import address_of, listen
from treeyard.fleet.lease import reap_leases
from treeyard.fleet.notifier import send_notifications
from treeyard.fleet.poller import poll_forges, repos_on_forges
from treeyard.fleet.redis.server import redis_for
from treeyard.fleet.startup import join_fleet, retitle
from treeyard.fleet.supervisor_files import Desired, SupervisorFiles, SupervisorState
from treeyard.fleet.worker import DRAIN, HAND_BACK, HAND_BACK_TIME, RETIRE, FleetWorker
from treeyard.maintenance import run_duty
from treeyard.sandbox import open_sandbox
from treeyard.settings import Settings
from treeyard.settings.homes import use
from treeyard_queue.errors import RedisUnreachable, TreeyardError
from treeyard_queue.roster import Roster
from treeyard_queue.status import Queue
from treeyard_queue.store import Store

Serve = Callable[[int], None]
"""Runs the HTTP server on a listening socket."""

_LAST_TO_LEAVE = ("server", "notifier")
"""They tell of what the workers do while they drain."""
_TICK = 0.25
_TRASH_SECONDS = 10
_MAX_LOG_BYTES = 32 * 1024 * 1024
log = structlog.get_logger()


def supervise(
    settings: Settings,
    serve: Serve,
    *,
    workers: int | None = None,
    transient: bool = False,
    on_ready: Callable[[SupervisorState], None] = lambda _: None,
) -> None:
    """Run until SIGTERM or Ctrl-C, which drain. A second Ctrl-C hands running tasks back at once."""
    files = SupervisorFiles(settings.state)
    lock = files.take()
    if not lock:
        raise TreeyardError("already_up", "Treeyard is already up on this host. `treeyard down` stops it.")
    # The lock goes last, so that whoever waits for it finds the private Redis stopped too.
    with lock, use(settings.state), redis_for(settings) as url:
        files.request(Desired(settings.workers if workers is None else workers, transient))
        Supervisor(settings, url, serve, lock).run(on_ready)


class Supervisor:
    def __init__(self, settings: Settings, url: str, serve: Serve, lock: Closable) -> None:
        self._url, self._serve = url, serve
        self._files = SupervisorFiles(settings.state)
        self._joined = join_fleet(settings, url)
        self._roster = Roster(Store(url, timeout=1, retries=0), settings.state.host)
        self._pid = os.getpid()
        self._woken, self._wake = socket.socketpair()
        self._private: list[Closable] = [lock, self._woken, self._wake]
        self._listener: socket.socket | None = None
        self._published: SupervisorState | None = None
        self._listing: Lock | None = None
        self._told: int | None = None
        self._kill_at = float("inf")
        self._children = [self._worker("maintenance")]

    @property
    def _settings(self) -> Settings:
        return self._joined.live.settings

    def run(self, on_ready: Callable[[SupervisorState], None]) -> None:
        self._wake.setblocking(False)
        signal.set_wakeup_fd(self._wake.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (DRAIN, HAND_BACK, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._hear)
        on_ready(self._apply_desired())
        try:
            while self._children:
                self._tend()
                if select.select([self._woken], [], [], _TICK if self._children else 0)[0]:
                    self._woken.recv(4096)
        finally:
            signal.set_wakeup_fd(-1)
        # No maintenance runs from here on. Deleting is safe to cut short, so a large heap cannot hold us.
        emptying = threading.Thread(target=self._empty_trash, daemon=True)
        emptying.start()
        emptying.join(_TRASH_SECONDS)

    def _empty_trash(self) -> None:
        with suppress(RedisUnreachable, OSError):
            run_duty("trash", self._settings, self._roster.store, self._joined.sandbox)

    def _hear(self, number: int, _: FrameType | None = None) -> None:
        hurry = number == HAND_BACK or self._told == HAND_BACK or (number == signal.SIGINT and self._told)
        self._told = HAND_BACK if hurry else DRAIN
        grace = 0 if hurry else self._settings.drain_timeout
        self._kill_at = min(self._kill_at, time.monotonic() + grace + HAND_BACK_TIME + 5)

    def _tend(self) -> None:
        crashed = [child for child in self._children if child.has_died() and not child.retired]
        self._apply_desired()
        for child in self._children:
            if self._told:
                self._dismiss(child, self._told)
            child.start_if_due(
                self._private + ([self._listener] if self._listener and child.role != "server" else [])
            )
        self._children = [child for child in self._children if child.pid or not child.retired]
        with suppress(RedisUnreachable):
            reap_leases(self._settings.state, self._roster)
            if crashed:
                self._roster.request_duty("recover")
        with suppress(OSError):
            if self._files.log.stat().st_size > _MAX_LOG_BYTES:
                self._files.log.with_suffix(".log.1").write_bytes(self._files.log.read_bytes())
                os.truncate(self._files.log, 0)

    def _dismiss(self, child: Supervised, how: int) -> None:
        if time.monotonic() > self._kill_at:
            child.dismiss(signal.SIGKILL)
        elif child.role not in _LAST_TO_LEAVE:
            child.dismiss(how)
        elif not child.retired and all(other.role in _LAST_TO_LEAVE for other in self._children):
            child.dismiss(signal.SIGTERM)

    def _follow_config(self) -> None:
        """For the workers that it starts from now on. Those that are running follow the config themselves."""
        before, live = self._settings, self._joined.live
        with suppress(OSError):
            if live.refresh():
                self._joined = replace(
                    self._joined, sandbox=open_sandbox(live.settings), sandbox_checked_at=None
                )
            if live.settings.workers != before.workers:
                self._files.request(replace(self._files.desired(), workers=live.settings.workers))

    def _apply_desired(self) -> SupervisorState:
        self._follow_config()
        desired = self._files.desired()
        if desired.transient and not self._files.has_runs():
            self._hear(DRAIN)
        if not self._told:
            # One sweeper for each repo, so that a slow gate in one holds up no other.
            self._scale("sweep", len(self._settings.repos))
            self._scale("tasks", desired.workers)
            if self._settings.notify and all(child.role != "notifier" for child in self._children):
                self._children.append(Supervised("notifier", partial(self._as_listed, self._run_notifier)))
            if repos_on_forges(self._settings) and all(child.role != "poller" for child in self._children):
                self._children.append(Supervised("poller", partial(self._as_listed, self._run_poller)))
            if not desired.transient and not self._listener:
                self._listener = _listen(self._settings)
                self._children.append(
                    Supervised("server", partial(self._run_server, self._listener.fileno()))
                )
        address = address_of(self._listener) if self._listener else None
        now = SupervisorState(
            self._pid,
            desired.workers,
            address,
            desired.transient,
            bool(self._told),
            version=self._joined.version,
        )
        if now != self._published:
            log.info("draining" if now.leaving else "supervising", workers=now.workers, http=now.http)
            with suppress(OSError):
                self._files.publish(now)
                self._published = now
        return now

    def _scale(self, queue: Queue, wanted: int) -> None:
        active = [child for child in self._children if child.role == queue and not child.retired]
        self._children += [self._worker(queue) for _ in range(wanted - len(active))]
        if len(active) > wanted:
            for child in sorted(active, key=lambda child: not child.busy)[wanted:]:
                child.dismiss(RETIRE)

    def _worker(self, queue: Queue) -> Supervised:
        return Supervised(
            queue, lambda: self._as_listed(FleetWorker(self._joined, self._url, [queue], self._pid).run)
        )

    def _run_notifier(self) -> None:
        send_notifications(self._joined.live, self._url, self._pid)

    def _run_poller(self) -> None:
        poll_forges(self._joined.live, self._url, self._pid)

    def _run_server(self, listener: int) -> None:
        def follow_supervisor() -> None:
            while os.getppid() == self._pid:
                time.sleep(_TICK)
            os.kill(os.getpid(), signal.SIGTERM)

        retitle("serve")
        os.setsid()  # Out of Ctrl-C's way: the dashboard stays up while the workers drain.
        threading.Thread(target=follow_supervisor, daemon=True).start()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        self._as_listed(partial(self._serve, listener))

    def _as_listed(self, main: Callable[[], None]) -> None:
        self._listing = self._files.list_this_process()
        main()


def _listen(settings: Settings) -> socket.socket:
    """A second project on one machine finds the default port taken, and gets a free one."""
    try:
        return listen(settings.http.bind)
    except TreeyardError:
        if "bind" in settings.http.model_fields_set:
            raise
        return listen("127.0.0.1:0")
