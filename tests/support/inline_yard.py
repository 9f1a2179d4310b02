"""A `Yard` whose jobs run in the test's own process, one at a time."""

import io
import os
import subprocess
from contextlib import redirect_stderr, redirect_stdout
from functools import cached_property
from unittest import mock

from tests.support.yard import Yard
from treeyard.base.lease_guard import LeaseGuard
from treeyard.cli.app import exit_status
from treeyard.fleet.announce import announce
from treeyard.pipeline import run_task
from treeyard.sandbox import open_sandbox
from treeyard.settings.live import LiveConfig
from treeyard.sweep import run_sweep
from treeyard.workspace import RepoContext
from treeyard_queue.claims import Claim
from treeyard_queue.roster import Pulse, Roster
from treeyard_queue.sweeps import SweepClaim
from treeyard_queue.task import ENDED

_MOST_STEPS = 50


class InlineYard(Yard):
    """The real pipeline, sweep, Redis, git and sandbox, with no supervisor, worker or private Redis.

        yard = make_inline_yard({"a.txt": "old"}, gates={"new": "grep new a.txt"})
        assert yard.run("edit", "echo new > a.txt").state == "landed"
        assert yard.show("a.txt") == "new"

    Nothing happens in the background. `run`, `wait` and `wait_for_reason` run jobs until the task gets
    there, skip the delays on the way, and fail if it never does. `run_task` and `run_sweep` run one job,
    so a test can act between two. An exception in a job reaches the test. No maintenance duty runs.

    Leases, signals, tickets and jobs that overlap need real workers: use `Yard` for those.
    """

    def __init__(self, folder, redis_url, files=None, **config):
        super().__init__(folder, files, redis_url=redis_url, **config)

    def save(self):
        """Write `config` again. It holds from the next job on."""
        super().save()
        self._announced = False
        vars(self).pop("settings", None)
        vars(self).pop("_sandbox", None)

    @cached_property
    def settings(self):
        with self._environment():
            return super().settings

    def cli(self, *args, status=0, stdin=None, env=None):
        """Run a command in this process, and check its exit status unless that is None."""
        self._pulse()
        argv, out, err = [*map(str, args)], io.StringIO(), io.StringIO()
        typed = io.TextIOWrapper(io.BytesIO((stdin or "").encode()))
        with (
            self._environment(env),
            mock.patch("sys.stdin", typed),
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            done = subprocess.CompletedProcess(argv, exit_status(argv), out.getvalue(), err.getvalue())
        assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def add(self, task_id, script, **terms):
        self._pulse()
        return super().add(task_id, script, **terms)

    def run_task(self):
        """Take the next ready task as far as the sweep, or until it fails or must wait. False if there is none."""
        self._pulse()
        offered = {"repos": list(self.settings.repos), "agents": list(self.settings.agents)}
        claim = Claim.take(self.client.store, **self._holder(), **offered)
        if claim:
            self._run_job(run_task, claim.task.repo, claim)
        return bool(claim)

    def run_sweep(self, repo="app"):
        """One turn of the repo's sweep. False if it has nothing to do, or is resting."""
        self._pulse()
        claim = SweepClaim.take(self.client.store, repo, **self._holder())
        if claim:
            self._run_job(run_sweep, repo, claim)
        return bool(claim)

    def skip_delays(self):
        """End every task's backoff and every sweep's rest. A hold on an agent stays."""
        redis = self.client.store.redis
        for task_id in redis.zrange("treeyard:delayed", 0, -1):
            redis.zadd("treeyard:delayed", {task_id: 0})
        for repo in self.settings.repos:
            redis.hdel(f"treeyard:sweep:{repo}", "rests_until")
        self._roster.reconcile(force=True)

    def work_until(self, condition, what=None):
        """Run jobs until `condition()` is truthy, and return it. Ready tasks go before the sweep."""
        for _ in range(_MOST_STEPS):
            if value := condition():
                return value
            if not (self.run_task() or any(map(self.run_sweep, self.settings.repos))):
                self.skip_delays()
        tasks = [(task.id, task.state, task.reason) for task in self.client.list()]
        raise AssertionError(f"gave up waiting for {what or condition}: {tasks}")

    def wait(self, task_id, *also):
        """Until the task has ended, or is in one of the states `also`."""

        def arrived():
            task = self.client.get(task_id)
            return task.state in (*ENDED, *also) and task

        return self.work_until(arrived, f"{task_id} to end")

    def _until(self, condition, what):
        return self.work_until(condition, what)

    def _run_job(self, job, repo, claim):
        with self._environment():
            job(RepoContext(self.settings, repo, self._sandbox), claim, LeaseGuard())
        # A job may last longer than the queue believes in a silent worker.
        self._pulse()

    @cached_property
    def _sandbox(self):
        return open_sandbox(self.settings)

    def _environment(self, more=None):
        return mock.patch.dict(os.environ, self.env | (more or {}), clear=True)

    def _holder(self):
        return {"holder": os.urandom(8).hex(), "host": self._roster.host}

    @property
    def _roster(self):
        return Roster(self.client.store, self.settings.state.host)

    def _pulse(self):
        """Without a live worker, the queue would give `no_worker` as every task's reason."""
        if not self._announced:
            with self._environment():
                announce(LiveConfig(self.settings), self._roster, starting=True)
            self._announced = True
        self._roster.pulse(f"{self._roster.host}-inline", Pulse(os.getpid(), ["tasks", "sweep"]))
