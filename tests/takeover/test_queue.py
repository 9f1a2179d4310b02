"""The queue's side of `submit`, `retry --no-agent` and `shell`, where they race with workers and landings."""

import asyncio
import os

import pytest

from tests.support.simulated_fleet import SimulatedFleet
from treeyard_queue import AsyncClient, Contract, TreeyardError, bundles, limits
from treeyard_queue.bundles import Bundle, read_bundle
from treeyard_queue.by_hand import keep_on_host
from treeyard_queue.errors import LeaseLost
from treeyard_queue.roster import AgentLimits


@pytest.fixture
def fleet(client):
    return SimulatedFleet(client, agents={"script": AgentLimits(max_concurrent=1)})


def bundle(pack=b""):
    return bytes(Bundle(os.urandom(20).hex(), ("0" * 40,), b"PACK" + pack))


def submit(client, task_id="t", **terms):
    return client.submit(Contract(id=task_id, prompt="Mine", **terms), bundle())


def code_of(action, *args, **options):
    with pytest.raises(TreeyardError) as refused:
        action(*args, **options)
    return refused.value.code


def failed_on(fleet, task_id="t"):
    fleet.add(task_id)
    claim = fleet.claim()
    claim.progress(workspace="/somewhere")
    claim.fail("gate_failed", "Red.")


def test_a_bundle_is_stored_whole_and_within_a_limit(fleet, client, redis_url, monkeypatch):
    async def send(data):
        async with AsyncClient(redis_url) as twin:
            return await twin.submit(Contract(prompt="Mine"), data)

    data = bundle(os.urandom(1_200_000))
    task = asyncio.run(send(data))
    assert (task.repo, task.agent, task.no_agent) == ("app", None, True)
    assert bytes(read_bundle(client.store, task.submission)) == data

    def life():
        return client.store.redis.ttl(f"treeyard:bundle:{task.submission}")

    client.cancel(task.id)
    assert 0 < life() <= limits.KEEP_BUNDLE
    client.retry(task.id)
    assert life() == -1
    monkeypatch.setattr(bundles, "MAX_BUNDLE_BYTES", 1 << 20)
    assert code_of(client.submit, Contract(prompt="Mine"), data) == "too_large"


def test_a_running_agent_is_fenced_off_and_keeps_its_seat_until_it_is_gone(fleet, client):
    fleet.add("t"), fleet.add("other")
    old = fleet.claim(holder="old")
    submit(client)
    with pytest.raises(LeaseLost):
        fleet.hand_over(old)
    new = fleet.claim()
    assert (new.task.id, new.runs_agent, fleet.claim()) == ("t", False, None)
    fleet.hand_over(new)
    assert client.status().slots.in_use == 1
    fleet.roster.abandon("old")
    assert fleet.claim().task.id == "other"


def test_replaced_work_is_not_pushed_and_work_that_is_being_pushed_is_not_replaced(fleet, client):
    fleet.add("t")
    fleet.hand_over(fleet.claim())
    sweeper = fleet.sweeper()
    train = sweeper.view(1).ready
    submit(client)
    fleet.hand_over(fleet.claim())
    assert fleet.record_push(sweeper, train) is None

    push = fleet.record_push(sweeper, sweeper.view(1).ready)
    assert code_of(submit, client) == "too_late"
    sweeper.settle(push, "void")
    submit(client)
    sweeper.settle(push, "landed")
    assert (client.get("t").state, client.get("t").reason.code) == ("landed", "submitted_too_late")
    assert not client.store.redis.keys("treeyard:bundle:*")


@pytest.mark.parametrize("passes", [True, False])
def test_a_tell_during_a_round_with_no_agent_reaches_the_agent_under_a_new_claim(fleet, client, passes):
    failed_on(fleet)
    client.retry("t", no_agent=True)
    claim = fleet.claim()
    client.tell("t", "One more thing")
    if passes:
        fleet.hand_over(claim)
    else:
        assert not claim.next_round("gate_failed", "Red.", "Red.")
    again = fleet.claim()
    assert (again.runs_agent, [said.text for said in again.unheard]) == (True, ["One more thing"])


def test_a_hold_on_the_agent_does_not_hold_a_task_that_runs_none(fleet, client):
    failed_on(fleet)
    fleet.add("other")
    fleet.claim().postpone("rate_limited", "Slow down.", 60, hold_agent=True)
    client.retry("t", no_agent=True)
    assert not fleet.claim().next_round("gate_failed", "Red.", "Red.")
    assert client.get("t").state == "failed"
    assert not client.retry("t").no_agent


def test_edited_work_waits_for_its_host_until_a_person_gives_it_up(fleet, client):
    failed_on(fleet)
    keep_on_host(client.store, client.get("t"), "laptop", "/edited")
    assert "host laptop" in client.retry("t").reason.message
    assert fleet.claim() is None
    client.retry("t")
    stale = client.get("t")
    assert fleet.claim().task.id == "t"
    assert code_of(keep_on_host, client.store, stale, "laptop", "/edited") == "in_use"


def test_what_has_nothing_to_gate_is_refused(fleet, client):
    fleet.add("t"), fleet.add("question", ask=True)
    assert code_of(client.retry, "t", no_agent=True) == "no_work"
    assert (
        code_of(client.retry, "question", no_agent=True)
        == code_of(submit, client, "question")
        == "wrong_state"
    )
    fleet.claim()
    assert code_of(client.retry, "t", no_agent=True) == "wrong_state"
