import re
import shlex
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.simulated_fleet import SimulatedFleet
from treeyard_queue import Contract, InvalidInput
from treeyard_queue.roster import AgentLimits
from treeyard_queue.units import parse_since


@pytest.fixture
def fleet(client, config):
    return SimulatedFleet(client, agents={"script": AgentLimits(), "paid": AgentLimits(reports_cost=True)})


def worked_on(fleet, task_id, agent="paid", usage=None, **terms):
    fleet.add(task_id, agent=agent, **terms)
    claim = fleet.claim()
    claim.progress("agent", workspace="/somewhere")
    claim.report_run(task_id, usage or {}, "")
    return claim


def age(fleet, task_id, hours):
    for field in ("since", "ended"):
        if fleet.store.redis.hexists(f"treeyard:task:{task_id}", field):
            fleet.store.redis.hincrbyfloat(f"treeyard:task:{task_id}", field, -3600 * hours)


@pytest.fixture
def night(fleet):
    fleet.hand_over(worked_on(fleet, "good", usage={"cost_usd": 0.5, "output_tokens": 10}))
    fleet.land_ready()
    for name, gate in (("red-1", "test"), ("untidy", "lint"), ("red-2", "test")):
        claim = worked_on(fleet, name, usage={"cost_usd": 1.25})
        claim.fail("gate_failed", f"Gate {gate} failed with exit status 1.\nIts output")
    worked_on(fleet, "free", "script", {"output_tokens": 7}).fail("no_changes", "It changed nothing.")
    fleet.add("next", agent="paid", after=["free"])
    fleet.hand_over(worked_on(fleet, "held", usage={"cost_usd": 2}), review="It was asked for.")
    worked_on(fleet, "old", usage={"cost_usd": 100}).fail("timeout", "Too slow.")
    age(fleet, "old", 13)
    age(fleet, "held", 40)
    return fleet


def test_a_report_groups_failures_by_cause_and_keeps_what_has_long_waited(treeyard, night):
    report = treeyard("report", "--json").json
    assert [entry["id"] for entry in report["landed"]] == ["good"]
    assert [(c["code"], c["gate"], [t["id"] for t in c["tasks"]]) for c in report["failed"]] == [
        ("gate_failed", "test", ["red-1", "red-2"]),
        ("gate_failed", "lint", ["untidy"]),
        ("no_changes", None, ["free"]),
        ("dependency_failed", None, ["next"]),
    ]
    assert [(c["code"], c["tasks"][0]["id"]) for c in report["waiting"]] == [("needs_approval", "held")]
    assert (report["counts"], report["earlier_failed"]) == ({"landed": 1, "failed": 5, "review": 1}, 1)
    assert treeyard("report", "--since", "14h", "--json").json["counts"]["failed"] == 6


def test_a_cost_that_is_not_reported_is_not_shown_as_nothing(treeyard, night):
    cost = night.client.report().cost
    assert {name: spent.cost_usd for name, spent in cost.by_agent.items()} == {"paid": 6.25, "script": None}
    assert (cost.total.cost_usd, cost.total.output_tokens, next(iter(cost.by_task))) == (6.25, 17, "held")
    assert "Cost: $6.25, not counting script" in treeyard("report").out
    costs = dict(re.findall(r"^(good|free) .* (\$\S+|-) ", treeyard("list").out, re.MULTILINE))
    assert costs == {"good": "$0.50", "free": "-"}


def test_each_task_that_needs_a_person_comes_with_a_command(treeyard, night):
    text = treeyard("report").out
    for command in ("tell red-1 TEXT", "shell untidy", "done free", "show free", "approve held"):
        assert f"`treeyard {command}`" in text


def test_tasks_that_never_started_are_counted_and_few_are_named(treeyard, fleet):
    fleet.client.enqueue_many(Contract(id=f"t{n}", prompt="x", agent="paid") for n in range(2100))
    fleet.pulse()
    assert fleet.client.report().waiting == []
    fleet.client.pause()
    report = fleet.client.report()
    (cause,) = report.waiting
    assert (report.counts, cause.code, cause.count, len(cause.tasks)) == (
        {"queued": 2100},
        "paused",
        2100,
        20,
    )
    text = treeyard("report").out
    assert text.count("Claims are paused") == 1
    assert "and 2,090 more" in text
    assert treeyard(*shlex.split(cause.tasks[0].next[0].command)[1:]).status == 0
    fleet.pulse()
    assert fleet.client.report().waiting == []


def test_list_since_leaves_out_what_has_not_moved_unless_it_runs(treeyard, night):
    worked_on(night, "long")
    age(night, "long", 20)
    listed = {task["id"] for task in treeyard("list", "--since", "12h", "--json").json}
    assert listed == {"good", "red-1", "red-2", "untidy", "free", "next", "long"}


def test_an_agents_words_cannot_add_lines_to_a_report(treeyard, fleet):
    worked_on(fleet, "a").fail("agent_failed", "\x1b[2JOops\nLanded (9)")
    text = treeyard("report").out
    assert "Oops" in text
    assert "\x1b" not in text
    assert "Landed" not in text


@pytest.mark.parametrize("since", ["2h", " 2 Hours", 7200, timedelta(hours=2)])
def test_since_takes_a_duration(since):
    assert abs(datetime.now(UTC) - parse_since(since) - timedelta(hours=2)) < timedelta(minutes=1)


def test_since_takes_a_time():
    assert parse_since("2026-01-31t18:00z") == datetime(2026, 1, 31, 18, tzinfo=UTC)
    assert parse_since(" 2026-01-31 18:00 ") == datetime(2026, 1, 31, 18).astimezone()


@pytest.mark.parametrize("since", ["yesterday", "-3", "", "2026-13-01", "9" * 40 + "w", float("nan")])
def test_since_refuses_the_rest(since):
    with pytest.raises(InvalidInput, match="since: "):
        parse_since(since)


def test_tokens_that_are_not_reported_are_not_shown_as_none_used(treeyard, fleet):
    worked_on(fleet, "a", "script").fail("timeout", "Too slow.")
    assert treeyard("report").out.splitlines()[-1].split() == ["script", "1", "not", "reported", "-", "-"]


def test_a_question_is_not_offered_the_gates(fleet):
    worked_on(fleet, "a", ask=True).fail("bad_change", "Git cannot take it.")
    (cause,) = fleet.client.report().failed
    assert [step.verb for step in cause.tasks[0].next] == ["tell", "shell"]


def test_a_task_with_no_files_is_not_offered_a_shell(fleet):
    fleet.add("a", agent="paid")
    fleet.claim().fail("out_of_scope", "It went too far.")
    (cause,) = fleet.client.report().failed
    assert [step.verb for step in cause.tasks[0].next] == ["tell"]


def test_tasks_that_fell_with_another_come_last_however_many_they_are(fleet):
    claim = worked_on(fleet, "a")
    for name in "bc":
        fleet.add(name, agent="paid", after=["a"])
    claim.fail("timeout", "Too slow.")
    assert [cause.code for cause in fleet.client.report().failed] == ["timeout", "dependency_failed"]


def test_what_landed_long_ago_is_not_an_earlier_failure(night):
    age(night, "good", 13)
    report = night.client.report()
    assert (report.landed, report.earlier_failed) == ([], 1)
