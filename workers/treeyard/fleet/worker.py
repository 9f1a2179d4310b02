"""One worker process: RQ's forking worker, made to sit out outages, drain in time and leave no orphan."""

import gc
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import FrameType
from typing import Any

import rq
import structlog
from redis import OutOfMemoryError, RedisError
from rq.exceptions import DequeueTimeout, StopRequested
from rq.serializers import JSONSerializer

from treeyard.fleet.children import Supervised
from treeyard.fleet.heartbeat import Heartbeat
from treeyard.fleet.jobs import Jobs, Ticket, TicketQueue
from treeyard.fleet.lease import reap_leases
from treeyard.fleet.notifier import send_notifications
from treeyard.fleet.poller import poll_forges, repos_on_forges
from treeyard.fleet.redis.server import redis_for
from treeyard.fleet.startup import Joined, join_fleet, retitle
from treeyard.settings import Settings
from treeyard.settings.homes import use
from treeyard_queue.errors import RedisUnreachable
from treeyard_queue.status import Queue
from treeyard_queue.store import Store

QUEUES: tuple[Queue, ...] = ("tasks", "sweep", "maintenance")
DRAIN, HAND_BACK, RETIRE = signal.SIGTERM, signal.SIGQUIT, signal.SIGUSR1
"""Finish within `drain_timeout`; give the job back now; finish however long it takes. Then leave."""
HAND_BACK_TIME = 15
"""Seconds that a job gets to stop its commands and release what it holds, before it is killed."""

_OUTAGES = (RedisError, RedisUnreachable)
_RQ_HEARTBEAT = 20
log = structlog.get_logger()


def work(settings: Settings, queues: Sequence[Queue] = QUEUES) -> None:
    """Run one worker with no supervisor, until it is told to leave."""
    with use(settings.state), redis_for(settings) as url:
        FleetWorker(join_fleet(settings, url), url, queues).run()


