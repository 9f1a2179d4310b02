"""A yard with kill points, and the scenarios that a task goes through in it. Each returns how many rounds it needs."""

import os
import shutil
import sys
from itertools import count
from pathlib import Path

from tests.support.repos import commit, git, write
from tests.support.waiting import until
from tests.support.yard import Yard
from treeyard.pipeline.journal import WORTH_KEEPING

LAUNCHER = [sys.executable, "-P", Path(__file__).with_name("launcher.py")]
NUMBERS = count()
# Stands before git, on the host and in the sandbox, and keeps the launcher's trace.
KILLABLE_GIT = """#!/bin/sh
for word; do case $word in -* | *=* | /*) ;; *) break ;; esac; done
name="git $word #$(($(grep -c "^git $word #" {shared}/trace) + 1))"
echo "$name" >>{shared}/trace
[ "$name" != "$(cat {shared}/armed)" ] || kill -KILL $$
exec {git} "$@"
"""


class KillHarness(Yard):
    """A yard whose workers have a kill point."""

    def __init__(self, folder, *, bare=True, killable_git=False, **repo):
        repo["sweep_gates"] = {"late": "! grep -rqs LATE work"}
        repo["hooks"] = {"acquire": "test ! -e shared/busy"}
        gates = {"early": "! grep -rqs EARLY work"}
        super().__init__(folder, gates=gates, repo=repo, bare=bare, workers=1)
        self.env["KILL_POINTS"] = str(self.shared)
        if killable_git:
            write(folder, {"bin/git": KILLABLE_GIT.format(shared=self.shared, git=shutil.which("git"))})
            self.env["PATH"] = f"{folder}/bin:{os.environ['PATH']}"
        self.arm("")
        self.start("up", argv=LAUNCHER)

    def arm(self, point):
        (self.shared / "armed").write_text(point)
        (self.shared / "trace").write_text("")

    @property
    def trace(self):
        return (self.shared / "trace").read_text().splitlines()

    def idle(self):
        # A sweep that has taken its ticket and has no lease yet shows only in the work that is left for it.
        if self.client.store.redis.exists("treeyard:spent-refs:app"):
            return False
        status = self.client.status()
        return not (status.slots.in_use or status.tickets["sweep"] or any((self.home / "leases").iterdir()))

    def take_through(self, scenario, point):
        """Run a new task, with a kill at `point`. Returns the points that it passed."""
        name = f"task{next(NUMBERS)}"
        self.arm(point)
        rounds = scenario(self, name)
        task = self.wait(name)
        until(self.idle, what="the last job to end")

        assert not point or point in self.trace, "the point was never reached"
        assert (self.shared / name).read_text().split() == list(map(str, range(1, rounds + 1)))
        ref = task.branch if task.state == "published" else "main"
        assert task.state == ("published" if self.config["repos"]["app"].get("land") else "landed"), task
        assert git(self.target, "log", "--format=%H", ref, "--", f"work/{name}").split() == [task.commit]
        assert self.show(f"work/{name}", ref) == f"round {rounds}"
        assert [step.state for step in self.client.history(name)].count(task.state) == 1
        assert git(self.target, "for-each-ref", "refs/treeyard/") == ""
        assert git(self.checkout, "status", "--porcelain") == ""
        return self.trace

    def ask(self, name, first="", always=":", **terms):
        """The agent counts its rounds where no kill can undo that, and spoils its first with `first`."""
        script = f"""
            mkdir -p work && echo "round $TREEYARD_ROUND" > work/{name}
            [ "$TREEYARD_ROUND" != 1 ] || printf '{first}' >> work/{name}
            {always}
            echo "$TREEYARD_ROUND" >> {self.shared}/{name}
        """
        self.add(name, script, **terms)


def goes_straight_through(yard, name):
    yard.ask(name)
    return 1


def fails_its_own_gate(yard, name):
    yard.ask(name, "EARLY")
    return 2


def is_sent_back_by_the_sweep(yard, name):
    yard.ask(name, "LATE")
    return 2


def takes_long_enough_to_be_flushed(yard, name):
    yard.ask(name, always=f"sleep {WORTH_KEEPING + 1}")
    return 1


def has_to_wait(yard, name):
    (yard.shared / "busy").touch()
    yard.ask(name)
    yard.wait_for_reason(name, "acquire_failed")
    (yard.shared / "busy").unlink()
    return 1


def conflicts_while_in_review(yard, name):
    yard.ask(name, always=f"echo mine > {name}.txt", approve=True)
    assert yard.wait(name, "review").state == "review"
    git(yard.checkout, "pull", "-q", "origin", "main")
    commit(yard.checkout, {f"{name}.txt": "theirs\n"})
    git(yard.checkout, "push", "-q", "origin", "main")
    for _ in range(2):
        assert yard.wait(name, "review").state == "review"
        yard.client.approve(name)
    return 2
