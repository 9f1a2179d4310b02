import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import islice
from unittest.mock import AsyncMock, Mock

import pytest

from tests.support.simulated_fleet import SimulatedFleet
from tests.support.waiting import until
from tests.web.test_events import frames, told
from treeyard.web.tasks import get_task
from treeyard_queue import AsyncClient, Contract, Task, next_steps
from treeyard_queue.polls import PollTurn


@pytest.mark.parametrize("state", ["failed", "review"])
def test_a_wait_lasts_until_the_task_ends_or_needs_a_person(http, fleet, state):
    fleet.add("a")
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(http.get, "/v1/tasks/a?wait=1m")
        until(lambda: fleet.store.redis.info("clients")["blocked_clients"])
        claim = fleet.claim()
        assert not waited.done()
        claim.fail("timeout", "Slow.") if state == "failed" else fleet.hand_over(claim, review="Asked for.")
        assert waited.result().json()["state"] == state


def test_a_wait_that_runs_out_gives_the_task_and_a_bad_one_is_refused(http, fleet):
    fleet.add("a")
    assert http.get("/v1/tasks/a?wait=0.05").json()["state"] == "queued"
    fleet.claim().postpone("bad_credentials", "No key.", 600)
    assert http.get("/v1/tasks/a?wait=3600").json()["reason"]["code"] == "bad_credentials"
    for wait in ("soon", "-1", "2h", "nan"):
        assert http.get(f"/v1/tasks/a?wait={wait}").json()["error"]["field"] == "wait"


@pytest.fixture
def _labelled(fleet):
    fleet.add("a", labels={"team": "web", "run": 7, "query": "x=é"})
    fleet.add("b", labels={"team": "Web"})
    fleet.add("c", labels={"team": "web", "urgent": False})
    fleet.add("d")


@pytest.mark.usefixtures("_labelled")
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("label=team=web", "ac"),
        ("label=team", "abc"),
        ("label=team=web&label=run=7", "a"),
        ("label=urgent=false", "c"),
        ("label=query=x=é", "a"),
        ("task=d&task=b&task=nobody", "bd"),
        ("task=b&task=c&label=team=web", "c"),
    ],
)
def test_lists_and_events_are_filtered_alike(http, query, expected):
    assert [task["id"] for task in http.get(f"/v1/tasks?{query}").json()["tasks"]] == list(expected)
    with http.stream("GET", f"/v1/events?cursor=0&{query}") as stream:
        events = islice((each for each in frames(stream) if "data" in each), len(expected))
        assert [told(each)[0] for each in events] == list(expected)


@pytest.mark.usefixtures("_labelled")
def test_the_client_filters_and_pages_named_tasks(client):
    first = client.page(task=["a", "d", "c"], limit=2, newest_first=True)
    rest = client.page(task=["a", "d", "c"], cursor=first.next, newest_first=True)
    assert [task.id for task in first.tasks + rest.tasks] == ["d", "c", "a"]
    assert next(client.events("0", label="team=Web")).task == "b"


def test_a_pull_request_that_waits_to_be_merged_needs_a_person(http, fleet):
    fleet.add("a")
    fleet.hand_over(fleet.claim())
    PollTurn(fleet.store, "app", fleet.host).keep()
    waits = {"state": "proposed", "code": "awaiting_merge", "message": "It waits to be merged."}
    fleet.store.redis.hset("treeyard:task:a", mapping=waits)
    assert http.get("/v1/tasks/a?wait=1h", timeout=5).json()["reason"]["code"] == "awaiting_merge"


def test_a_pause_does_not_end_a_wait(http, fleet):
    fleet.add("a")
    fleet.client.pause()
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(http.get, "/v1/tasks/a?wait=1m")
        until(lambda: waited.done() or fleet.store.redis.info("clients")["blocked_clients"])
        fleet.client.cancel("a")
        assert waited.result().json()["state"] == "cancelled"


@pytest.mark.parametrize("code", ["no_workers", "target_red"])
def test_a_hold_that_may_pass_ends_a_wait_once_it_has_lasted(client, redis_url, monkeypatch, code):
    client.enqueue(Contract(id="a", prompt="x", repo="app", agent="script"))
    if code == "target_red":
        SimulatedFleet(client).claim().postpone(code, "The target fails.", 600)
    monkeypatch.setattr("treeyard_queue.next_steps.PATIENCE", 0.05)
    monkeypatch.setattr("treeyard.web.tasks._LOOK_EVERY", 0.02)
    request = Mock(headers={"authorization": ""}, is_disconnected=AsyncMock(return_value=False))

    async def wait():
        async with AsyncClient(redis_url) as reader:
            service = Mock(client=reader, stopping=lambda: False, streaming=nullcontext)
            return await asyncio.wait_for(get_task("a", service, request, 3600), 20)

    assert asyncio.run(wait()).reason.code == code


def test_patience_is_counted_from_when_a_task_was_last_seen_to_move():
    def task(code):
        reason = code and {"code": code, "message": ""}
        return Task(id="a", title="a", branch="a", state="queued", reason=reason)

    patience = next_steps.Patience()
    seen = {0: "no_workers", 59: "target_red", 60: None, 61: "no_workers", 120: "paused", 121: "no_workers"}
    assert [now for now, code in seen.items() if patience.is_out(task(code), now)] == [121]
    assert next_steps.Patience().is_out(task("bad_credentials"), 0)
