"""Requests that are not encrypted. Each is read, since each may name another site. Replies pass untouched."""

import socket
from collections.abc import Callable
from urllib.parse import urlsplit

import h11

from ..carry import copy, join
from .proxies import Proxy

_LONGEST_HEAD = 1 << 18
_SWITCHED = b"HTTP/1.1 101"


class Requests:
    def __init__(self, client: socket.socket, host: str, port: int, check: Callable[[str], None]) -> None:
        """`check` raises `OSError` for a site that may not be asked for."""
        self._client, self._check = client, check
        self._site = (host if port == 80 else f"{host}:{port}").encode()
        self._reader = h11.Connection(h11.SERVER, _LONGEST_HEAD)
        self._first = self._next_request()

    def carry(self, server: socket.socket, proxy: Proxy | None) -> None:
        """`proxy` is given if `server` is its connection."""
        if not (request := self._first):
            return None
        if (b"upgrade", b"websocket") not in ((name, value.lower()) for name, value in request.headers):
            return join(self._client, server, lambda: self._send_all(request, server, proxy))
        self._send(request, server, proxy, upgrade=True)
        # Only once the server has agreed is the rest no longer HTTP.
        if server.recv(len(_SWITCHED), socket.MSG_PEEK | socket.MSG_WAITALL) == _SWITCHED:
            server.sendall(self._reader.trailing_data[0])
            return join(self._client, server, lambda: copy(self._client, server))
        return join(self._client, server, lambda: self._send_all(self._following(), server, proxy))

    def _send_all(self, request: h11.Request | None, server: socket.socket, proxy: Proxy | None) -> None:
        while request:
            self._send(request, server, proxy)
            request = self._following()

    def _following(self) -> h11.Request | None:
        rest, self._reader = self._reader.trailing_data[0], h11.Connection(h11.SERVER, _LONGEST_HEAD)
        if rest:
            self._reader.receive_data(rest)
        return self._next_request()

    def _next_request(self) -> h11.Request | None:
        if not isinstance(request := self._event(), h11.Request):
            return None
        headers = dict(request.headers)
        # A proxy may answer TRACE with the request as it got it, login included.
        if request.method.upper() in (b"CONNECT", b"TRACE") or request.target[:1] not in (b"/", b"*"):
            raise OSError("requests meant for a proxy, and TRACE, are not carried")
        if b"content-length" in headers and b"transfer-encoding" in headers:
            raise OSError("a request gave two lengths")
        try:
            self._check(urlsplit("//" + headers.get(b"host", self._site).decode("ascii")).hostname or "")
        except ValueError:
            raise OSError("a request's Host was no name") from None
        return request

    def _send(
        self, request: h11.Request, server: socket.socket, proxy: Proxy | None, upgrade: bool = False
    ) -> None:
        dropped = (b"proxy-authorization", *[b"upgrade"] * (not upgrade))
        headers = [pair for pair in request.headers.raw_items() if pair[0].lower() not in dropped]
        headers += [(b"Host", self._site)] * (b"host" not in dict(request.headers))
        target = request.target
        if proxy:
            target, headers = b"http://%s/%s" % (self._site, target[1:]), headers + proxy.headers
        writer = h11.Connection(h11.CLIENT)
        head = writer.send(h11.Request(method=request.method, target=target, headers=headers))
        # h11 writes only version 1.1, whose replies an older client could not read.
        server.sendall(head.replace(b" HTTP/1.1\r\n", b" HTTP/%s\r\n" % request.http_version, 1))
        while isinstance(part := self._event(), h11.Data):
            server.sendall(writer.send(part))
        server.sendall(writer.send(h11.EndOfMessage()))

    def _event(self) -> object:
        try:
            while (event := self._reader.next_event()) is h11.NEED_DATA:
                self._reader.receive_data(self._client.recv(1 << 16))
        except h11.ProtocolError:
            raise OSError("what was sent is neither TLS nor HTTP/1") from None
        return event
