"""The HTTP client, against a server that answers as each test says."""

import gzip
import logging
import time
from contextlib import ExitStack
from email.utils import formatdate

import pytest

from tests.forges.front import Front, Response
from treeyard.forges import api as api_module
from treeyard.forges.api import LOG_BYTES, Api, Dialect
from treeyard.forges.faults import ForgeFault, Gone
from treeyard.forges.pace import READS_A_MINUTE, Pace, WriteLimits

TOKEN = "token-of-the-test"


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ExitStack() as stack:

        def start(answer):
            stack.callback((front := Front(answer)).close)
            return front

        yield start


def api_of(front, store=None, token=TOKEN, writes=None):
    dialect = Dialect("/repo", {}, ("per_page", 2), writes or WriteLimits())
    return Api(f"{front.url}/api", dialect, token, "TOKEN", Pace("name", store), 30)


def fault_of(call, *args):
    with pytest.raises(ForgeFault) as raised:
        call(*args)
    assert TOKEN not in raised.value.message
    return raised.value


def test_a_page_that_has_not_changed_is_not_sent_again_and_hides_no_new_one(serve):
    entries = [1, 2]

    def answer(request):
        page = entries[2 * int(request.query.get("page", 1)) - 2 :][:2]
        if request.headers.get("if-none-match") == (tag := f'"{page}"'):
            return Response(304)
        return Response(200, page, {"etag": tag})

    api = api_of(front := serve(answer))
    assert list(api.pages("list", int)) == list(api.pages("list", int)) == [1, 2]
    entries.append(3)
    assert list(api.pages("list", int)) == [1, 2, 3]
    assert [request.status for request in front.requests] == [200, 200, 304, 304, 304, 200]


def test_a_link_gives_only_the_next_query_and_a_list_must_end(serve, monkeypatch):
    monkeypatch.setattr(api_module, "MOST_PAGES", 3)
    other = serve(lambda _: Response(200, []))
    front = serve(lambda _: Response(200, [1], {"link": f'<{other.url}/x?after=a>; rel="next"'}))
    assert "more than 3 pages" in fault_of(list, api_of(front).pages("list", int)).message
    assert ([request.query.get("after") for request in front.requests], other.requests) == (
        [None, "a", "a"],
        [],
    )


def test_the_token_follows_no_redirect_to_another_server(serve, caplog):
    caplog.set_level(logging.DEBUG)
    store = serve(lambda _: Response(200, b"x" * 2 * LOG_BYTES + f"end {TOKEN}".encode()))
    moves = {"/api/repo/old": "/api/repo/new", "/api/repo/away": f"{store.url}/log?signature=abc"}
    front = serve(
        lambda asked: (
            Response(302, headers={"location": moves[asked.path]})
            if asked.path in moves
            else Response(200, 7)
        )
    )
    api = api_of(front)

    assert api.get("old", int) == 7
    assert front.requests[-1].headers["authorization"] == f"Bearer {TOKEN}"
    log = api.tail("away")
    assert log.endswith("xend ***")
    assert len(log) <= LOG_BYTES
    assert "signature" not in fault_of(api.get, "away", int).message
    assert "has moved" in fault_of(api.send, "POST", "old", {"a": 1}).message
    assert ["authorization" in request.headers for request in store.requests] == [False]
    assert TOKEN not in caplog.text


@pytest.mark.parametrize(
    ("response", "seconds"),
    [
        (Response(429, headers={"retry-after": 120}), 120),
        (
            Response(
                429,
                headers={"retry-after": formatdate(1300, usegmt=True), "date": formatdate(1000, usegmt=True)},
            ),
            300,
        ),
        (
            Response(
                403,
                headers={
                    "x-ratelimit-remaining": 0,
                    "x-ratelimit-reset": 1500,
                    "date": formatdate(1000, usegmt=True),
                },
            ),
            500,
        ),
        (Response(403, {"message": "You have exceeded a secondary rate limit."}), 60),
        (Response(429, headers={"retry-after": 10**9}), 3700),
    ],
)
def test_a_limit_that_one_host_meets_is_obeyed_by_all(serve, client, response, seconds):
    front = serve(lambda _: response)
    for host in (api_of(front, client.store), api_of(front, client.store)):
        fault = fault_of(host.get, "thing", int)
        assert (fault.code, fault.seconds) == ("forge_limited", pytest.approx(seconds, abs=20))
        assert not host.pace.has_room()
    assert len(front.requests) == 1


def test_writes_are_spaced_and_counted_across_hosts(serve, client):
    front, limits = serve(lambda _: Response(200, 1)), WriteLimits(0.1, creations_an_hour=2)
    hosts, began = [api_of(front, client.store, writes=limits) for _ in range(3)], time.monotonic()
    for host, method in zip(hosts, ("POST", "PATCH", "POST"), strict=True):
        host.send(method, "thing", {})
    assert front.requests[-1].at - began >= 0.19
    fault = fault_of(hosts[1].send, "POST", "thing", {})
    assert (fault.code, fault.seconds) == ("forge_limited", pytest.approx(3600, abs=60))
    assert hosts[1].get("thing", int) == 1


def test_reads_that_can_wait_leave_room_for_the_rest():
    pace = Pace("name", None)
    pace.note_quota(999, 5000, 100)
    assert not pace.has_room()
    pace.note_quota(5000, 5000, 100)
    sent = 0
    while pace.has_room() and sent < 1000:
        sent += pace.take_turn() == 0
    assert (sent, pace.take_turn()) == (READS_A_MINUTE, 0)


def test_a_thing_is_gone_only_if_its_repo_is_there(serve):
    visible = {"/api/repo"}
    api = api_of(serve(lambda asked: Response(200 if asked.path in visible else 404, {})))
    assert isinstance(fault_of(api.get, "thing", int), Gone)
    visible.clear()
    assert fault_of(api.get, "thing", int).code == fault_of(api.look_up, "thing", int).code == "forge_denied"


def test_a_reply_of_no_use_is_a_wait_that_names_the_cause(serve, monkeypatch):
    monkeypatch.setattr(api_module, "MOST_BYTES", 1000)
    replies = {
        "page": Response(200, b"<html>Sign in</html>"),
        "bomb": Response(200, gzip.compress(b" " * 100_000), {"content-encoding": "gzip"}),
        "echo": Response(422, {"message": f"Bad header: {TOKEN}"}),
        "loop": Response(302, headers={"location": "loop"}),
        "dead": None,
    }
    api = api_of(serve(lambda asked: replies[asked.path.rpartition("/")[2]]))
    for path, words in {
        "page": "api_url",
        "bomb": "the most",
        "echo": "header: ***",
        "loop": "302",
        "dead": "reached",
    }.items():
        assert words in fault_of(api.get, path, int).message


@pytest.mark.parametrize(("token", "words"), [("", "is not set"), (f"{TOKEN}\nx", "no token has")])
def test_a_token_that_cannot_be_one_is_not_sent(serve, token, words):
    front = serve(lambda _: Response(200, 1))
    fault = fault_of(api_of(front, token=token).get, "thing", int)
    assert (fault.code, words in fault.message, front.requests) == ("forge_denied", True, [])
