"""Serving a relay: each request is checked and sent on, and its answer passed back as it comes."""

import asyncio
import json
import logging
import re
import socket
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing, suppress
from typing import Any

import httpx
import uvicorn

from treeyard.agents.relay import policy
from treeyard.agents.relay.policy import LARGEST_BODY, Refused
from treeyard.agents.relay.routes import Refusal, Relay, Route, is_loopback
from treeyard.agents.relay.upstream import TIMEOUTS, transport_to
from treeyard.base.masking import Masker, mask

Message = Mapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_MOST_CONNECTIONS = 256
_MOST_HELD = 2 * LARGEST_BODY
_LONGEST_ERROR = 1 << 16
_SHORTEST_REAL_KEY = 20
"""A local server's key may be a word such as `placeholder`. Masking that would garble what the model writes."""
_NOT_PASSED_BACK = re.compile(
    r"connection|keep-alive|transfer-encoding|content-(length|encoding)|set-cookie|alt-svc|location|proxy-.*"
)


def serve(relay: Relay, listener: socket.socket, over: threading.Event) -> None:
    """Until `over` is set."""
    # It would log each WebSocket that Codex tries, and each stream that breaks off.
    logging.getLogger("uvicorn.error").addFilter(_is_not_the_relays)
    threading.current_thread().name = __name__
    with listener:
        asyncio.run(_serve(_App(relay), listener, over))


def _is_not_the_relays(record: logging.LogRecord) -> bool:
    return record.threadName != __name__


async def _serve(app: "_App", listener: socket.socket, over: threading.Event) -> None:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=86400,
        limit_concurrency=_MOST_CONNECTIONS,
    )
    server = uvicorn.Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    app.prepare()
    while not over.is_set() and not serving.done():
        await asyncio.sleep(0.1)
    server.should_exit = server.force_exit = True
    await serving
    await app.close()


