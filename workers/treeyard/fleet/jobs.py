"""The jobs that RQ runs, and the tickets that name them."""

import os
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
import rq
import structlog
from redis import Redis

from treeyard.base.faults import Stopped
from treeyard.fleet.announce import served_repos
from treeyard.fleet.lease import Lease
from treeyard.maintenance import run_duty
from treeyard.pipeline import run_task
from treeyard.sandbox import Sandbox
from treeyard.settings import Settings
from treeyard.sweep import run_sweep
from treeyard.takeover.latest_work import export_work
from treeyard.workspace import RepoContext
from treeyard_queue.claims import Claim
from treeyard_queue.errors import LeaseLost
from treeyard_queue.store import Store
from treeyard_queue.sweeps import SweepClaim

NAMES = ("task", "sweep", "duty", "export")


@dataclass(frozen=True)
class Jobs:
    """Each runs in a process of its own, forked by an RQ worker."""

    settings: Settings
    store: Store
    sandbox: Sandbox
    stop: threading.Event = field(default_factory=threading.Event)

    def task(self) -> None:
        home, repos, agents = self.settings.state, served_repos(self.settings), list(self.settings.agents)
        with Lease(home, self.stop) as lease:
            claim = Claim.take(self._patient, holder=lease.holder, host=home.host, repos=repos, agents=agents)
            if claim and claim.task.repo:
                lease.keep(claim.renew, self.store.url)
                structlog.contextvars.bind_contextvars(task=claim.task.id, attempt=claim.task.attempt)
                run_task(RepoContext(self.settings, claim.task.repo, self.sandbox), claim, lease.guard)

    def sweep(self, repo: str) -> None:
        home = self.settings.state
        with Lease(home, self.stop) as lease, suppress(LeaseLost, Stopped):
            known = repo in served_repos(self.settings)
            if known and (claim := SweepClaim.take(self._patient, repo, holder=lease.holder, host=home.host)):
                lease.keep(claim.renew, self.store.url)
                structlog.contextvars.bind_contextvars(repo=repo)
                run_sweep(RepoContext(self.settings, repo, self.sandbox), claim, lease.guard)

    def duty(self, name: str) -> None:
        _lower_priority()
        structlog.contextvars.bind_contextvars(duty=name)
        result = "failed"
        try:
            for note in run_duty(name, self.settings, self.store, self.sandbox).notes:
                if note.fault:
                    structlog.get_logger().warning(note.message, code=note.code)
            result = "done"
        finally:
            self.store.count("maintenance_runs", duty=name, result=result)

    def export(self, task_id: str, name: str) -> None:
        export_work(self.settings, self.store, self.sandbox, task_id, name)

    @property
    def _patient(self) -> Store:
        return self.store.patient(self.stop)


def _lower_priority() -> None:
    """Take the lowest CPU and I/O priority."""
    os.nice(19)
    if not psutil.LINUX:
        return
    psutil.Process().ionice(psutil.IOPRIO_CLASS_IDLE)
    # Where the kernel schedules by session, niceness counts only within one, so the job's own must be
    # made nice. A group's leader, which RQ has made it, cannot start a session.
    with suppress(OSError):
        os.setpgid(0, os.getpgid(os.getppid()))
        os.setsid()
    if os.getsid(0) == os.getpid():
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text("19")


_FIELDS = (b"data", b"origin", b"description", b"status", b"timeout", b"result_ttl", b"failure_ttl")


class Ticket(rq.job.Job):
    """A stock job may name any function, callback or webhook. A ticket names one of `Jobs`, and no more."""

    jobs: Jobs

    def restore(self, raw_data: dict[bytes, bytes]) -> Any:
        return super().restore({field: value for field, value in raw_data.items() if field in _FIELDS})

    @property
    def func(self) -> Any:
        if self.func_name not in NAMES:
            raise ValueError(f"{self.func_name!r} is not one of Treeyard's jobs")
        return getattr(self.jobs, self.func_name)


class TicketQueue(rq.Queue):
    @classmethod
    def lmove(cls, connection: Redis, queue_key: str, timeout: int | None) -> Any:
        """A plain pop: a lost ticket is replaced, so RQ's list of jobs in transit would only collect litter."""
        return cls.lpop([queue_key], timeout, connection=connection)
