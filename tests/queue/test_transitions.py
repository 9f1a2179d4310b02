import pytest

from tests.queue.test_enqueue import refusal
from tests.support.simulated_fleet import SimulatedFleet
from treeyard_queue import Contract, limits
from treeyard_queue.errors import LeaseLost
from treeyard_queue.roster import AgentLimits
from treeyard_queue.scripts import request


@pytest.fixture
def fleet(client):
    return SimulatedFleet(client, cap=3)


def states(client):
    return {task.id: task.state for task in client.list()}


def expire_leases(fleet):
    fleet.roster.reconcile(force=True)
    for entry in fleet.store.command("ZRANGE", "treeyard:leases", 0, -1):
        fleet.store.command("ZADD", "treeyard:leases", 0, entry)
    fleet.roster.reconcile(force=True)


def test_claims_follow_priority_then_enqueue_order_up_to_the_cap(fleet):
    for name, priority in {"a": 0, "b": -1000, "c": 1000, "d": 0, "e": 0}.items():
        fleet.add(name, priority=priority)
    assert [fleet.claim().task.id for _ in range(3)] == ["c", "a", "d"]
    assert fleet.claim() is None
    assert fleet.client.get("e").reason.code == "no_slot"
    fleet.client.limit(4)
    assert fleet.claim().task.id == "e"


def test_the_limit_outlives_a_restart_and_a_joining_host_does_not_move_the_cap(client):
    SimulatedFleet(client, cap=3)
    SimulatedFleet(client, cap=9, host="there")
    assert client.status().slots.limit == 3
    client.limit(5)
    SimulatedFleet(client, cap=7)
    assert client.status().slots.limit == 5


def test_a_claim_sent_twice_takes_one_task(fleet):
    fleet.add("a"), fleet.add("b")
    asked = request("claim", once=True, holder="h", host="here", repos=["app"], agents=["script"])
    assert fleet.store.send(asked) == fleet.store.send(asked)
    assert fleet.client.status().slots.in_use == 1


def test_a_worker_whose_lease_expired_records_nothing(fleet):
    fleet.add("a")
    stale = fleet.claim()
    expire_leases(fleet)
    successor = fleet.claim()
    for move in (
        lambda: fleet.hand_over(stale),
        lambda: stale.fail("x", "x"),
        lambda: stale.renew(fleet.store),
    ):
        with pytest.raises(LeaseLost):
            move()
    fleet.store.append_log("a", [("agent", "late")], token=stale.token)
    assert fleet.client.logs("a") == []
    assert (successor.task.attempt, successor.task.round) == (2, 1)


def test_after_an_outage_leases_get_a_grace_period(fleet):
    fleet.add("a")
    claim = fleet.claim()
    fleet.store.command("ZADD", "treeyard:leases", 0, "a")
    fleet.store.command("HSET", "treeyard:control", "reconciled", 0)
    fleet.roster.reconcile(force=True)
    claim.renew(fleet.store)
    assert fleet.client.get("a").attempt == 1


def test_a_task_that_keeps_killing_its_worker_fails(fleet):
    fleet.add("a")
    for _ in range(limits.MAX_DEATHS):
        assert fleet.claim("doomed")
        fleet.roster.abandon("doomed")
    assert (fleet.client.get("a").state, fleet.client.get("a").reason.code) == ("failed", "worker_lost")


def test_a_cancelled_task_keeps_its_slot_until_its_worker_has_cleaned_up(fleet):
    fleet.client.limit(1)
    fleet.add("a"), fleet.add("b")
    fleet.claim("holder")
    assert fleet.client.cancel("a").state == "cancelled"
    assert fleet.claim() is None
    fleet.roster.abandon("holder")
    assert fleet.claim().task.id == "b"


def test_rounds_are_bounded_but_lost_races_are_free_and_a_retry_starts_afresh(fleet):
    fleet.add("a", max_rounds=2)
    claim = fleet.claim()
    assert claim.next_round("conflict", "raced", "rebase", race=True)
    assert claim.next_round("gate_failed", "red", "first")
    assert not claim.next_round("gate_failed", "red", "second")
    assert (fleet.client.get("a").state, fleet.client.get("a").round) == ("failed", 3)
    fleet.client.retry("a")
    claim = fleet.claim()
    assert (claim.task.round, claim.feedback) == (4, "second")
    assert claim.next_round("gate_failed", "red", "third")


