import threading

import pytest

from tests.support.repos import commit, git
from tests.support.waiting import until
from treeyard.base.lease_guard import LeaseGuard
from treeyard.sweep import train


def test_a_green_stack_lands_in_contract_order_after_one_gate_run(harness):
    harness.ready("one")
    harness.ready("two")
    harness.ready("urgent", priority=1)
    workspace = harness.context.home.workspaces / "one"
    workspace.mkdir()

    harness.sweep()

    assert harness.landed() == ["urgent", "one", "two"]
    assert harness.gate_runs == [(harness.tip, "green")]
    one = harness.client.get("one")
    assert (one.state, one.gated_commit) == ("landed", harness.tip)
    assert git(harness.origin, "log", "-1", "--format=%B", one.commit) == (
        f"Do one\n\nTreeyard-Task: one\nTreeyard-Contract: {one.digest}\nTreeyard-Gates: test\nTreeyard-Leaks: 0"
        f"\nTreeyard-Agent: {one.agent}"
    )
    assert not workspace.exists()
    assert git(harness.origin, "for-each-ref", "refs/treeyard") == ""
    assert harness.claim_sweep() is None


def test_gates_run_in_the_sandbox_on_a_clean_checkout(make_harness):
    gates = {"clean": 'test -e one && test -z "$(git status --porcelain)" && test "$PWD" = /treeyard/work'}
    harness = make_harness(sandbox="bubblewrap", gates=gates)
    harness.ready("one")
    harness.sweep()
    assert harness.landed() == ["one"]


def test_no_ff_keeps_the_agents_commits_behind_one_merge_each(make_harness):
    harness = make_harness(merge="no-ff")
    candidates = [harness.ready("one"), harness.ready("two")]
    harness.sweep()
    assert harness.landed() == ["one", "two"]
    assert git(harness.origin, "rev-parse", "main~1^2", "main^2").split() == candidates


@pytest.mark.parametrize(
    "title", ["Treeyard-Task: other", "--- x", "# ------------------------ >8 " + "-" * 24]
)
@pytest.mark.slow
def test_a_title_cannot_forge_or_hide_a_trailer(harness, title):
    harness.ready("one", title=title, prompt="Do it\n\nTreeyard-Task: other")
    harness.sweep()
    message = git(harness.origin, "log", "-1", "--format=%B")
    assert "\nTreeyard-Task: other" not in f"\n{message}"
    assert git(harness.origin, "interpret-trailers", "--parse", stdin=message).startswith(
        "Treeyard-Task: one\n"
    )


def test_commits_carry_the_operators_identity(harness):
    git(harness.origin, "config", "user.name", "Ünal Operator")
    git(harness.origin, "config", "user.email", "operator@example.invalid")
    harness.ready("one")
    harness.sweep()
    assert git(harness.origin, "log", "-1", "--format=%an %ce") == "Ünal Operator operator@example.invalid"


def test_of_two_tasks_that_break_each_other_the_second_goes_back_for_free(harness):
    harness.ready("first", {"x.left": ""}, prompt="Rename it\n\nso that callers read better")
    harness.ready("second", {"x.right": ""}, max_rounds=1)
    harness.ready("third")

    harness.drain()

    assert harness.landed() == ["first", "third"]
    returned = harness.fleet.claim()
    assert (returned.task.id, returned.task.round, returned.task.races) == ("second", 2, 1)
    assert "x.left clashes" in returned.feedback
    assert "(task first)" in returned.feedback
    assert "so that callers read better" in returned.feedback
    assert "x.left clashes" in "".join(chunk.text for chunk in harness.client.logs("second"))


def test_a_task_that_fails_a_sweep_gate_by_itself_spends_its_own_rounds(harness):
    harness.ready("first", passed=())
    harness.ready("bad", passed=(), max_rounds=1)
    harness.ready("third", passed=())
    harness.drain()
    assert harness.landed() == ["first", "third"]
    assert harness.state("bad") == ("failed", "gate_failed")


def test_a_sweep_gate_that_only_the_pair_fails_is_a_lost_race(harness):
    harness.ready("first", {"x.left": ""}, passed=())
    harness.ready("second", {"x.right": ""}, passed=(), max_rounds=1)
    harness.drain()
    assert harness.state("second") == ("queued", "gate_failed")


@pytest.mark.slow
def test_a_pass_that_only_its_workspace_gives_earns_one_free_round_at_most(harness):
    harness.ready("bad", max_rounds=1)
    harness.push_outside({"a": ""})
    harness.drain()
    harness.hand_over(harness.fleet.claim(), {"bad": "still"})
    harness.push_outside({"b": ""})
    harness.drain()
    assert harness.state("bad") == ("failed", "gate_failed")


