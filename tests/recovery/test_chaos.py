"""The chaos run can fail: each of the checker's findings is provoked in an otherwise sound run."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from scripts.chaos import checker, plan
from scripts.chaos.user import User
from tests.support.repos import commit, git, make_repo
from tests.support.simulated_fleet import SimulatedFleet
from treeyard_queue import Contract


class Run:
    """The evidence that a run leaves, made by hand."""

    def __init__(self, folder):
        self.folder, self.remote = folder, folder / "hub" / "app.git"
        self.work = make_repo(folder / "work", {"ledger": "t1\n"})
        git(folder, "init", "-q", "--bare", self.remote)
        git(self.remote, "config", "core.logAllRefUpdates", "true")
        git(self.work, "push", "-q", self.remote, "main")
        self.lines = ["hook acquired w1", "hook released w1"]
        self.facts = {"caps": {"fleet": 2, "slow": 1}, "least_faults": 1, "faults": [{"kind": "kill-job"}]}
        self.facts |= {"accepted": {}, "tasks": {}, "decided": {}, "processes": [], "slots": 0}
        self.facts |= {"pushed": [], "added_gates": {}, "looks": []}
        self.land("t1", in_ledger=True)
        self.ticks("t1", "slow", 10, 10.2, 10.4)
        self.ticks("t2", "brisk", 10.1, 10.3)

    def accept(self, name, state, commit=None, code=None, **terms):
        self.facts["accepted"][name] = {"after": [], "in_ledger": False, "runs_away": False, **terms}
        self.facts["tasks"][name] = {"state": state, "commit": commit, "code": code, "why": None}

    def land(self, name, *, gates=checker.GATES, gated_at=0, branch="main", finished=True, **terms):
        run = f"run{len(self.lines)}"
        tip = commit(self.work, {f"done/{name}": f"good {run}\n"})
        self.lines += [f"finished {run} {name} 1"] * finished
        self.lines += [f"passed {gated_at} {gate} {tip} {branch}" for gate in gates]
        git(self.work, "push", "-qf", self.remote, "main")
        if name not in self.facts["tasks"]:
            self.accept(name, "landed", tip, **terms)

    def ticks(self, name, agent, *times):
        self.lines += [f"tick {at} run{len(self.lines)} {name} {agent}" for at in times]

    def wait(self, code, blockers=(), tips="aa"):
        waiting = {"t9": ["merging", "noon", code]}
        self.facts["looks"] = [
            {"at": 100 * n, "tip": tip, "blockers": blockers, "waiting": waiting}
            for n, tip in enumerate(tips)
        ]

    def push(self, *, by_person):
        tip = commit(self.work, {"notes": "x"})
        git(self.work, "push", "-q", self.remote, "main")
        self.facts["pushed"] += [tip] * by_person

    def findings(self):
        (self.folder / "records/host").mkdir(parents=True)
        (self.folder / "records/host/record").write_text("\n".join(self.lines))
        (self.folder / "run.json").write_text(json.dumps(self.facts))
        return [name for name, cases in checker.findings(checker.read(self.folder)).items() if cases]


def rewind(run):
    run.land("t2")
    git(run.work, "reset", "-q", "--hard", "HEAD~")
    run.land("t3")
    run.accept("t2", "cancelled")
    run.facts["decided"]["t2"] = "cancel"


def settle(run):
    run.accept("t2", "done")
    run.facts["decided"]["t2"] = "done"


def tell(run, heard_by):
    run.facts["decided"]["t1"] = "tell"
    run.lines.append(f"heard {heard_by} t1")


def land_out_of_order(run):
    run.land("t2", after=["t3"])
    run.land("t3")


CASES = {
    "nothing amiss": (None, lambda run: run.land("t2", after=["t1"])),
    "a suspended agent": (None, lambda run: run.ticks("t1", "slow", 9, 12)),
    "a failed task": ("lost", lambda run: run.accept("t2", "failed")),
    "a landing that git lacks": ("lost", lambda run: run.accept("t2", "landed", "0" * 40)),
    "a change that was merged away": ("lost", lambda run: run.land("t2", in_ledger=True)),
    "a rewound target": ("lost", rewind),
    "a second landing": ("landed twice", lambda run: run.land("t1")),
    "a cancelled task": ("landed wrongly", lambda run: run.facts["decided"].update(t1="cancel")),
    "a task that was settled": (None, settle),
    "a task that nobody settled": ("lost", lambda run: run.accept("t2", "done")),
    "a settled task that landed": ("landed wrongly", lambda run: run.facts["decided"].update(t1="done")),
    "words that the landed round had": (None, lambda run: tell(run, "run2")),
    "words that only another round had": ("landed wrongly", lambda run: tell(run, "run9")),
    "an unfinished round": ("landed wrongly", lambda run: run.land("t2", finished=False)),
    "a landing that the queue lacks": ("landed wrongly", lambda run: run.accept("t1", "failed")),
    "a task before its dependency": ("landed wrongly", land_out_of_order),
    "a gate left out": ("ungated tips", lambda run: run.land("t2", gates=checker.GATES[:1])),
    "gates after the push": ("ungated tips", lambda run: run.land("t2", gated_at=int(time.time()) + 3600)),
    "gates in the agent's workspace": ("ungated tips", lambda run: run.land("t2", branch="treeyard/t2")),
    "a gate that was added since": ("ungated tips", lambda run: run.facts["added_gates"].update(more=-1)),
    "a gate that was added later": (None, lambda run: run.facts["added_gates"].update(more=1)),
    "a person's push": (None, lambda run: run.push(by_person=True)),
    "a push that nobody made": ("ungated tips", lambda run: run.push(by_person=False)),
    "a runaway that was stopped": (
        None,
        lambda run: run.accept("t2", "failed", None, "disk_limit", runs_away=True),
    ),
    "a task that was blamed for the disk": (
        "lost",
        lambda run: run.accept("t2", "failed", None, "disk_limit"),
    ),
    "a rewritten hook": ("ran unasked", lambda run: run.lines.append("unasked acquire")),
    "a wait with no reason": ("waited silently", lambda run: run.wait(None)),
    "a reason that status lacks": ("waited silently", lambda run: run.wait("target_red")),
    "a wait that status explains": (None, lambda run: run.wait("target_red", ["target_red"])),
    "a line that moves": (None, lambda run: run.wait(None, tips="ab")),
    "a task under way": ("stuck", lambda run: run.accept("t2", "merging")),
    "a process": ("leaked", lambda run: run.facts["processes"].append("sleep")),
    "a slot": ("leaked", lambda run: run.facts.update(slots=1)),
    "an owed release": ("leaked", lambda run: run.lines.append("hook acquired w1")),
    "too many in the fleet": ("over the cap", lambda run: run.ticks("t3", "brisk", 10.2, 10.4)),
    "too many of one agent": ("over the cap", lambda run: run.ticks("t3", "slow", 10.3, 10.5)),
    "a stale agent": ("ran in two places", lambda run: run.ticks("t1", "gate", 10.3, 10.5)),
    "no fault": ("missing faults", lambda run: run.facts["faults"].clear()),
}


@pytest.mark.parametrize("case", CASES)
def test_the_checker_names_what_is_wrong_and_nothing_else(tmp_path, case):
    finding, spoil = CASES[case]
    spoil(run := Run(tmp_path))
    assert run.findings() == ([finding] if finding else [])


def test_a_seed_stands_for_one_plan():
    for planned in (plan.faults, plan.orders):
        assert planned(plan.FULL, 1) == planned(plan.FULL, 1) != planned(plan.FULL, 2)


def test_the_user_makes_each_decision_once_a_task_has_started_and_again_after_a_restore(client):
    fleet, verbs = SimulatedFleet(client), ("cancel", "tell", "done")
    user = User(
        client, [plan.Order(0, Contract(id=verb, prompt="x"), plan.Decision(verb, 0)) for verb in verbs]
    )
    user.act(0)
    assert user.decided == {}
    assert all(fleet.claim() for _ in verbs)
    user.act(0)
    with user.starting_over():
        client.store.redis.flushall()
    assert user.decided == {verb: verb for verb in verbs}
    assert [task.state for task in client.list()] == ["cancelled", "queued", "done"]
    assert client.history("tell")[-1].said.text == "More words."


@pytest.mark.slow
@pytest.mark.timeout(1400)
def test_a_fleet_that_takes_stale_tokens_is_caught(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    argv = [sys.executable, "-m", "scripts.chaos", "--quick", "--break-fencing"]
    done = subprocess.run(argv, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    assert re.search(r" [1-9]\d* (ran in two places|over the cap)", done.stdout), done.stdout
