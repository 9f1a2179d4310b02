"""A real repo, queue and sweep, with the test in the place of the agents and their workers."""

import json
import shlex

from tests.support.repos import commit, git, make_repo
from tests.support.simulated_fleet import SimulatedFleet
from treeyard.base.lease_guard import LeaseGuard
from treeyard.sandbox import open_sandbox
from treeyard.settings import Settings
from treeyard.sweep import run_sweep
from treeyard.workspace import RepoContext
from treeyard_queue.claims import Candidate
from treeyard_queue.scripts import request
from treeyard_queue.sweeps import SweepClaim

# Red with a file named bad*, or with both halves of a pair.
CHECK = """
for file in bad*; do [ ! -e "$file" ] || { echo "$file is bad"; exit 1; }; done
for file in *.left; do [ ! -e "${file%left}right" ] || { echo "$file clashes"; exit 1; }; done
"""


class SweepHarness:
    """`bare=False` makes the target a checkout with `main` checked out."""

    def __init__(self, folder, client, files=None, *, bare=True, **repo):
        self.folder, self.client = folder, client
        self.author = make_repo(folder / "author", files)
        self.origin = folder / "origin"
        git(folder, "clone", "-q", *(["--bare"] if bare else []), self.author, self.origin)
        self.gate_log = folder / "gate.log"
        self.gate_log.touch()
        self.fleet = SimulatedFleet(client, cap=100)
        self.configure(**repo)

    def configure(self, home="home", sandbox="none", **repo):
        """The gate logs each commit that it judges, and first runs what `during_next_gate` left."""
        log, once = shlex.quote(str(self.gate_log)), shlex.quote(str(self.folder / "once"))
        gate = f"""
        if mv {once} {once}.$$ 2>/dev/null; then sh -e {once}.$$; fi
        if ({CHECK}); then verdict=green; else verdict=red; fi
        echo "$(git rev-parse HEAD) $verdict" >> {log}
        [ $verdict = green ]
        """
        app = {"url": str(self.origin), "branch": "main", "gates": {"test": gate}} | repo
        config = {"home": self.folder / home, "sandbox": {"kind": sandbox}, "repos": {"app": app}}
        context = {"file": self.folder / "treeyard.toml", "folder": self.folder}
        settings = Settings.model_validate(config, context=context)
        self.context = RepoContext(settings, "app", open_sandbox(settings))

    def during_next_gate(self, script):
        (self.folder / "once").write_text(script)

    def hook(self, name, script):
        hooks = self.origin / git(self.origin, "rev-parse", "--git-path", "hooks")
        hooks.mkdir(exist_ok=True)
        (hooks / name).write_text(f"#!/bin/sh\n{script}\n")
        (hooks / name).chmod(0o755)
        return hooks / name

    @property
    def tip(self):
        return git(self.origin, "rev-parse", "main")

    @property
    def gate_runs(self):
        return [tuple(line.split()) for line in self.gate_log.read_text().splitlines()]

    def files(self, ref="main"):
        return set(git(self.origin, "ls-tree", "-r", "--name-only", ref).splitlines())

    def landed(self):
        """The tasks on the first-parent line, oldest first."""
        shape = "--format=%(trailers:key=Treeyard-Task,valueonly)"
        return git(self.origin, "log", "--reverse", "--first-parent", shape, "main").split()

    def start_from(self, base=None):
        git(self.author, "fetch", "-q", self.origin, "main")
        git(self.author, "checkout", "-q", "--detach", base or "FETCH_HEAD")
        return git(self.author, "rev-parse", "HEAD")

    def push_outside(self, files, message="outside"):
        self.start_from()
        made = commit(self.author, files, message)
        git(self.author, "push", "-q", self.origin, "HEAD:refs/heads/main")
        return made

    def ready(self, task_id, files=None, *, base=None, passed=("test",), **terms):
        self.fleet.add(task_id, **terms)
        return self.hand_over(self.fleet.claim(), files or {task_id: "new\n"}, base=base, passed=passed)

    def hand_over(self, claim, files, *, base=None, passed=("test",)):
        base = self.start_from(base)
        candidate = commit(self.author, files, f"work of {claim.task.id}")
        git(self.author, "push", "-q", self.origin, f"+HEAD:refs/treeyard/{claim.task.id}")
        claim.hand_over(Candidate(candidate, base, candidate, passed, 0, None))
        return candidate

    def claim_sweep(self):
        """Without waiting for its rest to end."""
        self.client.store.command("HDEL", self._sweep_key, "rests_until")
        return self.fleet.sweeper()

    def expire_sweep(self):
        self.client.store.command("HSET", self._sweep_key, "deadline", 0)
        self.client.store.command("HSET", "treeyard:control", "reconciled", 2**40)
        self.client.store.send(request("reconcile", force=True))

    def age_pushes(self, seconds):
        store = self.client.store
        for push_id, text in store.redis.hgetall("treeyard:pushes:app").items():
            push = json.loads(text)
            store.command(
                "HSET", "treeyard:pushes:app", push_id, json.dumps(push | {"at": push["at"] - seconds})
            )

    def sweep(self, times=1, guard=None):
        for _ in range(times):
            if claim := self.claim_sweep():
                run_sweep(self.context, claim, guard or LeaseGuard())
            self.fleet.pulse()

    def drain(self):
        for _ in range(200):
            if not self.client.status().count("merging"):
                return
            self.sweep()
        raise AssertionError(f"the sweep is stuck: {self.client.status().sweeps}")

    def sweep_until_killed(self, *, before):
        """Run a sweep that dies at a call of its claim, then let its lease run out."""

        class Killed(BaseException):
            pass

        class Doomed(SweepClaim):
            def record_push(self, push):
                recorded = super().record_push(push)
                if before == "push":
                    raise Killed
                return recorded

            def settle(self, *_, **__):
                raise Killed

        claim = self.claim_sweep()
        try:
            run_sweep(self.context, Doomed(claim.store, claim.repo, claim.token), LeaseGuard())
        except Killed:
            self.expire_sweep()
        else:
            raise AssertionError("the sweep never got that far")

    def state(self, task_id):
        # After some seconds without a pulse, the reason of every task that waits would be `no_workers`.
        self.fleet.pulse()
        task = self.client.get(task_id)
        return task.state, task.reason and task.reason.code

    @property
    def block(self):
        self.fleet.pulse()
        return self.client.status().sweeps["app"].blocked

    _sweep_key = "treeyard:sweep:app"