def test_a_task_that_keeps_losing_races_fails_in_the_end(fleet):
    fleet.add("a", max_rounds=1)
    claim = fleet.claim()
    for _ in range(limits.MAX_RACES):
        assert claim.next_round("conflict", "raced", "rebase", race=True)
    assert not claim.next_round("conflict", "raced", "rebase", race=True)
    assert fleet.client.get("a").state == "failed"


def test_a_failure_runs_down_a_long_chain_and_a_retry_revives_it(fleet):
    chain = [Contract(id=f"t{n}", prompt="x", after=[f"t{n - 1}"] * (n > 0)) for n in range(400)]
    fleet.client.enqueue_many(reversed(chain))
    claim = fleet.claim()
    assert fleet.claim() is None
    claim.fail("agent_failed", "no")
    assert fleet.client.get("t399").reason.code == "dependency_failed"
    assert fleet.add("late", after=["t5"]).state == "failed"
    assert refusal(fleet.client.retry, "t1").code == "dependency_failed"
    fleet.client.retry("t0")
    assert set(states(fleet.client).values()) == {"queued"}
    fleet.hand_over(fleet.claim())
    fleet.land_ready()
    assert fleet.claim().task.id == "t1"


def test_an_approval_is_for_the_change_that_was_shown(fleet):
    fleet.add("a")
    fleet.hand_over(fleet.claim(), change="one", review="asked")
    assert fleet.client.status().slots.in_use == 0
    assert refusal(fleet.client.approve, "a", change="older").code == "change_moved"
    fleet.client.approve("a", change="one")
    sweeper = fleet.sweeper()
    for change, state in [("one", "merging"), ("two", "review")]:
        sweeper.send_back(fleet.client.get("a"), "conflict", "m", "f", race=True)
        fleet.hand_over(fleet.claim(), change=change, review="asked")
        assert fleet.client.get("a").state == state
    fleet.client.reject("a", "Use tabs.")
    assert fleet.claim().feedback == "Use tabs."


def test_cancel_is_too_late_only_while_a_recorded_push_can_succeed(fleet):
    fleet.add("a")
    fleet.hand_over(fleet.claim())
    sweeper = fleet.sweeper()
    ready = sweeper.view(9).ready
    push = fleet.record_push(sweeper, ready)
    assert refusal(fleet.client.cancel, "a").code == "too_late"
    sweeper.settle(push, "void")
    fleet.client.cancel("a")
    assert fleet.record_push(sweeper, ready) is None


def test_a_pause_stops_the_push_of_a_sweep_that_is_already_under_way(fleet):
    fleet.add("a")
    fleet.hand_over(fleet.claim())
    sweeper = fleet.sweeper()
    ready = sweeper.view(9).ready
    fleet.client.pause(sweep=True)
    assert fleet.record_push(sweeper, ready) is None
    fleet.client.resume(sweep=True)
    assert fleet.record_push(sweeper, ready)


def test_a_candidate_that_was_replaced_while_the_sweep_gated_it_is_not_pushed(fleet):
    fleet.add("a")
    fleet.hand_over(fleet.claim())
    sweeper = fleet.sweeper()
    gated = sweeper.view(9).ready
    fleet.client.cancel("a")
    fleet.client.retry("a")
    fleet.hand_over(fleet.claim())
    assert fleet.record_push(sweeper, gated) is None
    assert fleet.record_push(sweeper, sweeper.view(9).ready)


def test_tasks_that_conflict_on_one_path_take_turns(fleet):
    for name in "abc":
        fleet.add(name)
        fleet.hand_over(fleet.claim())
    sweeper = fleet.sweeper()
    for task in sweeper.view(9).ready:
        sweeper.send_back(
            task, "conflict", "m", "f", race=True, paths=["other" if task.id == "c" else "list"]
        )
    sweeper.release()
    first, second = fleet.claim(), fleet.claim()
    assert (first.task.id, second.task.id, fleet.claim()) == ("a", "c", None)
    fleet.hand_over(first)
    fleet.land_ready()
    assert fleet.claim().task.id == "b"


