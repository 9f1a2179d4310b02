from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.waiting import until
from tests.web.serving import ONE_REPO, TOKEN, serving
from treeyard.settings import load_settings
from treeyard.settings.live import apply

TOKENS = {
    "viewer": "read",
    "ci": "submit",
    "other": "submit",
    "ops": "admin",
    "twin": "admin",
    "unset": "admin",
}
VALUES = {"viewer": "v-token", "ci": "c-token", "other": "o-token", "ops": "a-token", "twin": TOKEN}
CONFIG = ONE_REPO + "".join(
    f'[http.tokens.{n}]\ntoken_env = "T_{n}"\nrole = "{r}"\n' for n, r in TOKENS.items()
)
ANYONE, ADMINS = {"viewer", "ci", "other", "ops", "admin"}, {"ops", "admin"}
POSTS = {
    "/v1/tasks": (ANYONE - {"viewer"}, {"prompt": "x"}),
    "/v1/tasks/{id}/tell": (ADMINS | {"ci"}, {"text": "More"}),
    "/v1/tasks/{id}/retry": (ADMINS | {"ci"}, None),
    "/v1/tasks/{id}/cancel": (ADMINS | {"ci"}, None),
    "/v1/tasks/{id}/done": (ADMINS | {"ci"}, None),
    "/v1/tasks/{id}/approve": (ADMINS, None),
    "/v1/tasks/{id}/reject": (ADMINS, None),
    "/v1/pause": (ADMINS, None),
    "/v1/resume": (ADMINS, None),
    "/v1/limit": (ADMINS, {"limit": 3}),
}


pytestmark = pytest.mark.slow


@pytest.fixture
def http(tmp_path, redis_url, monkeypatch):
    for name, value in VALUES.items():
        monkeypatch.setenv(f"T_{name}", value)
    with serving(tmp_path, redis_url, CONFIG) as server:
        apply(load_settings(tmp_path / "treeyard.toml"), asked=True)
        yield server.http


def of(name, **more):
    return {"Authorization": f"Bearer {VALUES.get(name, TOKEN)}", **more}


def test_each_route_against_each_role(http, fleet, client):
    paths = http.get("/openapi.json").json()["paths"]
    assert {path for path in paths if "post" in paths[path]} == POSTS.keys()
    for number, (path, method, name) in enumerate((p, m, n) for p in paths for m in paths[p] for n in ANYONE):
        allowed, body = POSTS[path] if method == "post" else (ANYONE, None)
        task = http.post("/v1/tasks", json={"id": f"t{number}", "prompt": "x"}, headers=of("ci")).json()["id"]
        if path.endswith(("approve", "reject")):
            fleet.hand_over(fleet.claim(), review="Asked for.")
        else:
            client.cancel(task)
        before = client.cursor(), client.history(task)
        with http.stream(method, path.replace("{id}", task), json=body, headers=of(name)) as answer:
            assert answer.status_code in ((200, 201) if name in allowed else (403,)), (path, name)
        assert name in allowed or (client.cursor(), client.history(task)) == before
        client.resume()
        for queued in client.list("queued") if method == "post" else ():
            client.cancel(queued.id)


def test_a_submitter_cannot_widen_a_scope_end_a_wait_or_adopt_a_task(http, fleet):
    contract = {"id": "a", "prompt": "x", "allow": ["src"]}
    http.post("/v1/tasks", json=contract, headers=of("ci"))
    fleet.claim().postpone("rate_limited", "Later.", 600, hold_agent=True)
    assert http.post("/v1/tasks", json=contract, headers=of("other")).json()["enqueued_by"] == "ci"
    widen = {"text": "More", "allow": ["docs"]}
    refused = [
        http.post("/v1/tasks/a/tell", json=widen, headers=of("ci")),
        http.post("/v1/tasks/a/retry", headers=of("ci")),
    ]
    assert [answer.json()["error"]["code"] for answer in refused] == ["forbidden"] * 2
    assert http.post("/v1/tasks/a/tell", json=widen, headers=of("ops")).json()["also_allowed"] == ["docs"]