class FleetWorker(rq.Worker):
    job_class = Ticket
    queue_class = TicketQueue
    connection_timeout = 3

    def __init__(
        self, joined: Joined, url: str, queues: Sequence[Queue], supervisor: int | None = None
    ) -> None:
        store = Store(url, timeout=self.connection_timeout, retries=1)
        self._supervisor = supervisor
        self._heartbeat = Heartbeat(joined, store, queues)
        self._jobs = Jobs(joined.live.settings, Store(url), joined.sandbox)
        self._stop_job_at = float("inf")
        self._rq_heartbeat_at = 0.0
        self._idle = False
        self._job_name: str | None = None
        self._lifeline = -1
        # With no supervisor, the maintenance worker keeps these, each while the config has work for it.
        self._side_processes: list[tuple[Supervised, Callable[[Settings], object]]] = []
        if supervisor is None and "maintenance" in queues:
            given = (joined.live, url, os.getpid())
            self._side_processes = [
                (
                    Supervised("notifier", partial(send_notifications, *given)),
                    lambda settings: settings.notify,
                ),
                (Supervised("poller", partial(poll_forges, *given)), repos_on_forges),
            ]
        super().__init__(
            self._heartbeat.rq_queues(),
            name=self._heartbeat.name,
            connection=store.redis,
            serializer=JSONSerializer,
            worker_ttl=3 * _RQ_HEARTBEAT,
            job_monitoring_interval=1,
            prepare_for_work=False,
        )
        self.pid = os.getpid()
        self._title = f"worker {','.join(queues)}"

    def run(self) -> None:
        retitle(self._title)
        structlog.contextvars.bind_contextvars(worker=self.name)
        gc.freeze()
        self.work()
        for process, _ in self._side_processes:
            process.stop()
        if not self._stop_requested:
            raise SystemExit(1)

    def bootstrap(self, *_: Any, **__: Any) -> None:
        """Without RQ's command channel, whose thread would not survive forks and outages."""
        with suppress(*_OUTAGES):
            self.register_birth()

    def teardown(self) -> None:
        with suppress(*_OUTAGES):
            self._heartbeat.roster.leave(self.name)
            self.register_death()

    def procline(self, message: str) -> None:
        """The title is set once, in `run`."""

    def check_for_suspension(self, burst: bool) -> None:
        """Pausing is the claim script's business."""

    def run_maintenance_tasks(self) -> None:
        with suppress(*_OUTAGES):
            self.clean_registries()

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        if pipeline is not None or self._rq_heartbeat_is_due():
            with suppress(*_OUTAGES):
                super().heartbeat(timeout, pipeline)

    def _rq_heartbeat_is_due(self) -> bool:
        due = time.monotonic() >= self._rq_heartbeat_at
        if due:
            self._rq_heartbeat_at = time.monotonic() + _RQ_HEARTBEAT
        return due

    def dequeue_job_and_maintain_ttl(self, *_: Any, **__: Any) -> Any:
        while not self._stop_requested:
            self._tick()
            self.heartbeat()
            names = self._heartbeat.rq_queues(only_open=True)
            queues = [
                TicketQueue(name, self.connection, job_class=Ticket, serializer=JSONSerializer)
                for name in names
            ]
            try:
                self._idle = True
                if queues and not self._stop_requested:
                    return TicketQueue.dequeue_any(queues, 1, self.connection, Ticket, JSONSerializer)
            except DequeueTimeout:
                continue
            except _OUTAGES:
                pass
            finally:
                self._idle = False
            time.sleep(0.25)
        return None

    def execute_job(self, job: Any, queue: rq.Queue) -> None:
        self._heartbeat.follow_config()
        job.jobs = self._jobs = replace(
            self._jobs, settings=self._heartbeat.settings, sandbox=self._heartbeat.sandbox
        )
        self._job_name = "duty" if "maintenance" in queue.name.split(".")[:2] else "task"
        self._job_end, self._lifeline = os.pipe()
        try:
            with suppress(*_OUTAGES):
                super().execute_job(job, queue)
        finally:
            self._job_name = None
            os.close(self._job_end)
            os.close(self._lifeline)
        with suppress(*_OUTAGES):
            reap_leases(self._heartbeat.settings.state, self._heartbeat.roster)

    # Past `maxmemory`, Redis refuses RQ's records of a job. The queue needs none of them, and must go on.

    def prepare_execution(self, job: Any) -> Any:
        self.executions.clear()
        with suppress(OutOfMemoryError):
            super().prepare_execution(job)
        return self.execution

    def prepare_job_execution(self, *args: Any, **kwargs: Any) -> None:
        with suppress(OutOfMemoryError):
            super().prepare_job_execution(*args, **kwargs)

    def handle_execution_ended(self, *args: Any, **kwargs: Any) -> None:
        with suppress(OutOfMemoryError):
            super().handle_execution_ended(*args, **kwargs)

    def handle_job_success(self, job: Any, *args: Any, **kwargs: Any) -> None:
        try:
            super().handle_job_success(job, *args, **kwargs)
        except OutOfMemoryError:
            self.connection.delete(job.key)

    def handle_work_horse_killed(self, *_: Any) -> None:
        self._heartbeat.roster.request_duty("recover")

    def maintain_heartbeats(self, job: Any, execution: Any) -> None:
        self._tick()
        self._end_job_if_due()
        if self._rq_heartbeat_is_due():
            with suppress(*_OUTAGES):
                super().maintain_heartbeats(job, execution)

    def _tick(self) -> None:
        if self._supervisor and os.getppid() != self._supervisor:
            self._leave(DRAIN)
        # Only between jobs, as a fork would keep a job's lifeline open.
        for process, has_work in self._side_processes if self._job_name is None else ():
            if has_work(self._heartbeat.settings):
                process.has_died()
                process.start_if_due([])
        self._heartbeat.tick(busy=self._job_name is not None, leaving=self._stop_requested)

    def _install_signal_handlers(self) -> None:
        for number in (DRAIN, HAND_BACK, RETIRE):
            signal.signal(number, self._leave)
        # A terminal sends Ctrl-C to the supervisor too, which then says what to do.
        signal.signal(signal.SIGINT, signal.SIG_IGN if self._supervisor else self._leave)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])

    def _leave(self, number: int, _: FrameType | None = None) -> None:
        hurry = number == HAND_BACK or (number == signal.SIGINT and self._stop_requested)
        self._stop_requested = True
        if number != RETIRE:
            self._stop_job_at = min(
                self._stop_job_at, time.monotonic() + (0 if hurry else self._heartbeat.settings.drain_timeout)
            )
        if self._idle:
            raise StopRequested
        self._end_job_if_due()

    def _end_job_if_due(self) -> None:
        if not (self._stop_requested and self.horse_pid):
            return
        overdue = time.monotonic() - self._stop_job_at
        if overdue > HAND_BACK_TIME:
            with suppress(ProcessLookupError):
                os.kill(self.horse_pid, signal.SIGKILL)
        elif overdue >= 0 or self._job_name == "duty":
            os.write(self._lifeline, b".")

    def setup_work_horse_signals(self) -> None:
        # Handlers, not SIG_IGN, which the job's commands would inherit.
        for number in (DRAIN, HAND_BACK, RETIRE, signal.SIGINT):
            signal.signal(number, lambda *_: None)
        retitle(f"job {self._title}")
        os.close(self._lifeline)
        threading.Thread(target=self._follow_worker, daemon=True).start()

    def _follow_worker(self) -> None:
        """In the job's process: a byte from the worker means stop, and end of file means that it is dead."""
        while os.read(self._job_end, 1):
            # A duty is safe to cut short, and nobody should wait for one.
            if self._job_name == "duty":
                os._exit(0)
            self._jobs.stop.set()
        os._exit(1)
