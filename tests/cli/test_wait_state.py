import pytest

from tests.support.simulated_fleet import SimulatedFleet
from treeyard.cli.wait_state import TROUBLE_SECONDS, ExitTimer, WaitState, wait_states
from treeyard_queue import Contract

REVIEW = ("needs_approval", "It needs approval.")


@pytest.fixture
def fleet(client):
    return SimulatedFleet(client)


def outlook(fleet, task_id="a"):
    return wait_states({task.id: task for task in fleet.client.list()}, fleet.client.status())[task_id]


def test_a_long_chain_has_the_outlook_of_its_head(fleet):
    fleet.add("t0")
    fleet.client.enqueue_many(Contract(id=f"t{n + 1}", prompt="Go on", after=[f"t{n}"]) for n in range(1500))
    claim = fleet.claim()
    assert outlook(fleet, "t1500") == WaitState.MOVING
    fleet.hand_over(claim, review=REVIEW)
    assert outlook(fleet, "t1500") == WaitState.REVIEW


def test_a_task_moves_while_any_that_it_is_after_does(fleet):
    fleet.add("held"), fleet.add("busy"), fleet.add("a", after=["held", "busy"])
    fleet.hand_over(fleet.claim(), review=REVIEW)
    assert outlook(fleet) == WaitState.MOVING


@pytest.mark.parametrize(
    ("code", "expected"), [("rate_limited", WaitState.MOVING), ("bad_credentials", WaitState.BLOCKED)]
)
def test_a_held_agent_needs_a_person_only_if_time_will_not_help(fleet, code, expected):
    fleet.add("a")
    fleet.claim().postpone(code, "The provider said no.", 600, hold_agent=True)
    assert outlook(fleet) == expected


def test_a_passing_fault_needs_a_person_once_it_keeps_coming_back(fleet):
    fleet.add("a")
    seen = []
    for _ in range(4):
        fleet.claim().postpone("acquire_failed", "The hook failed.", 600)
        seen.append(outlook(fleet))
        fleet.client.retry("a")
    assert seen == [WaitState.MOVING] * 3 + [WaitState.BLOCKED]


def test_a_cap_of_zero_blocks(fleet):
    fleet.add("a")
    fleet.client.limit(0)
    assert outlook(fleet) == WaitState.BLOCKED


def test_a_block_counts_after_a_moment_and_trouble_after_a_while():
    patience = ExitTimer(0, 0).after(WaitState.MOVING, 10)
    assert patience.is_spent(WaitState.REVIEW, 10)
    assert not patience.is_spent(WaitState.BLOCKED, 10.5)
    assert patience.is_spent(WaitState.BLOCKED, 11)
    assert not patience.after(WaitState.TROUBLED, 40).is_spent(WaitState.TROUBLED, 40)
    late = 10 + TROUBLE_SECONDS
    assert patience.after(WaitState.TROUBLED, late).is_spent(WaitState.TROUBLED, late)