def test_the_timeline_says_who_did_what(http, fleet, client):
    batch = [{"id": f"t{n}", "prompt": "x", "after": ["t0"] * (n == 1)} for n in range(600)]
    assert {t["enqueued_by"] for t in http.post("/v1/tasks", json=batch, headers=of("ci")).json()} == {"ci"}
    http.post("/v1/tasks/t0/cancel", headers=of("ci"))
    http.post("/v1/tasks/t0/retry", headers=of("ops"))
    fleet.hand_over(fleet.claim(), review="Asked for.")
    http.post("/v1/tasks/t0/approve")
    steps = [(step.state, step.by) for step in client.history("t0")]
    assert steps == [
        ("cancelled", "ci"),
        ("queued", "ops"),
        ("running", None),
        ("review", None),
        ("merging", "admin"),
    ]
    assert {step.by for step in client.history("t1")} == {None}


def test_one_tokens_idempotency_key_is_not_anothers(http):
    sent = [
        http.post("/v1/tasks", json={"prompt": "x"}, headers=of(n, **{"Idempotency-Key": "1"}))
        for n in ("ci", "other")
    ]
    assert [answer.json()["enqueued_by"] for answer in sent] == ["ci", "other"]


def test_an_unset_token_admits_nobody(http):
    assert http.get("/v1/status", headers={"Authorization": "Bearer"}).status_code == 401


def test_saving_the_config_takes_rights_away_at_once_and_gives_none(http, tmp_path):
    file = tmp_path / "treeyard.toml"
    kept = file.read_text().replace('[http.tokens.other]\ntoken_env = "T_other"\nrole = "submit"\n', "")
    with http.stream("GET", "/v1/events", headers=of("other")) as stream:
        file.write_text(
            kept.replace('"read"', '"Admin"').replace('"T_ops"\nrole = "admin"', '"T_ops"\nrole = "read"')
        )
        stream.read()
    statuses = [http.post("/v1/pause", headers=of(name)).status_code for name in ("other", "ops", "viewer")]
    assert statuses == [401, 403, 403]


def test_a_submitters_retry_that_is_sent_twice_gets_its_first_answer(http, client):
    http.post("/v1/tasks", json={"id": "a", "prompt": "x"}, headers=of("ci"))
    client.cancel("a")
    first, again = (
        http.post("/v1/tasks/a/retry", headers=of("ci", **{"Idempotency-Key": "1"})) for _ in "12"
    )
    assert (again.status_code, again.json()) == (200, first.json())


def test_a_submitter_cannot_lift_a_block_on_the_forge(http, fleet):
    redis = fleet.store.redis
    http.post("/v1/tasks", json={"id": "a", "prompt": "x"}, headers=of("ci"))
    fleet.hand_over(fleet.claim())
    redis.hset("treeyard:task:a", "presenting", 1)
    redis.hset("treeyard:forge:app", "block", '{"code": "forge_denied", "message": "No."}')
    assert http.post("/v1/tasks/a/retry", headers=of("ci")).status_code == 403
    assert redis.hexists("treeyard:forge:app", "block")
    http.post("/v1/tasks/a/retry", headers=of("ops"))
    assert not redis.hexists("treeyard:forge:app", "block")


def test_a_wait_ends_when_its_token_is_removed(http, fleet, tmp_path):
    fleet.add("a")
    file = tmp_path / "treeyard.toml"
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(http.get, "/v1/tasks/a?wait=1m", headers=of("viewer"), timeout=15)
        until(lambda: fleet.store.redis.info("clients")["blocked_clients"])
        file.write_text(
            file.read_text().replace('[http.tokens.viewer]\ntoken_env = "T_viewer"\nrole = "read"', "")
        )
        assert waited.result().json()["state"] == "queued"
