"""No part of a request is ignored, and one with a key acts once."""

import pytest

from tests.web.test_tasks import refused
from treeyard_queue.status import Car


def keyed(key):
    return {"Idempotency-Key": key}


def test_every_route_refuses_a_parameter_or_a_body_that_it_would_not_read(http, fleet, client):
    fleet.add("a")
    routes = [
        (method, path.replace("{id}", "a"))
        for path, methods in http.get("/openapi.json").json()["paths"].items()
        for method in methods
        if path.startswith("/v1/")
    ]
    assert len(routes) > 15
    for method, path in routes:
        with http.stream(method, path, params={"nonsense": 1}) as response:
            assert response.status_code == 422, path
            response.read()
            assert refused(response)[2] == "nonsense", path
        with http.stream(method, path, json={"nonsense": 1}) as response:
            assert response.status_code == 422, path

    assert [task.state for task in client.list()] == ["queued"]
    assert not client.status().paused
    assert refused(http.get("/v1/tasks?state=failed&state=queued"))[2] == "state"
    assert "did you mean" in http.get("/v1/tasks/a/logs?curser=0").text


@pytest.mark.parametrize("how", [{"json": {"sweep": True}}, {"params": {"sweep": "true"}}])
def test_landings_are_paused_by_the_body_or_by_the_query(http, how):
    def paused(response):
        return response.json()["paused"], response.json()["sweep_paused"]

    assert paused(http.post("/v1/pause", **how)) == (False, True)
    assert paused(http.post("/v1/pause", json={})) == (True, True)
    assert paused(http.post("/v1/resume", **how)) == (True, False)
    assert refused(http.post("/v1/pause?sweep=false", json={"sweep": True}))[2] == "sweep"


def test_events_can_be_those_of_one_task(http, fleet):
    fleet.add("other")
    fleet.add("mine")
    with http.stream("GET", "/v1/events?cursor=0&task=mine") as stream:
        assert '"task":"mine"' in next(line for line in stream.iter_lines() if line.startswith("data:"))


def test_contracts_with_no_id_that_are_sent_again_with_their_key_are_the_same_tasks(http, client):
    batch = [{"prompt": "Same"}, {"prompt": "Same", "id": None}, {"prompt": "Same", "id": "named"}]
    first, again, other = (
        [task["id"] for task in http.post("/v1/tasks", json=batch, headers=keyed(key)).json()]
        for key in ("one", "one", "two")
    )

    assert first == again
    assert set(first) & set(other) == {"named"}
    assert len(client.list()) == 5
    assert refused(http.post("/v1/tasks", json={"prompt": "New"}, headers=keyed("one")))[:2] == (
        422,
        "key_reused",
    )


def test_a_decision_that_is_sent_again_with_its_key_gets_its_first_answer(http, fleet, client):
    fleet.add("a")
    first = http.post("/v1/tasks/a/cancel", headers=keyed("stop"))
    http.post("/v1/pause", headers=keyed("pause"))
    client.retry("a")
    client.resume()

    assert http.post("/v1/tasks/a/cancel", headers=keyed("stop")).json() == first.json()
    assert not http.post("/v1/pause", headers=keyed("pause")).json()["paused"]
    assert client.get("a").state == "queued"
    assert refused(http.post("/v1/tasks/a/retry", headers=keyed("stop")))[1] == "key_reused"


def test_a_503_calls_a_request_safe_to_repeat_only_if_it_is(http, client):
    client.store.command("REPLICAOF", "127.0.0.1", "0")
    try:
        bare = http.post("/v1/tasks", json={"prompt": "x"})
        with_key = http.post("/v1/tasks", json={"prompt": "x"}, headers=keyed("k"))
    finally:
        client.store.command("REPLICAOF", "NO", "ONE")

    assert (bare.status_code, with_key.status_code) == (503, 503)
    assert "safe" not in bare.text
    assert "Idempotency-Key" in bare.text
    assert "safe to send again" in with_key.text


SEARCHES = {
    "prompt": [],
    "labels": [],
    '"hello"': ["quoted"],
    "c:\\temp": ["quoted"],
    "émile": ["accents", "decomposed"],
    "ΟΔΌΣ": ["accents"],
    "ticket": ["labelled"],
    "48213": ["labelled"],
    "%d": [],
    "Gate lint": ["broken"],
    "gate_failed": ["broken"],
    "run treeyard doctor": ["broken"],
}


def test_search_matches_the_text_that_people_see(http, fleet):
    fleet.add("broken")
    fleet.claim().fail("gate_failed", "Gate lint failed. Run `treeyard doctor`.")
    fleet.add("quoted", prompt='Say "Hello" in C:\\temp')
    fleet.add("accents", title="For Émile", prompt="οδός")
    fleet.add("decomposed", prompt="E\u0301mile")
    fleet.add("labelled", labels={"ticket": {"numbers": [48213, None]}})

    def found(text):
        return [task["id"] for task in http.get("/v1/tasks", params={"search": text}).json()["tasks"]]

    assert {text: found(text) for text in SEARCHES} == SEARCHES


def test_the_status_drops_a_block_and_a_car_as_soon_as_they_are_out_of_date(http, fleet, client):
    def sweep():
        return http.get("/v1/status").json()["sweeps"]["app"]

    for name in "ab":
        fleet.add(name)
        fleet.hand_over(fleet.claim())
    sweeper = fleet.sweeper()
    sweeper.report(tip="1" * 40)
    sweeper.release(block=("target_red", "It is red."))
    sweeper = fleet.sweeper()
    sweeper.report(tip="1" * 40)
    assert sweep()["blocked"]["code"] == "target_red"

    sweeper.report(tip="2" * 40)
    assert (sweep()["blocked"], sweep()["tip"]) == (None, "2" * 40)
    sweeper.release(block=("target_red", "It is red again."))
    assert http.post("/v1/resume").json()["sweeps"]["app"]["blocked"] is None
    sweeper = fleet.sweeper()
    sweeper.release(block=("remote_unreachable", "It is away."))
    fleet.sweeper().report(train=[Car(id="a", state="waiting"), Car(id="b", state="gating")])
    client.cancel("a")
    assert (sweep()["blocked"], sweep()["train"]) == (None, [{"id": "b", "state": "gating"}])


def test_the_report_and_a_list_go_back_as_far_as_they_are_asked(http, fleet):
    fleet.add("a")
    fleet.claim().fail("timeout", "Too slow.")

    assert [cause["code"] for cause in http.get("/v1/report").json()["failed"]] == ["timeout"]
    assert len(http.get("/v1/tasks?since=1h").json()["tasks"]) == 1
    assert http.get("/v1/tasks/a/next").json()[0]["command"].startswith("treeyard ")
    for route in ("report", "tasks"):
        assert refused(http.get(f"/v1/{route}?since=soon")) == (422, "invalid_request", "since")
