"""Starting, scaling and stopping this host's supervisor from another process."""

import json
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import psutil

from treeyard.base import process
from treeyard.base.locks import hold
from treeyard.fleet.redis.server import stop_if_unused
from treeyard.fleet.supervisor_files import Desired, SupervisorFiles, SupervisorState
from treeyard.settings import Settings
from treeyard.settings.homes import use
from treeyard_queue import requests
from treeyard_queue.errors import InvalidInput, TreeyardError
from treeyard_queue.store import Store

MAX_WORKERS = 1000
_ORPHAN_GRACE = 20


def running(settings: Settings) -> SupervisorState | None:
    return SupervisorFiles(settings.state).running()


def start(settings: Settings, workers: int | None = None) -> SupervisorState:
    """Have a supervisor run in the background until `down`. One that `run` started is kept on."""
    files = SupervisorFiles(settings.state)
    with files.changing():
        if found := _staying(files):
            return replace(
                _instruct(files, Desired(found.workers if workers is None else workers)), already=True
            )
        return _spawn(settings, [] if workers is None else ["--workers", str(workers)])


def scale(settings: Settings, workers: int) -> SupervisorState:
    """Surplus workers finish their tasks first."""
    if not 0 <= workers <= MAX_WORKERS:
        raise InvalidInput("invalid_request", f"The number of workers must be from 0 to {MAX_WORKERS}.")
    files = SupervisorFiles(settings.state)
    with files.changing():
        return _instruct(files, Desired(workers, (files.running() or _not_up()).transient))


def down(settings: Settings, *, drain: bool = True) -> bool:
    """Stop all that `up` started, and wait for it. Returns whether there was anything."""
    files = SupervisorFiles(settings.state)
    with suppress(OSError):
        files.downed.touch()
    how = signal.SIGTERM if drain else signal.SIGQUIT
    stopped = _stop(files, how)
    # A supervisor that was killed leaves its children to drain, and nobody to stop the private Redis after them.
    orphans = files.listed_processes()
    _end_orphans(files, orphans, how, settings.drain_timeout * drain + _ORPHAN_GRACE)
    stop_if_unused(settings.state.redis)
    return stopped or bool(orphans)


def _end_orphans(files: SupervisorFiles, orphans: list[int], how: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for pid in orphans:
        _signal(pid, how)
    while left := files.listed_processes():
        for pid in left if time.monotonic() > deadline else ():
            _signal(pid, signal.SIGKILL)
        if time.monotonic() > deadline + _ORPHAN_GRACE:
            return
        time.sleep(0.02)
    # A process that is exiting lets go of its locks one after another.
    time.sleep(0.1 * bool(orphans))


def _signal(pid: int, number: int) -> None:
    """It reaches a process that has been suspended too."""
    with suppress(ProcessLookupError):
        os.kill(pid, number)
        os.kill(pid, signal.SIGCONT)


class AutoStart:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store
        self._files = SupervisorFiles(settings.state)
        self._since = time.time()

    def keep_up(self) -> None:
        """Start a supervisor, unless this host has workers or someone has run `down` since we came."""
        found = self._files.running()
        if (found and not found.leaving) or self._was_downed() or (not found and self._has_bare_workers()):
            return
        with self._files.changing():
            if not _staying(self._files) and not self._was_downed():
                _spawn(self._settings, ["--transient"])

    def _was_downed(self) -> bool:
        return self._files.downed.exists() and self._files.downed.stat().st_mtime > self._since

    def _has_bare_workers(self) -> bool:
        workers = self._store.send(requests.status()).workers
        here = [w for w in workers if w.host == self._settings.state.host and psutil.pid_exists(w.pid)]
        return {"tasks", "sweep"} <= {queue for worker in here for queue in worker.queues}


@contextmanager
def auto_started(settings: Settings, store: Store) -> Iterator[AutoStart]:
    """For `run`: start what is not running. The last to leave stops it, and what still runs is handed back."""
    files = SupervisorFiles(settings.state)
    try:
        with hold(files.runs, shared=True), use(settings.state):
            starter = AutoStart(settings, store)
            starter.keep_up()
            yield starter
    finally:
        with files.changing():
            found = files.running()
            if found and found.transient and not files.has_runs():
                _stop(files, signal.SIGQUIT)


def _not_up() -> SupervisorState:
    raise TreeyardError("not_up", "No supervisor runs on this host. Start one with `treeyard up`.")


def _staying(files: SupervisorFiles) -> SupervisorState | None:
    """The supervisor, after waiting for one that is on its way out."""
    while (found := files.running()) and found.leaving:
        time.sleep(0.05)
    return found


def _instruct(files: SupervisorFiles, desired: Desired) -> SupervisorState:
    files.request(desired)
    while True:
        found = files.running() or _not_up()
        if Desired(found.workers, found.transient) == desired:
            return found
        time.sleep(0.02)


def _stop(files: SupervisorFiles, how: int) -> bool:
    found = files.running()
    if not found:
        return False
    _signal(found.pid, how)
    while (still := files.running()) and still.pid == found.pid:
        time.sleep(0.01)
    return True


def _spawn(settings: Settings, options: list[str]) -> SupervisorState:
    files = SupervisorFiles(settings.state)
    config = ["--config", str(settings.file)] if settings.file else []
    outcome = files.home.run / "start.json"
    with files.log.open("ab") as log, outcome.open("wb") as said:
        # -P: a folder named `queue` or `treeyard` where the user stands must not be imported.
        argv = [sys.executable, "-P", "-m", "treeyard", "up", "--json", *config, *options]
        child = process.spawn(argv, stdout=said, stderr=log)
    while child.poll() is None:
        if found := files.running():
            return found
        time.sleep(0.01)
    try:
        error = json.loads(outcome.read_text())["error"]
    except (ValueError, KeyError):
        error = {"code": "start_failed", "message": f"The supervisor did not start. See {files.log}."}
    failure = TreeyardError(error["code"], error["message"])
    failure.exit_status = max(child.returncode, 1)
    raise failure
