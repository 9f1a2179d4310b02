import json
from contextlib import ExitStack

import httpx
import redis

from tests.support.waiting import until
from treeyard.web.service import MAX_STREAMS
from treeyard_queue import keys


def frames(response):
    fields = {}
    for line in response.iter_lines():
        if line:
            fields.update([line.split(": ", 1)])
        else:
            yield fields
            fields = {}


def told(frame):
    event = json.loads(frame["data"])
    assert event["cursor"] == frame["id"]
    return event["task"], event["state"]


def test_a_stream_starts_from_now_and_a_resumed_one_misses_nothing(http, fleet, client):
    fleet.add("before")
    with http.stream("GET", "/v1/events") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        stream = frames(response)
        opening = next(stream)
        fleet.add("during")
        last = next(stream)
    client.cancel("during")

    assert told(last) == ("during", "queued")
    for resume_from, expected in ((last, "cancelled"), (opening, "queued")):
        with http.stream("GET", "/v1/events?cursor=0", headers={"Last-Event-ID": resume_from["id"]}) as again:
            assert told(next(each for each in frames(again) if "data" in each)) == ("during", expected)


def test_a_cursor_that_is_no_longer_kept_is_refused_rather_than_skipped(http, fleet, client, redis_url):
    fleet.add("a")
    cursor = client.cursor()
    fleet.add("b")
    fleet.add("c")
    with redis.Redis.from_url(redis_url) as connection:
        connection.xtrim(keys.EVENTS, 1, approximate=False)

    assert http.get("/v1/events", params={"cursor": cursor}).status_code == 410
    assert http.get("/v1/events?cursor=soon").json()["error"]["field"] == "cursor"


def test_streams_are_limited_and_closed_ones_free_their_place(server):
    with httpx.Client(
        headers=server.http.headers, limits=httpx.Limits(), trust_env=False, timeout=60
    ) as http:

        def opened(stack):
            return stack.enter_context(http.stream("GET", f"{server.url}/v1/events")).status_code

        with ExitStack() as stack:
            assert 429 in [opened(stack) for _ in range(MAX_STREAMS + 1)]
            assert server.http.get("/v1/status").is_success
        with ExitStack() as stack:
            until(lambda: opened(stack) == 200)
