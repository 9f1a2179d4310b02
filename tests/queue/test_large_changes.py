"""Changes to many tasks are cut into short scripts, and are still seen whole. Work is counted in Redis commands."""

import asyncio

import pytest

from tests.support.simulated_fleet import SimulatedFleet
from treeyard_queue import AsyncClient, Contract, RedisUnreachable, TreeyardError, batches, limits, requests
from treeyard_queue.scripts import request
from treeyard_queue.store import Store


class Counting(Store):
    def __init__(self, url):
        super().__init__(url)
        self.costs = []

    def _run(self, asked):
        before = self.redis.info("stats")["total_commands_processed"]
        reply = super()._run(asked)
        self.costs.append(self.redis.info("stats")["total_commands_processed"] - before)
        return reply

    def cost_of(self, action, *args):
        self.costs.clear()
        action(*args)
        assert max(self.costs) < 2.5 * limits.MAX_EFFORT
        return sum(self.costs)


@pytest.fixture
def fleet(client):
    client.store = Counting(client.store.url)
    return SimulatedFleet(client)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(limits, "PART", 2)


def plain(count, **terms):
    return [Contract(id=f"t{n}", prompt="x", **terms) for n in range(count)]


def sending(store, contracts, scripts_run):
    """Starts to enqueue. Returns a function that does the rest."""
    exchange, reply = batches.enqueue(contracts, routed=False, max_queued=None), None
    for _ in range(scripts_run):
        reply = store.send(exchange.send(reply))

    def rest():
        nonlocal reply
        try:
            while True:
                reply = store.send(exchange.send(reply))
        except StopIteration as end:
            return end.value

    return rest


def test_a_chain_with_one_task_after_it_all_costs_about_as_much_to_retry_as_to_cancel(fleet):
    chain = [Contract(id=f"t{n}", prompt="x", after=[f"t{n - 1}"] * (n > 0)) for n in range(1200)]
    last = Contract(id="last", prompt="x", after=[task.id for task in chain])
    fleet.store.cost_of(fleet.client.enqueue_many, [*chain, last])
    cancelling = fleet.store.cost_of(fleet.client.cancel, "t0")
    assert fleet.client.status().count("failed") == 1200
    assert fleet.store.cost_of(fleet.client.retry, "t0") < 2 * cancelling
    assert fleet.client.status().count("queued") == 1201


def test_the_reconciler_alone_finishes_releasing_a_wide_fan(fleet):
    fleet.add("root")
    fleet.store.cost_of(fleet.client.enqueue_many, plain(2500, after="root"))
    fleet.hand_over(fleet.claim())
    fleet.store.cost_of(fleet.land_ready)
    assert "backlog" in [blocker.code for blocker in fleet.client.status().blockers]
    for _ in range(5):
        fleet.store.cost_of(lambda: fleet.roster.reconcile(force=True))
    fleet.pulse()
    assert (fleet.client.status().ready, fleet.client.status().blockers) == (2500, [])


def test_long_prompts_are_read_a_few_at_a_time(client):
    long = [Contract(id=f"t{n}", prompt="x" * limits.MAX_PROMPT_CHARS) for n in range(45)]
    ids = [task.id for task in client.enqueue_many(long)]
    assert client.store.send(request("get", ids=ids))["read"] < 45
    assert len(client.page().tasks) < 45
    assert [task.id for task in client.list()] == [task.id for task in client.get_many(ids)] == ids


@pytest.mark.parametrize("scripts_run", [1, 2, 3, 4])
def test_a_batch_whose_client_dies_is_accepted_whole_or_not_at_all(fleet, scripts_run):
    sending(fleet.store, plain(3 * limits.PART), scripts_run)
    if scripts_run == 4:
        assert 0 < fleet.client.status().count("queued") < 3 * limits.PART
        assert len(fleet.client.list()) == 3 * limits.PART
        assert fleet.store.command("KEYS", "treeyard:batch*") == []
    else:
        assert (fleet.client.list(), fleet.claim()) == ([], None)
        (staged,) = fleet.store.command("KEYS", "treeyard:batch:*")
        assert fleet.store.command("TTL", staged) > 0


