import re
import socket
import stat
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from tests.web.serving import TOKEN
from treeyard.settings import Settings
from treeyard.web.access import sign_in_link, token_of
from treeyard.web.guard import MAX_BODY_BYTES
from treeyard_queue import InvalidInput


@pytest.fixture
def stranger(server):
    with httpx.Client(base_url=server.url, trust_env=False) as http:
        yield http


def test_every_route_needs_the_token_but_the_three_public_ones(stranger):
    paths = stranger.get("/openapi.json").json()["paths"]
    asked = {(m, path): stranger.request(m, path.replace("{id}", "a")) for path in paths for m in paths[path]}

    assert len(asked) > 15
    assert {path for (_, path), answer in asked.items() if answer.status_code != 401} == {
        "/healthz",
        "/metrics",
    }
    assert {path for m, path in asked if paths[path][m].get("security") == []} == {"/healthz", "/metrics"}


@pytest.mark.parametrize(
    "request_parts",
    [
        {"headers": {"Authorization": "Bearer"}},
        {"headers": {"Authorization": f"Bearer {TOKEN}x"}},
        {"headers": {"Authorization": f"Bearer {TOKEN[:-1]}"}},
        {"headers": {"Authorization": "Bearer é".encode()}},
        {"headers": {"Cookie": f"token={TOKEN}"}},
        {"params": {"token": TOKEN}},
    ],
)
def test_only_the_right_token_in_the_header_counts(stranger, client, request_parts):
    answer = stranger.post("/v1/tasks", json={"prompt": "x"}, **request_parts)

    assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert client.list() == []


def test_no_other_site_is_allowed_to_send_the_header(stranger):
    asking = {"Origin": "http://other.example", "Access-Control-Request-Method": "POST"}
    assert "access-control-allow-origin" not in stranger.options("/v1/tasks", headers=asking).headers


def test_the_page_may_load_nothing_from_elsewhere_and_may_not_be_framed(stranger):
    policy = stranger.get("/").headers["Content-Security-Policy"]
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))


def test_every_reference_in_the_schema_resolves(stranger):
    schema = stranger.get("/openapi.json")
    named = set(re.findall(r'"#/components/schemas/([^"]+)"', schema.text))
    assert {"Contract", "Task", "Refusal"} <= named <= schema.json()["components"]["schemas"].keys()


def test_a_body_that_is_too_large_is_refused_before_it_is_sent(server):
    host, port = server.address.split(":")
    head = f"Host: x\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {MAX_BODY_BYTES + 1}\r\n\r\n"
    with socket.create_connection((host, port)) as connection:
        connection.sendall(f"POST /v1/tasks HTTP/1.1\r\n{head}".encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("path", ["/v1/tasks", "/v1/tasks/a/reject"])
def test_a_body_of_unstated_length_is_refused_at_the_limit(http, path):
    answer = http.post(path, content=(b" " * (MAX_BODY_BYTES // 16) for _ in range(17)))
    assert (answer.status_code, answer.json()["error"]["code"]) == (413, "too_large")


def test_a_token_is_made_once_and_kept_private(tmp_path):
    token = token_of(Settings(home=tmp_path))

    assert len(token) >= 43
    assert token_of(Settings(home=tmp_path)) == token
    assert stat.S_IMODE((tmp_path / "token").stat().st_mode) == 0o600


def test_an_emptied_token_file_does_not_open_the_server(tmp_path):
    (tmp_path / "token").write_text("\n")
    with pytest.raises(InvalidInput, match="not empty"):
        token_of(Settings(home=tmp_path))


@pytest.mark.parametrize(
    ("address", "reached"),
    [("0.0.0.0:80", "127.0.0.1:80"), ("[::]:80", "[::1]:80"), ("build.example:80", "build.example:80")],
)
def test_the_link_carries_the_token_where_no_server_sees_it(address, reached):
    link = urlsplit(sign_in_link(Settings(http={"token": "a+b&c #d"}), address))
    assert (link.netloc, link.query, parse_qs(link.fragment)) == (reached, "", {"token": ["a+b&c #d"]})
