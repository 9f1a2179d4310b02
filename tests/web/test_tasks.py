import json

import pytest

from tests.web.serving import ONE_REPO, serving


def refused(response):
    error = response.json()["error"]
    assert error["message"]
    return response.status_code, error["code"], error.get("field")


def in_review(fleet, task_id, change="first"):
    fleet.add(task_id)
    offer(fleet, change)


def offer(fleet, change):
    claim = fleet.claim()
    claim.progress("gates", diff=f"+{change}\n")
    fleet.hand_over(claim, change, review="It asks for approval.")


def test_one_contract_is_answered_with_one_task_and_an_array_with_an_array(http, client):
    one = http.post("/v1/tasks", json={"prompt": "Fix it", "labels": {"ticket": [1, "é"]}})
    many = http.post("/v1/tasks", json=[{"id": "b", "prompt": "Fix more"}])
    wrapped = http.post("/v1/tasks", json={"contracts": [{"id": "c", "prompt": "And more"}]})

    assert (one.status_code, many.status_code) == (201, 201)
    assert one.json()["labels"] == {"ticket": [1, "é"]}
    assert [(task["id"], task["repo"], task["state"]) for task in many.json()] == [("b", "app", "queued")]
    assert [task["id"] for task in wrapped.json()] == ["c"]
    assert http.get("/v1/tasks/b").json() == client.get("b").model_dump(mode="json")


def test_a_contract_sent_again_is_one_task_and_another_under_its_id_conflicts(http, client):
    for _ in range(2):
        assert http.post("/v1/tasks", json={"id": "a", "prompt": "Same"}).is_success
    other = http.post("/v1/tasks", json={"id": "a", "prompt": "Other"})

    assert refused(other) == (409, "id_conflict", "id")
    assert [task.contract.prompt for task in client.list()] == ["Same"]


def test_a_body_saved_by_a_windows_editor_and_sent_by_plain_curl_is_read(http):
    body = '\ufeff\r\n{"id": "a",\r\n"prompt": "Fix it"}\r\n'.encode()
    sent = http.post("/v1/tasks", content=body, headers={"Content-Type": "application/x-www-form-urlencoded"})
    assert sent.json()["id"] == "a"


@pytest.mark.parametrize(
    ("contract", "code", "field"),
    [
        ({}, "invalid_contract", "prompt"),
        ({"prompt": "x", "alow": ["src"]}, "invalid_contract", "alow"),
        ({"prompt": "x", "id": "a..b"}, "invalid_contract", "id"),
        ({"prompt": "x", "budget_usd": 1}, "invalid_contract", "budget_usd"),
        ({"prompt": "x", "repo": "ap"}, "unknown_repo", "repo"),
        ({"prompt": "x", "agent": "nobody"}, "unknown_agent", "agent"),
        ({"prompt": "x", "after": ["nothing"]}, "unknown_dependency", "after"),
    ],
)
def test_a_bad_contract_names_its_field_and_none_of_its_batch_is_taken(http, client, contract, code, field):
    sent = http.post("/v1/tasks", json=[{"prompt": "Good"}, contract])

    assert refused(sent) == (422, code, field)
    assert sent.json()["error"]["entry"] == 2
    assert client.list() == []


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b"{", b"7", b"\xff", b"[" * 100_000, b'{"prompt": "a", "prompt": "b"}', rb'{"\ud800": 1}'],
    ids=lambda body: repr(body[:20]),
)
def test_a_body_that_holds_no_contract_is_refused(http, body):
    assert refused(http.post("/v1/tasks", content=body))[:2] == (422, "invalid_contract")


@pytest.mark.parametrize("field", ["prompt", "title", "allow", "labels"])
def test_half_of_an_emoji_is_refused_before_anything_is_taken(http, client, field):
    half = "cut short \ud83d"
    body = json.dumps({"prompt": "x", field: {"note": half} if field == "labels" else half})

    assert http.post("/v1/tasks", content=body).status_code == 422
    assert client.list() == []


def test_a_full_queue_says_to_come_back(tmp_path, redis_url):
    with serving(tmp_path, redis_url, f"max_queued = 2\n{ONE_REPO}") as server:
        sent = [server.http.post("/v1/tasks", json={"id": name, "prompt": "x"}) for name in "abca"]

    assert [each.status_code for each in sent] == [201, 201, 429, 201]
    assert refused(sent[2])[1] == "queue_full"
    assert sent[2].headers["Retry-After"]


def test_a_server_with_no_repos_of_its_own_goes_by_what_workers_announced(tmp_path, redis_url, fleet):
    with serving(tmp_path, redis_url, "") as server:
        assert server.http.post("/v1/tasks", json={"prompt": "x"}).json()["repo"] == "app"
        assert refused(server.http.post("/v1/tasks", json={"prompt": "x", "repo": "b"}))[1] == "unknown_repo"


def test_pages_give_each_task_once(http):
    ids = [f"t{number}" for number in range(7)]
    http.post("/v1/tasks", json=[{"id": each, "prompt": f"About {each}!"} for each in ids])
    seen, query = [], {"limit": 3}
    while query.get("cursor", True):
        page = http.get("/v1/tasks", params=query).json()
        seen.append([task["id"] for task in page["tasks"]])
        query["cursor"] = page["next"]

    assert seen == [ids[:3], ids[3:6], ids[6:]]
    assert [task["id"] for task in http.get("/v1/tasks?search=T4!&state=Queued").json()["tasks"]] == ["t4"]
    assert http.get("/v1/tasks?newest_first=true&limit=1").json()["tasks"][0]["id"] == "t6"