def test_the_most_urgent_of_a_large_batch_is_claimed_first_even_before_all_are_made(fleet):
    sending(fleet.store, [*plain(3 * limits.PART), Contract(id="urgent", prompt="x", priority=1)], 5)
    assert fleet.store.command("EXISTS", "treeyard:backlog")
    assert fleet.claim().task.id == "urgent"
    assert fleet.client.page(limit=1, newest_first=True).tasks[0].id == "urgent"


@pytest.mark.parametrize(
    ("bad", "code"),
    [({"id": "t0"}, "id_conflict"), ({"after": "ghost"}, "unknown_dependency"), ({}, "queue_full")],
)
def test_a_fault_in_the_last_part_leaves_nothing_of_the_others(client, small_parts, bad, code):
    with pytest.raises(TreeyardError) as caught:
        client.enqueue_many([*plain(5), Contract(prompt="other", **bad)], max_queued=5)
    assert (caught.value.code, caught.value.details.get("entry", 6)) == (code, 6)
    assert (client.list(), client.store.command("KEYS", "treeyard:batch*")) == ([], [])


@pytest.mark.parametrize("others", [1, 3])
def test_a_staged_batch_is_refused_if_one_of_its_ids_is_taken_meanwhile(fleet, small_parts, others):
    rest = sending(fleet.store, plain(4), 2)
    fleet.client.enqueue_many([Contract(id=name, prompt="other") for name in ["t1", "a", "b"][:others]])
    with pytest.raises(TreeyardError, match='entry 2: id: "t1" already names a different contract'):
        rest()
    assert len(fleet.client.list()) == others


def test_two_clients_may_send_the_same_batch_at_once(fleet, small_parts):
    rest = sending(fleet.store, plain(6), 2)
    fleet.client.enqueue_many(plain(6))
    fleet.claim()
    assert [task.state for task in rest()] == ["running", *["queued"] * 5]
    assert fleet.client.status().count("queued", "running") == 6


@pytest.mark.parametrize("scripts_run", [1, 2])
def test_a_batch_whose_first_parts_redis_lost_is_not_accepted(client, small_parts, scripts_run):
    rest = sending(client.store, plain(4), scripts_run)
    client.store.command("FLUSHALL")
    with pytest.raises(RedisUnreachable, match="accepted none"):
        rest()
    assert client.list() == []


def test_clients_that_wait_for_a_backlog_take_one_turn_between_them(fleet):
    sending(fleet.store, plain(4 * limits.PART), 5)
    turn = fleet.store.send(next(requests.get(["t0"])))["turn"]
    assert [fleet.store.send(request("backlog", turn=turn))["ours"] for _ in range(3)] == [True, False, False]


def test_a_wait_ends_even_if_the_event_was_dropped_before_it_was_read(fleet, monkeypatch):
    fleet.client.enqueue_many(plain(1, after=fleet.add("root").id))
    read_events = fleet.client.read_events

    def flooded(cursor, block):
        fleet.client.cancel("root")
        fleet.client.enqueue_many([Contract(prompt="x") for _ in range(1000)])
        fleet.store.command("XTRIM", "treeyard:events", "MAXLEN", 1000)
        monkeypatch.undo()
        return read_events(cursor)

    monkeypatch.setattr(fleet.client, "read_events", flooded)
    assert fleet.client.wait("t0", timeout=10).state == "failed"


def test_the_async_client_sends_a_batch_in_parts_too(redis_url, small_parts):
    async def use():
        async with AsyncClient(redis_url) as client:
            return await client.enqueue_many(plain(5)), await client.list()

    assert [[task.id for task in tasks] for tasks in asyncio.run(use())] == [[f"t{n}" for n in range(5)]] * 2
