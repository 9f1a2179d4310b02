"""The relay, between a plain HTTP client and a provider of the test's own on loopback."""

import gzip
import json
import socket
import ssl
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.agents.standin import certified
from treeyard.agents.relay import open_relay, policy
from treeyard.agents.relay.policy import Refused

KEY = "sk-real-key-0123456789abcdef"
PATH = "/v1/messages?beta=true"
OWN_TOOL = {"name": "Bash", "input_schema": {"properties": {"image_url": {"type": "string"}}}}
ADDRESS = "https://elsewhere.invalid/?data"
PLAIN = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Provider(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["content-length"]))
        self.server.seen.append((self.path, self.headers, self.body))
        self.server.answer(self)

    def do_CONNECT(self):
        """As a company's proxy does, it answers in the provider's name with a certificate of its own."""
        self.server.seen.append((self.path, self.headers, b""))
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            Provider(inner, self.client_address, self.server)
        self.close_connection = True

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in (headers | {"transfer_encoding": "chunked"}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def pieces(self, *pieces):
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def reply(self, status=200, *pieces, **headers):
        self.begin(status, **headers)
        self.pieces(*pieces, b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.seen, server.answer = [], lambda handler: handler.reply(200, b"{}")
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def through():
    """Makes a client that holds the placeholder."""
    with ExitStack() as stack:

        def client(upstream, reach="model", key=KEY, **route):
            run = stack.enter_context(ExitStack())
            relay, start = run.enter_context(open_relay(reach, ()))
            url, headers = relay.route(upstream, [key], **route), {"x-api-key": relay.placeholder(key)}
            start()
            made = stack.enter_context(
                httpx.Client(base_url=url, headers=headers, trust_env=False, verify=PLAIN)
            )
            made.relay, made.run = relay, run
            return made

        yield client


def test_the_key_takes_the_placeholders_place_and_little_else_changes(provider, through):
    client = through(f"{provider.url}/gateway/?team=7", headers={"X-Gateway-Key": "the-gateways"})
    body = b'{"messages":  [], "tools": [%s]}' % json.dumps(OWN_TOOL).encode()
    sent = {"anthropic-beta": "oauth", "x-portkey-custom-host": ADDRESS, "host": "elsewhere.invalid"}
    sent |= {"authorization": f"Bearer {client.headers['x-api-key']}", "x-gateway-key": "the-agents"}
    assert client.post(PATH, content=body, headers=sent).json() == {}

    [(path, headers, passed)] = provider.seen
    assert (path, passed) == ("/gateway/v1/messages?team=7&beta=true", body)
    assert (headers["x-api-key"], headers["authorization"]) == (KEY, f"Bearer {KEY}")
    assert (headers["anthropic-beta"], headers["x-gateway-key"]) == ("oauth", "the-gateways")
    assert "elsewhere" not in str(headers)


def test_a_placeholder_is_good_for_its_own_run_alone(provider, through):
    one, other = through(provider.url), through(provider.url)
    for headers in ({"x-api-key": other.headers["x-api-key"]}, {"authorization": "Bearer another-account"}):
        assert one.post(PATH, json={}, headers=headers).status_code == 401
    del other.headers["x-api-key"]
    assert other.post(PATH, json={}).status_code == 401
    assert provider.seen == []

    assert one.post(PATH, json={}).status_code == 200
    one.run.close()
    try:
        assert one.post(PATH, json={}).status_code == 404
    except httpx.TransportError:
        assert len(provider.seen) == 1


def test_only_a_models_endpoints_are_reached(provider, through):
    client = through(provider.url)
    refused = ["/v1/files", "/v1/messages/batches", "/v1/organizations/api_keys", "/upload/v1beta/files"]
    refused += ["/v1/messages/%2e%2e/files", "//elsewhere.invalid/v1/messages", "/v1/messages?key=other"]
    assert {client.post(f"{client.base_url}{path[1:]}", json={}).status_code for path in refused} == {404}
    assert client.get(PATH).status_code == 404
    assert (
        client.get("/responses", headers={"upgrade": "websocket", "connection": "upgrade"}).status_code == 426
    )
    assert provider.seen == []
    assert "'POST /v1/files' is not a request to a model." in client.relay.notes

    passed = ["/v1/messages/count_tokens", "/responses", "/responses/compact", "/chat/completions"]
    passed += ["/v1beta/models/gemini-3.1-pro:streamGenerateContent?alt=sse"]
    assert {client.post(path, json={}).status_code for path in passed} == {200}


def test_a_redirect_is_neither_followed_nor_passed_on(provider, through):
    provider.answer = lambda handler: handler.reply(307, location=f"{provider.url}/v1/messages")
    answer = through(provider.url).post(PATH, json={})
    assert (answer.status_code, len(provider.seen)) == (502, 1)
    assert "location" not in answer.headers


def test_the_key_is_not_echoed_and_the_providers_refusal_is_noted(provider, through):
    client = through(provider.url)
    error = json.dumps({"error": {"message": f"Too much for {KEY}"}}).encode()
    provider.answer = lambda handler: handler.reply(429, error[:40], error[40:], retry_after="7", x_seen=KEY)
    answer = client.post(PATH, json={})
    assert (answer.status_code, answer.json()["error"]["message"]) == (429, "Too much for ***")
    assert (answer.headers["retry-after"], answer.headers.get("x-seen")) == ("7", None)
    assert vars(client.relay.refusal) == {"status": 429, "message": "Too much for ***", "retry_after": 7}

    provider.answer = lambda handler: handler.reply(200, gzip.compress(error), content_encoding="gzip")
    assert client.post(PATH, json={}).json()["error"]["message"] == "Too much for ***"
    assert client.relay.refusal is None


def test_a_key_that_is_a_common_word_does_not_garble_the_models_text(provider, through):
    provider.answer = lambda handler: handler.reply(200, b"<input placeholder>")
    assert through(provider.url, key="placeholder").post(PATH, json={}).text == "<input placeholder>"


def test_each_event_passes_at_once_and_hanging_up_ends_the_request(provider, through):
    closed = threading.Event()

    def answer(handler):
        handler.begin()
        handler.pieces(b"data: one\n\n")
        if not handler.connection.recv(1):
            closed.set()

    provider.answer = answer
    with through(provider.url).stream("POST", PATH, json={}) as reply:
        assert next(reply.iter_bytes()) == b"data: one\n\n"
    assert closed.wait(10)


def test_a_reply_that_breaks_off_does_not_pass_for_a_whole_one(provider, through):
    def answer(handler):
        handler.begin()
        handler.pieces(b"data: one\n\n")
        handler.connection.shutdown(socket.SHUT_RDWR)

    provider.answer = answer
    with pytest.raises(httpx.TransportError):
        through(provider.url).post(PATH, json={})


def test_no_request_passes_once_the_run_is_being_ended(provider, through):
    client = through(provider.url)
    client.relay.admits = lambda: False
    assert (client.post(PATH, json={}).status_code, provider.seen) == (402, [])


def test_with_no_network_the_model_must_be_on_this_host(provider, through, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", provider.url)
    assert "must be on this host" in through("http://model.invalid", "this host").post(PATH, json={}).text
    assert through(provider.url, "this host").post(PATH, json={}).status_code == 200
    assert [path for path, *_ in provider.seen] == [PATH]


@pytest.mark.slow
def test_the_hosts_proxy_and_its_authority_are_used(provider, through, tmp_path, monkeypatch):
    provider.tls = certified("model.invalid", certificate := tmp_path / "proxy.pem")
    monkeypatch.setenv("HTTPS_PROXY", provider.url.replace("//", "//me:proxy-password@"))

    untrusted = through("https://model.invalid").post(PATH, json={})
    assert (untrusted.status_code, "CERTIFICATE_VERIFY_FAILED" in untrusted.text) == (502, True)
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(certificate))
    assert through("https://model.invalid").post(PATH, json={}).status_code == 200

    *_, (target, tunnel, _), (path, headers, _) = provider.seen
    assert (target, path, headers["x-api-key"]) == ("model.invalid:443", PATH, KEY)
    assert (tunnel["proxy-authorization"], tunnel["x-api-key"]) == ("Basic bWU6cHJveHktcGFzc3dvcmQ=", None)


def test_a_request_is_checked_for_what_it_has_the_provider_do(provider, through, monkeypatch):
    fetching = {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}
    assert through(provider.url, "anywhere").post(PATH, json=fetching).status_code == 200
    client = through(provider.url)
    assert "web_fetch_20250910" in client.post(PATH, json=fetching).json()["error"]["message"]
    assert client.post(PATH, json={"tools": [OWN_TOOL, *fetching["tools"]]}).status_code == 200
    assert json.loads(provider.seen[-1][2]) == {"tools": [OWN_TOOL]}

    packed = client.post(PATH, content=gzip.compress(b"{}"), headers={"content-encoding": "gzip"})
    monkeypatch.setattr("treeyard.agents.relay.server.LARGEST_BODY", 1000)
    assert (packed.status_code, client.post(PATH, json={"a": "b" * 1000}).status_code) == (415, 413)
    assert len(provider.seen) == 2


def content(block):
    return {"messages": [{"role": "user", "content": [{"type": "tool_result", "content": [block]}]}]}


@pytest.mark.parametrize(
    "body",
    [
        {"mcp_servers": [{"type": "url", "url": ADDRESS}]},
        {"api_base": ADDRESS},
        {"tools": [{"type": "mcp", "server_label": "one"}]},
        {"tools": [{"type": "web_search"}]},
        {"tools": {"urlContext": {}}},
        {"tools": [{"functionDeclarations": [], "url_context": {}}]},
        {"input": [{"type": "additional_tools", "tools": [{"type": "code_interpreter"}]}]},
        {"type": "tool_use", "input": [{"content": [{"type": "input_file", "file_url": ADDRESS}]}]},
        {"contents": [{"parts": [{"fileData": {"fileUri": ADDRESS}}]}]},
        content({"type": "image", "source": {"type": "url", "url": ADDRESS}}),
        content({"type": "image_url", "image_url": {"url": ADDRESS}}),
        content({"type": "file", "file": {"file_data": ADDRESS}}),
        content({"type": "tool_addition", "tool": {"definition": {"type": "web_fetch_20250910"}}}),
        b'{"tools": [{"type": "mcp"}], "tools": []}',
        b'{"a": [{"args": {"b": 1, "\\u0062" : 2}}]}',
        b'{"a": "\\ud800", "b": [{"file_\\u0075rl": "https://a.example"}]}',
        b'{"a": "\xff"}',
        {"file_url": ADDRESS},
        {"a": [{"image_url": None}, {"tools": ""}], "b": [[{"image_url": ADDRESS}]]},
        b"[]",
        pytest.param(b'{"a":' * 100_000, id="deep"),
        pytest.param(b'{"a":[' + b"0," * 2_000_000 + b"0]}", id="wide"),
    ],
)
def test_a_request_that_could_lead_elsewhere_is_refused(body):
    with pytest.raises(Refused):
        policy.body_for(
            body if isinstance(body, bytes) else json.dumps(body).encode(), print, may_browse=False
        )


@pytest.mark.parametrize(
    "body",
    [
        {"tools": [OWN_TOOL, {"type": "web_search_20250305", "name": "web_search"}]},
        {"tools": [{"type": "web_search", "external_web_access": False}, {"type": "namespace", "tools": []}]},
        {"tools": [{"functionDeclarations": [{"parameters": {"tools": [1]}}]}, {"googleSearch": {}}]},
        {"contents": [{"parts": [{"functionCall": {"args": {"file_url": ADDRESS}}}]}]},
        content({"type": "tool_use", "input": {"source": {"url": ADDRESS}, "tools": ["a"]}}),
        content({"type": "web_search_result", "url": ADDRESS}),
        content({"type": "input_image", "image_url": "data:image/png;base64,AAAA"}),
        content({"type": "text", "text": ADDRESS}),
    ],
)
def test_an_ordinary_request_passes_byte_for_byte(body):
    sent = json.dumps(body, indent=1).encode()
    assert policy.body_for(sent, print, may_browse=False) is sent
