"""Doing one fault to the world, and undoing it when its time is up."""

import errno
import os
import random
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from tempfile import TemporaryFile
from typing import TypeVar

import psutil

from scripts.chaos.plan import Fault
from scripts.chaos.world import NETWORKS, Host, Hub, World, family, title

Victim = TypeVar("Victim")
_SEARCH_SECONDS = 20
_TASK_JOB, _SWEEP_JOB = "treeyard job worker tasks", "treeyard job worker sweep"


class NoVictim(Exception):
    """Nothing of the kind ran for as long as we looked. The fault does not count."""


class Saboteur:
    def __init__(self, world: World, fault: Fault) -> None:
        self._world, self._fault, self._chance = world, fault, random.Random(fault.seed)

    def strike(self) -> AbstractContextManager[str]:
        """Entering does the fault and names the victim. Leaving undoes it."""
        match self._fault.kind.removesuffix("-past-lease"):
            case "kill-worker":
                return _killed(*self._pick(lambda host: _parents(host.titled(_TASK_JOB))))
            case "kill-job":
                return _killed(*self._pick(lambda host: host.titled(_TASK_JOB)))
            case "kill-command":
                return _killed(*self._pick(_commands))
            case "kill-sweeper":
                return _killed(*self._pick(lambda host: _with_parents(host.titled(_SWEEP_JOB))))
            case "kill-supervisor":
                return _killed(*self._pick(Host.supervisors))
            case "kill-host":
                return _powered_off(self._busy_host())
            case "kill-redis":
                return _redis_killed(self._world.hub)
            case "freeze-worker":
                host, job = self._pick(self._jobs)
                return _frozen(host.name, _with_parents([job]))
            case "freeze-sweeper":
                host, job = self._pick(lambda host: host.titled(_SWEEP_JOB))
                return _frozen(host.name, _with_parents([job]))
            case "freeze-host":
                host = self._busy_host()
                return _frozen(host.name, host.processes())
            case "freeze-redis":
                return _redis_frozen(self._world.hub)
            case "partition":
                return _cut_off(self._busy_host(), *NETWORKS)
            case "partition-redis":
                return _cut_off(self._busy_host(), "redis")
            case "partition-remote":
                return _cut_off(self._busy_host(), "remote")
            case "fill-disk":
                return _filled(self._busy_host())
        raise ValueError(self._fault.kind)

    def _pick(self, among: Callable[[Host], Sequence[Victim]]) -> tuple[Host, Victim]:
        give_up = time.monotonic() + _SEARCH_SECONDS
        while time.monotonic() < give_up:
            if found := [(host, victim) for host in self._world.hosts for victim in among(host)]:
                return self._chance.choice(found)
            time.sleep(0.1)
        raise NoVictim

    def _busy_host(self) -> Host:
        return self._pick(self._jobs)[0]

    def _jobs(self, host: Host) -> list[psutil.Process]:
        """A fault that outlasts the lease goes for a slow agent, since only that would still be running."""
        jobs = host.titled(_TASK_JOB)
        if self._fault.kind.endswith("past-lease") and any(map(_slow_jobs, self._world.hosts)):
            return _slow_jobs(host)
        return jobs


def _slow_jobs(host: Host) -> list[psutil.Process]:
    def runs_slow_agent(job: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return any(title(one) == "sh agent.sh slow" and one.status() != "stopped" for one in family(job))
        return False

    return list(filter(runs_slow_agent, host.titled(_TASK_JOB)))


def _commands(host: Host) -> list[psutil.Process]:
    """Keepers, watchdogs, sandboxes, agents, gates, hooks and git."""
    return [one for job in host.titled(_TASK_JOB, _SWEEP_JOB) for one in family(job)]


def _parents(processes: Sequence[psutil.Process]) -> list[psutil.Process]:
    with suppress(psutil.Error):
        parents = filter(None, (process.parent() for process in processes))
        return [parent for parent in parents if title(parent).startswith("treeyard worker")]
    return []


def _with_parents(processes: Sequence[psutil.Process]) -> list[psutil.Process]:
    return [*_parents(processes), *processes]


def _send(number: int, processes: Sequence[psutil.Process]) -> int:
    reached = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
            reached += 1
    return reached


@contextmanager
def _killed(host: Host, process: psutil.Process) -> Iterator[str]:
    name = title(process)
    if not name or not _send(signal.SIGKILL, [process]):
        raise NoVictim
    yield f"{host.name}: {' '.join(name.split())[:80]}"


@contextmanager
def _frozen(where: str, processes: Sequence[psutil.Process]) -> Iterator[str]:
    if not (reached := _send(signal.SIGSTOP, processes)):
        raise NoVictim
    yield f"{where}: {reached} processes"
    _send(signal.SIGCONT, processes)


@contextmanager
def _powered_off(host: Host) -> Iterator[str]:
    with host.powering:
        host.cut_power()
        yield host.name
        host.boot()


@contextmanager
def _redis_killed(hub: Hub) -> Iterator[str]:
    with hub.changing_redis:
        hub.stop_redis()
        yield "redis"
        hub.start_redis()


@contextmanager
def _redis_frozen(hub: Hub) -> Iterator[str]:
    with hub.changing_redis, _frozen("redis", [psutil.Process(hub.redis.pid)]) as victim:
        yield victim


@contextmanager
def _cut_off(host: Host, *services: str) -> Iterator[str]:
    with host.cut_off_from(*services):
        yield host.name


@contextmanager
def _filled(host: Host) -> Iterator[str]:
    with TemporaryFile(dir=host.disk, buffering=0) as ballast:
        try:
            while True:
                os.write(ballast.fileno(), bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        yield host.name