class _App:
    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._transports: dict[str, httpx.AsyncHTTPTransport] = {}
        self._held = 0

    def prepare(self) -> None:
        """Read the certificates while the CLI starts. A request will tell of any fault."""
        for route in self._relay.routes.values():
            with suppress(Refused):
                self._transport(route.upstream)

    async def close(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        body = bytearray()
        try:
            await self._answer(scope, body, receive, send)
        except Refused as refusal:
            message = f"Treeyard's relay: {refusal}"
            if refusal.status in (400, 401, 404, 413, 415, 502) and scope["method"] != "HEAD":
                self._relay.note(str(refusal))
            error = {
                "type": "error",
                "error": {"type": "relay_error", "code": refusal.status, "message": message},
            }
            await _reply(send, refusal.status, json.dumps(error).encode())
        finally:
            self._held -= len(body)

    async def _answer(self, scope: Message, body: bytearray, receive: Receive, send: Send) -> None:
        name, slash, rest = scope["raw_path"].decode("latin-1").removeprefix("/").partition("/")
        if route := self._relay.routes.get(name):
            await self._forward(route, slash + rest, scope, body, receive, send)
        elif take := self._relay.inboxes.get(name):
            await self._read(body, receive)
            await asyncio.to_thread(take, policy.parse(bytes(body)))
            await _reply(send, 200, b"{}")
        else:
            raise Refused(404, "There is no provider at this address.")

    async def _forward(
        self, route: Route, path: str, scope: Message, body: bytearray, receive: Receive, send: Send
    ) -> None:
        relay, given = self._relay, _decoded(scope["headers"])
        if any(header == "upgrade" for header, _ in given):
            # This is how a server tells Codex to use HTTP instead of a WebSocket.
            raise Refused(426, "Use plain HTTP.")
        query, may_browse = scope["query_string"].decode("latin-1"), relay.reach == "anywhere"
        policy.check_endpoint(scope["method"], path, query, may_browse=may_browse)
        headers = policy.headers_for(route, given)
        transport = self._transport(base := route.base_of(path))
        await self._read(body, receive)
        content = policy.body_for(bytes(body), relay.note, may_browse=may_browse)
        if not await asyncio.to_thread(relay.admits):
            raise Refused(402, "The run is being ended.")
        request = httpx.Request(
            "POST",
            _joined(httpx.URL(base), path, query),
            headers=[(name.encode(), value.encode()) for name, value in headers.items()],
            content=content,
            extensions={"timeout": TIMEOUTS},
        )
        if request.url.userinfo:
            request = next(httpx.BasicAuth(request.url.username, request.url.password).auth_flow(request))
        await _until_hung_up(self._pass_on(route, transport, request, send), receive)

    async def _read(self, body: bytearray, receive: Receive) -> None:
        while True:
            message = await receive()
            body += (piece := message.get("body", b""))
            self._held += len(piece)
            if len(body) > LARGEST_BODY:
                raise Refused(413, f"The request is too large: the limit is {LARGEST_BODY >> 20} MiB.")
            if self._held > _MOST_HELD:
                raise Refused(503, "Too many large requests are under way.")
            if not message.get("more_body"):
                return

    def _transport(self, base: str) -> httpx.AsyncHTTPTransport:
        try:
            if self._relay.reach == "this host" and not is_loopback(base):
                raise Refused(502, 'With sandbox.network = "none", the model must be on this host.')
            if base not in self._transports:
                self._transports[base] = transport_to(httpx.URL(base))
        except (httpx.InvalidURL, ValueError, OSError) as error:
            # The error's own words may quote a proxy's password.
            what = (
                "a file of certificates" if isinstance(error, OSError) else "its base URL or the host's proxy"
            )
            raise Refused(502, f"The provider cannot be reached, as {what} is unusable.") from error
        return self._transports[base]

    async def _pass_on(
        self, route: Route, transport: httpx.AsyncHTTPTransport, request: httpx.Request, send: Send
    ) -> None:
        secrets, host = (*route.keys.values(), *self._relay.secrets), request.url.host
        try:
            answer = await transport.handle_async_request(request)
        except httpx.LocalProtocolError as error:
            raise Refused(401, "The key, or a header of yours, has a character that HTTP forbids.") from error
        except (httpx.HTTPError, OSError) as error:
            why = mask(str(error), secrets) or type(error).__name__
            raise Refused(502, f"The connection to {host} failed: {why}") from error
        async with aclosing(answer):
            if 300 <= answer.status_code < 400:
                raise Refused(502, f"{host} answered with a redirect, which the key does not follow.")
            if answer.is_success:
                self._relay.refusal = None
                secrets = tuple(secret for secret in secrets if len(secret) >= _SHORTEST_REAL_KEY)
            # Where the provider breaks off, so does the answer, and the CLI asks again.
            with suppress(httpx.HTTPError):
                await self._pass_back(answer, secrets, send)

    async def _pass_back(self, answer: httpx.Response, secrets: tuple[str, ...], send: Send) -> None:
        headers = [
            (name.encode("latin-1"), value.encode("latin-1"))
            for name, value in _decoded(answer.headers.raw)
            if not _NOT_PASSED_BACK.fullmatch(name) and mask(value, secrets) == value
        ]
        masker, chunks, complaint = Masker(secrets), answer.aiter_bytes(), b""
        if not answer.is_success:
            # An error is read first, since a CLI may hang up as soon as it has the status.
            while len(complaint) < _LONGEST_ERROR and (chunk := await anext(chunks, None)) is not None:
                complaint += masker.feed(chunk)
            self._relay.refusal = _refusal(answer, complaint)
        await send({"type": "http.response.start", "status": answer.status_code, "headers": headers})
        if complaint:
            await send({"type": "http.response.body", "body": complaint, "more_body": True})
        async for chunk in chunks:
            await send({"type": "http.response.body", "body": masker.feed(chunk), "more_body": True})
        await send({"type": "http.response.body", "body": masker.flush()})


async def _until_hung_up(work: Awaitable[None], receive: Receive) -> None:
    """A provider goes on writing, and charging, for as long as its connection is open."""
    working = asyncio.ensure_future(work)
    hung_up = asyncio.ensure_future(receive())
    try:
        await asyncio.wait([working, hung_up], return_when=asyncio.FIRST_COMPLETED)
    finally:
        hung_up.cancel()
        working.cancel()
    with suppress(asyncio.CancelledError):
        await working


def _joined(base: httpx.URL, path: str, query: str) -> httpx.URL:
    own_path, _, own_query = base.raw_path.decode().partition("?")
    query = "&".join(filter(None, (own_query, query)))
    return base.copy_with(raw_path=f"{own_path.rstrip('/')}{path}{'?' * bool(query)}{query}".encode())


def _refusal(answer: httpx.Response, body: bytes) -> Refusal:
    message = body.decode(errors="replace")
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        message = str(json.loads(message)["error"]["message"])
    wait = re.fullmatch(r"\d{1,9}(\.\d+)?", answer.headers.get("retry-after", ""))
    return Refusal(answer.status_code, message.strip()[:1000], float(wait[0]) if wait else None)


def _decoded(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[str, str]]:
    return [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in headers]


async def _reply(send: Send, status: int, body: bytes) -> None:
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