def test_a_rate_limit_holds_back_only_that_agent(client):
    fleet = SimulatedFleet(client, agents={"one": AgentLimits(), "two": AgentLimits(max_concurrent=1)})
    for name, agent in {"a": "one", "b": "one", "c": "two", "d": "two"}.items():
        fleet.add(name, agent=agent)
    fleet.claim().postpone("rate_limited", "slow down", 60, hold_agent=True)
    assert (fleet.claim().task.id, fleet.claim()) == ("c", None)
    assert client.get("b").reason.code == "rate_limited"
    assert client.get("b").reason.resumes_at
    client.resume()
    assert fleet.claim().task.round == 1


@pytest.mark.usefixtures("within_one_day")
def test_a_run_reported_twice_is_paid_once_and_counts_against_the_day(client):
    fleet = SimulatedFleet(client, agents={"paid": AgentLimits(reports_cost=True, daily_budget_usd=1)})
    fleet.add("a"), fleet.add("b")
    claim = fleet.claim()
    for run in ("first", "first", "second"):
        claim.report_run(run, {"cost_usd": 0.5}, "done")
    assert client.get("a").usage == {"cost_usd": 1}
    assert (fleet.claim(), client.get("b").reason.code) == (None, "budget")


def test_a_returning_task_prefers_its_host_until_that_host_is_gone(client):
    here, there = SimulatedFleet(client), SimulatedFleet(client, host="there")
    here.add("a")
    here.claim().postpone("handed_back", "leaving", 0)
    assert there.claim() is None
    here.roster.leave("here-worker")
    there.roster.reconcile(force=True)
    client.store.command("HSET", "treeyard:control", "steady_since", 0)
    there.roster.reconcile(force=True)
    assert there.claim().task.host == "there"


def test_a_task_after_a_published_one_waits_for_the_target_to_have_it(fleet):
    fleet.add("a"), fleet.add("b", after="a")
    fleet.hand_over(fleet.claim())
    fleet.land_ready(publishes=True)
    assert (fleet.client.get("a").state, fleet.claim()) == ("published", None)
    sweeper = fleet.sweeper()
    sweeper.report(reached=[task.id for task in sweeper.view(1).awaited])
    assert fleet.claim().task.id == "b"


def test_an_expired_task_leaves_only_its_id_and_outcome(client):
    fleet = SimulatedFleet(client, keep_tasks=0, keep_logs=0)
    fleet.add("a")
    claim = fleet.claim()
    claim.progress(diff="+x")
    fleet.store.append_log("a", [("agent", "hello")])
    fleet.hand_over(claim)
    fleet.land_ready()
    commit = client.get("a").commit
    fleet.roster.reconcile(force=True)
    assert client.store.command("KEYS", "treeyard:*:a") == []
    assert (fleet.add("a").state, client.get("a").commit, client.list()) == ("landed", commit, [])
    fleet.add("b", after=["a"])
    assert fleet.claim().task.id == "b"


def test_a_log_keeps_its_latest_part(fleet):
    fleet.add("a")
    fleet.claim()
    for number in range(40):
        fleet.store.append_log("a", [("agent", f"{number:02}" + "é" * 50_000)])
    note, *chunks = fleet.client.logs("a")
    assert "left out" in note.text
    assert chunks[-1].text.startswith("39")
    assert (
        limits.MAX_LOG_BYTES * 0.9 < sum(len(chunk.text.encode()) for chunk in chunks) <= limits.MAX_LOG_BYTES
    )


def test_a_lost_ticket_is_replaced_and_none_pile_up(fleet):
    for name in "abcde":
        fleet.add(name)
    assert fleet.client.status().tickets["tasks"] == 3
    fleet.store.command("DEL", "rq:queue:treeyard.tasks")
    for _ in range(2):
        fleet.roster.reconcile(force=True)
    assert fleet.client.status().tickets["tasks"] == 3
