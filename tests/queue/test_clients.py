import asyncio
import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.queue.test_enqueue import refusal
from tests.support.simulated_fleet import SimulatedFleet
from treeyard_queue import AsyncClient, Client, Contract, RedisUnreachable, WaitTimeout


def test_wait_returns_when_the_task_ends(client):
    fleet = SimulatedFleet(client)
    fleet.add("a")
    with pytest.raises(WaitTimeout):
        client.wait("a", timeout=0.05)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.wait, "a", 60)
        fleet.hand_over(fleet.claim())
        fleet.land_ready()
    assert waiting.result().state == "landed"
    assert set(waiting.result().timings) == {"queued", "provision", "sweep"}
    assert [step.state for step in client.history("a")] == ["running", "merging", "landed"]


def test_events_resume_from_a_cursor_and_say_when_some_were_dropped(client):
    fleet = SimulatedFleet(client)
    fleet.add("a")
    cursor = client.cursor()
    client.cancel("a")
    event = next(client.events(cursor))
    assert (event.task, event.state) == ("a", "cancelled")
    client.store.command("XTRIM", "treeyard:events", "MAXLEN", 1)
    assert refusal(client.events, cursor).code == "cursor_expired"


def test_the_async_client_does_the_same(client, redis_url):
    async def use():
        async with AsyncClient(redis_url) as yard:
            task = await yard.enqueue(Contract(prompt="x"))
            waiting = asyncio.create_task(yard.wait(task.id, 60))
            await yard.cancel(task.id)
            return (await waiting).state, (await anext(yard.events("0"))).state, len(await yard.list())

    assert asyncio.run(use()) == ("cancelled", "queued", 1)
    for name, method in vars(Client).items():
        if not name.startswith("_"):
            twin = inspect.signature(getattr(AsyncClient, name))
            assert twin.parameters == inspect.signature(method).parameters


def test_an_unreachable_redis_is_named_without_its_password(tmp_path):
    error = refusal(Client(f"unix://:hunter2@{tmp_path}/none").status)
    assert isinstance(error, RedisUnreachable)
    assert f"{tmp_path}/none" in error.message
    assert "hunter2" not in error.message


def test_metrics_hold_counts_and_cumulative_buckets(client):
    client.store.count("things", 2, kind="a")
    for value in (0.2, 3, 10**6):
        client.store.observe("sizes", value, kind="a")
    metrics = client.metrics()
    assert [(s.name, s.labels, s.value) for s in metrics.counters] == [("things", {"kind": "a"}, 2)]
    buckets = dict(metrics.histograms[0].buckets)
    assert (buckets["0.1"], buckets["0.25"], buckets["4"], buckets["+Inf"]) == (0, 1, 2, 3)


def test_importing_the_clients_loads_no_worker_or_web_code():
    code = "from treeyard_queue import Client, AsyncClient, Contract; import sys; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "redis" in loaded
    assert not loaded & {"treeyard", "rq", "sh", "fastapi", "yaml"}