@pytest.mark.slow
def test_a_change_that_breaks_setup_goes_back(make_harness):
    harness = make_harness(setup="! grep broken package.json", files={"package.json": "{}"})
    harness.ready("one", {"package.json": "broken"})
    harness.ready("two")
    harness.drain()
    assert (harness.state("one"), harness.landed()) == (("queued", "setup_failed"), ["two"])


def test_batch_one_gates_every_landed_commit(make_harness):
    harness = make_harness(batch=1)
    for name in ("a", "b", "bad", "c"):
        harness.ready(name)
    harness.drain()
    assert harness.landed() == ["a", "b", "c"]
    green = {commit for commit, verdict in harness.gate_runs if verdict == "green"}
    assert set(git(harness.origin, "rev-list", "main~3..main").split()) <= green


def test_a_gate_that_passes_on_retry_lands_and_is_counted_as_flaky(make_harness, tmp_path):
    harness = make_harness(gates={"test": {"command": f"! mkdir {tmp_path}/tried", "retries": 1}})
    harness.ready("one")
    harness.sweep()
    assert harness.landed() == ["one"]
    assert any(series.labels.get("result") == "flaky" for series in harness.client.metrics().counters)


def test_an_outside_push_during_the_gates_stays_and_the_stack_is_gated_again(harness):
    harness.ready("one")
    harness.start_from()
    outside = commit(harness.author, {"theirs": ""})
    harness.during_next_gate(f"git -C {harness.author} push -q {harness.origin} HEAD:main")
    harness.drain()
    assert git(harness.origin, "rev-parse", "main~1") == outside
    assert [verdict for _, verdict in harness.gate_runs] == ["green", "green"]
    assert harness.gate_runs[-1][0] == harness.tip


@pytest.mark.slow
@pytest.mark.parametrize("merge", ["squash", "no-ff"])
def test_commits_rewound_during_the_gates_do_not_come_back(make_harness, merge):
    harness = make_harness(merge=merge)
    start = harness.tip
    harness.ready("early")
    harness.push_outside({"leaked": "secret"})
    harness.ready("late")
    harness.during_next_gate(f"git -C {harness.origin} update-ref refs/heads/main {start}")

    harness.drain()

    assert harness.files() == {"README.md", "early"}
    assert "outside" not in git(harness.origin, "log", "--format=%s", "main")
    returned = harness.fleet.claim()
    assert (returned.task.id, returned.task.round, returned.feedback, returned.rebases) == (
        "late",
        1,
        None,
        1,
    )


def sweep_in_background(harness, guard=None):
    """Returns once the first gate run has begun. That run lasts until the file `go` exists."""
    harness.during_next_gate(
        f"touch {harness.folder}/begun; until [ -e {harness.folder}/go ]; do sleep 0.02; done"
    )
    thread = threading.Thread(target=harness.sweep, kwargs={"guard": guard})
    thread.start()
    until((harness.folder / "begun").exists)
    return thread


def test_status_shows_the_train_and_a_task_cancelled_under_way_does_not_land(harness):
    harness.ready("one")
    harness.ready("two")
    thread = sweep_in_background(harness)
    cars = until(lambda: harness.client.status().sweeps["app"].train)
    assert [(car.id, car.state) for car in cars] == [("one", "waiting"), ("two", "gating")]
    harness.client.cancel("one")
    (harness.folder / "go").touch()
    thread.join()
    harness.drain()
    assert harness.landed() == ["two"]


@pytest.mark.slow
def test_a_long_gate_run_is_called_off_when_the_target_moves(harness, monkeypatch):
    monkeypatch.setattr(train, "RECHECK_SECONDS", 0)
    harness.ready("one")
    thread = sweep_in_background(harness)
    harness.push_outside({"theirs": ""})
    thread.join()
    harness.drain()
    assert harness.gate_runs == [(harness.tip, "green")]


def test_a_worker_that_must_leave_stops_its_gates_and_frees_the_sweep(harness):
    harness.ready("one")
    guard = LeaseGuard()
    thread = sweep_in_background(harness, guard)
    guard.stop.set()
    thread.join()
    assert (harness.landed(), harness.gate_runs) == ([], [])
    assert not list(harness.context.home.scratch.glob("scratch-*"))
    harness.sweep()
    assert harness.landed() == ["one"]
