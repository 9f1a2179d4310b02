from types import SimpleNamespace

import pytest

from treeyard.base.tasklog import TaskLog
from treeyard.gates.log import GateLog
from treeyard_queue import limits


@pytest.mark.slow
def test_each_run_has_its_verdict_and_names_the_changes_that_it_held(make_inline_yard):
    yard = make_inline_yard(
        gates={"lint": "true"}, repo={"sweep_gates": {"e2e": "echo looking; ! test -e bad"}}
    )
    for name in ("bad", "good"):
        yard.add(name, f"echo x > {name}", max_rounds=1)
        yard.run_task()
    assert yard.wait("good").state == "landed"

    runs = yard.client.gate_runs("good")
    (shared,) = (run for run in runs if run.verdict == "failed")
    assert (runs[0].place, runs[0].held, runs[0].verdict) == ("workspace", ["good"], "passed")
    assert (runs[-1].place, runs[-1].held, runs[-1].verdict) == ("sweep", ["good"], "passed")
    assert (shared.place, shared.held, shared.failed_gate) == ("sweep", ["bad", "good"], "e2e")
    assert shared in yard.client.gate_runs("bad")
    assert (shared.gates, shared.summary) == (["lint", "e2e"], "Gate e2e failed with exit status 1.")
    assert "looking" in "".join(c.text for c in yard.client.logs(shared.logged_in) if c.run == shared.id)


def test_a_run_whose_worker_is_gone_is_not_shown_as_running_and_only_the_latest_are_kept(
    fleet, http, tmp_path
):
    fleet.add("a")
    claim = fleet.claim()
    log = TaskLog(SimpleNamespace(logs=tmp_path), fleet.store, "a", claim.token)
    for number in range(limits.MAX_GATE_REPORTS + 1):
        GateLog(log, "workspace", str(number), "0", ["a"]).__enter__()
    assert http.get("/v1/tasks/a/gates").json()[-1]["verdict"] == "running"

    claim.postpone("handed_back", "Its worker was stopped.", 0)
    runs = http.get("/v1/tasks/a/gates").json()
    assert {run["verdict"] for run in runs} == {"interrupted"}
    assert (runs[0]["commit"], len(runs)) == ("1", limits.MAX_GATE_REPORTS)
