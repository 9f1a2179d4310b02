"""What every request passes first: the token and the limit on size. Also the headers of every answer."""

from collections.abc import Callable
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from treeyard.web.access import Caller
from treeyard.web.errors import refusal
from treeyard_queue.errors import TreeyardError

MAX_BODY_BYTES = 16 * 1024 * 1024

_TOO_LARGE = f"A request holds at most {MAX_BODY_BYTES >> 20} MiB. Split it."
_UNAUTHORIZED = (
    "Send `Authorization: Bearer <token>`. The token is http.token of the server's config, "
    "or else the file `token` in its home folder, or one of its http.tokens."
)
_PUBLIC = {"/", "/healthz", "/metrics", "/openapi.json"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


@dataclass
class Guard:
    """The token counts only in a header, which no other site can make a browser send.

    A cookie would go to every port of the host, and so to any dev server on it.
    """

    app: ASGIApp
    caller: Callable[[str], Caller | None]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def receive_bounded() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        headers = Headers(scope=scope)
        public = scope["path"] in _PUBLIC or scope["path"].startswith("/static/")
        caller = None if public else self.caller(headers.get("authorization", ""))
        scope.setdefault("state", {})["caller"] = caller
        if not public and not caller:
            answer: ASGIApp = refusal(TreeyardError("unauthorized", _UNAUTHORIZED))
        elif int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            answer = refusal(TreeyardError("too_large", _TOO_LARGE))
        else:
            answer = self.app
        await answer(scope, receive_bounded, send_with_headers)
