"""Finding several bad tasks at once, through real git, Redis and gates."""

import pytest

from tests.support.repos import git
from tests.support.simulated_sweep import Simulation, failing
from treeyard.sweep.mentions import mentioned
from treeyard.sweep.planner import Policy


def line_up(make_harness, folder, names, check):
    gate = f'if ({check}); then said=green; else said=red; fi; echo "$(git rev-parse HEAD) $said" >> '
    harness = make_harness(gates={"test": f"{gate}{folder}/gate.log; [ $said = green ]"})
    git(harness.origin, "config", "core.logAllRefUpdates", "true")
    for name in names:
        harness.ready(name)
    return harness


def assert_only_the_good_landed(harness, names):
    assert harness.landed() == [name for name in names if not name.startswith("bad")]
    tips = set(git(harness.origin, "reflog", "--format=%H", "main").split())
    assert tips <= {commit for commit, verdict in harness.gate_runs if verdict == "green"}
    returned = {task.id for task in harness.client.get_many(names) if task.round > 1}
    assert returned == {name for name in names if name.startswith("bad")}


@pytest.mark.parametrize(
    ("count", "check"),
    [(5, "! ls bad*"), pytest.param(14, "! ls bad* >/dev/null", marks=pytest.mark.slow)],
    ids=["named", "silent"],
)
def test_two_bad_tasks_take_the_gate_runs_that_the_simulation_says(make_harness, tmp_path, count, check):
    bad = {2, count - 1}
    names = [f"{'bad' if n in bad else 'good'}{n}" for n in range(1, count + 1)]
    harness = line_up(make_harness, tmp_path, names, check)
    harness.sweep()
    assert_only_the_good_landed(harness, names)
    expected = Simulation(failing(bad, names=">" not in check), Policy(64, 4)).sweep(range(1, count + 1))
    # A run whose result no longer matters is called off.
    assert expected.waves <= len(harness.gate_runs) <= expected.runs


@pytest.mark.slow
def test_output_that_names_a_good_task_does_not_get_it_blamed(make_harness, tmp_path):
    names = ["good1", "good2", "good3", "bad4", "good5"]
    harness = line_up(make_harness, tmp_path, names, 'echo "FAILED good2"; [ ! -e bad4 ]')
    harness.drain()
    assert_only_the_good_landed(harness, names)


@pytest.mark.slow
def test_a_flake_gets_nobody_blamed(make_harness, tmp_path):
    names = ["good1", "good2", "good3"]
    harness = line_up(make_harness, tmp_path, names, f"! mkdir {tmp_path}/flaked")
    harness.drain()
    assert_only_the_good_landed(harness, names)


@pytest.mark.slow
def test_a_task_that_merges_only_on_top_of_a_suspect_is_not_gated_without_it(make_harness):
    harness = make_harness({"list": "old\n"})
    harness.ready("good")
    start = harness.tip
    harness.push_outside({"list": "new\n"})
    harness.ready("bad", {"bad": "", "list": "old\n"})
    harness.ready("behind", {"list": "other\n"}, base=start)
    harness.drain()
    assert harness.landed() == ["good"]
    assert [harness.state(name)[1] for name in ("bad", "behind")] == ["gate_failed", "conflict"]


@pytest.mark.slow
def test_a_search_goes_on_in_the_next_train_when_an_urgent_task_arrives(make_harness, tmp_path):
    names = [f"{'bad' if n == 7 else 'good'}{n}" for n in range(1, 16)]
    harness = line_up(make_harness, tmp_path, names, "! ls bad* >/dev/null")
    claim, view = harness.claim_sweep, type(harness.fleet.sweeper()).view
    harness.expire_sweep()

    def arrive_once_some_have_landed(sweep, *args, **more):
        if harness.landed() and not harness.client.store.tasks(["urgent"]):
            harness.ready("urgent", priority=1)
        return view(sweep, *args, **more)

    def watched():
        if sweep := claim():
            sweep.view = lambda *args, **more: arrive_once_some_have_landed(sweep, *args, **more)
        return sweep

    harness.claim_sweep = watched
    harness.sweep()
    assert harness.landed() == names[:6] or harness.landed() == names[:3]
    before = len(harness.gate_runs)
    harness.drain()
    assert [name for name in harness.landed() if name != "urgent"] == names[:6] + names[7:]
    assert harness.landed().index("urgent") <= 6
    # Searched afresh, the top would be red again, and its groups gated once more.
    assert len(harness.gate_runs) - before <= 6


CHANGED = {
    1: ["src/app/main.py"],
    2: ["tests/test_main.py", "docs/a.md"],
    3: ["web/src/list.test.ts"],
    4: ["x"],
}


@pytest.mark.parametrize(
    ("output", "tasks"),
    [
        ('  File "/treeyard/work/src/app/main.py", line 3', {1}),
        ("./src/app/main.py:3:1: F401 unused import\nsee docs/a.md.", {1, 2}),
        ("src/app/main.py  100%\nFAILED tests/test_main.py::test_a", {2}),
        ("PASS tests/test_main.py\nsrc/list.test.ts(4,1): TS2322", {3}),
        ("src/other/main.py and src/app/main.pyc and a/xy", set()),
    ],
)
def test_output_names_the_tasks_that_changed_its_files(output, tasks):
    assert mentioned(f"Gate x failed.\n\n$ check src/app/main.py\n{output}", CHANGED) == tasks