@pytest.mark.parametrize("query", ["state=finished", "limit=0", "limit=1001", "cursor=x", "status=failed"])
def test_a_bad_query_names_its_field(http, query):
    assert refused(http.get(f"/v1/tasks?{query}")) == (422, "invalid_request", query.partition("=")[0])


def test_what_does_not_exist_is_not_found(http):
    for part in ("", "/logs", "/diff", "/history", "/nonsense"):
        assert refused(http.get(f"/v1/tasks/nobody{part}"))[:2] == (404, "not_found")
    for action in ("approve", "reject", "retry", "cancel"):
        assert refused(http.post(f"/v1/tasks/nobody/{action}"))[:2] == (404, "not_found")
    assert refused(http.get("/v1/tasks/nobody/cancel"))[:2] == (405, "method_not_allowed")


def test_only_the_change_that_was_shown_is_approved(http, fleet):
    in_review(fleet, "a")
    shown = http.get("/v1/tasks/a/diff").json()
    assert http.post("/v1/tasks/a/reject", json={"feedback": "Again"}).json()["state"] == "queued"
    assert http.get("/v1/tasks/a/diff").json()["change"] is None
    offer(fleet, "second")

    assert (shown["diff"], shown["change"]) == ("+first\n", "first")
    assert refused(http.post("/v1/tasks/a/approve", json={"change": "first"}))[:2] == (409, "change_moved")
    assert http.post("/v1/tasks/a/approve", json={"change": "second"}).json()["state"] == "merging"


def test_feedback_that_cannot_be_read_does_not_fail_the_task(http, fleet, client):
    in_review(fleet, "a")

    assert refused(http.post("/v1/tasks/a/reject", json={"feedbak": "x"}))[2] == "feedbak"
    assert "Content-Type" in http.post("/v1/tasks/a/reject", data={"feedback": "x"}).text
    assert client.get("a").state == "review"
    assert http.post("/v1/tasks/a/reject").json()["state"] == "failed"


def test_a_task_is_cancelled_and_retried_until_it_is_too_late(http, fleet):
    fleet.add("a")
    assert http.post("/v1/tasks/a/cancel").json()["state"] == "cancelled"
    assert http.post("/v1/tasks/a/retry").json()["state"] == "queued"
    assert refused(http.post("/v1/tasks/a/approve"))[:2] == (409, "wrong_state")
    fleet.hand_over(fleet.claim())
    fleet.land_ready()

    assert refused(http.post("/v1/tasks/a/cancel"))[:2] == (409, "too_late")
    states = [step["state"] for step in http.get("/v1/tasks/a/history").json()]
    assert states[-5:] == ["cancelled", "queued", "running", "merging", "landed"]


def test_a_log_is_read_in_parts_until_its_task_has_ended(http, fleet, client):
    fleet.add("a")
    claim = fleet.claim()
    client.store.append_log("a", [("agent", "one\n")])
    first = http.get("/v1/tasks/a/logs").json()
    client.store.append_log("a", [("gate:test", "two\n")])
    claim.fail("gate_failed", "Red.")
    second = http.get("/v1/tasks/a/logs", params={"cursor": first["next"], "wait": 5}).json()
    last = http.get("/v1/tasks/a/logs", params={"cursor": second["next"]}).json()

    parts = [([chunk["text"] for chunk in part["chunks"]], part["ended"]) for part in (first, second, last)]
    assert parts == [(["one\n"], False), (["two\n"], False), ([], True)]


def test_the_fleet_is_paused_and_capped(http, fleet):
    fleet.add("a")
    assert http.post("/v1/pause").json()["paused"]
    assert fleet.claim() is None
    http.post("/v1/resume")
    assert fleet.claim()
    assert http.post("/v1/limit", json={"limit": 9}).json()["slots"] == {"limit": 9, "in_use": 1}
    assert refused(http.post("/v1/limit", json={"limit": -1})) == (422, "invalid_request", "limit")


def test_a_task_is_told_retried_with_no_agent_and_settled(http, fleet, client):
    fleet.add("a", allow=["src"])
    fleet.claim().fail("out_of_scope", "It changes docs.")

    assert refused(http.post("/v1/tasks/a/tell", json={"text": " "})) == (422, "invalid_request", "text")
    assert refused(http.post("/v1/tasks/a/tell", json={"text": "x", "allow": "../up"}))[2] == "allow"
    told = http.post("/v1/tasks/a/tell", json={"text": "Go on.", "allow": "docs"}).json()
    assert (told["state"], told["also_allowed"]) == ("queued", ["docs"])
    assert http.get("/v1/tasks/a/history").json()[-1]["said"] == {"text": "Go on.", "allow": ["docs"]}
    claim = fleet.claim()
    claim.progress(workspace="/kept")
    claim.fail("gate_failed", "Red.")
    assert http.post("/v1/tasks/a/retry", json={"no_agent": True}).json()["no_agent"]
    assert http.post("/v1/tasks/a/done").json()["state"] == "done"
    assert http.post("/v1/tasks", json={"prompt": "Why?", "ask": True}).json()["contract"]["ask"]
