"""An agent's `max_concurrent` counts a task only while that agent may be running."""

import pytest

from tests.support.simulated_fleet import SimulatedFleet
from treeyard_queue.claims import Claim
from treeyard_queue.roster import AgentLimits


@pytest.fixture
def fleet(client):
    fleet = SimulatedFleet(client, cap=3, agents={"one": AgentLimits(max_concurrent=1)})
    for name in "abcd":
        fleet.add(name)
    return fleet


def test_a_task_in_its_gates_frees_its_agent_but_not_its_slot(fleet):
    for name in "abc":
        claim = fleet.claim()
        assert (claim.task.id, fleet.claim()) == (name, None)
        fleet.store.redis.delete("rq:queue:treeyard.tasks")
        claim.progress("gates")
        assert fleet.store.redis.llen("rq:queue:treeyard.tasks") == (name != "c")
    assert fleet.claim() is None


def test_another_round_takes_the_seat_again_if_it_is_free(fleet):
    claim = fleet.claim()
    claim.progress("gates")
    assert claim.next_round("gate_failed", "Red.", "Red.")
    assert (claim.has_seat, claim.task.stage, fleet.claim()) == (True, "agent", None)


def test_a_task_that_ends_in_its_gates_frees_nobody_elses_seat(fleet, client):
    first = fleet.claim()
    first.progress("gates")
    second = fleet.claim()
    first.next_round("gate_failed", "Red.", "Red.")
    first.progress("agent")
    assert (first.has_seat, first.task.stage) == (False, "gates")
    client.cancel("a")
    assert fleet.claim() is None
    second.fail("budget", "Spent.")
    assert fleet.claim().task.id == "c"


@pytest.mark.slow
def test_a_task_whose_agent_is_full_waits_for_its_next_round_and_loses_nothing(make_inline_yard, monkeypatch):
    agent = {"command": 'sh -e "$TREEYARD_PROMPT_FILE"', "max_concurrent": 1}
    yard = make_inline_yard(agents={"script": agent}, gates={"test": "! ls bad"})
    script = 'if [ "$TREEYARD_ROUND" = 1 ]; then touch bad kept; else grep bad "$TREEYARD_FEEDBACK_FILE"; rm bad; fi'
    yard.add("first", script, max_rounds=2)
    yard.add("second", "true")
    taken, next_round = [], Claim.next_round

    def once_another_has_started(claim, *args, **more):
        taken.append(Claim.take(claim.store, holder="x", host="y", repos=["app"], agents=["script"]))
        return next_round(claim, *args, **more)

    monkeypatch.setattr(Claim, "next_round", once_another_has_started)
    yard.run_task()
    task = yard.client.get("first")
    assert (task.state, task.round, task.reason.code, yard.run_task()) == ("queued", 2, "no_slot", False)
    taken[0].fail("budget", "Spent.")
    task = yard.wait("first")
    assert (task.state, task.round, task.attempt, yard.show("kept")) == ("landed", 2, 2, "")
