"""The proxy that the host is behind. Its login is used here, and never enters the sandbox."""

import socket
import threading
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_network
from urllib.parse import unquote, urlsplit

from .rules import address_in

PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
"""The kinds of proxy that are spoken, each with its usual port."""
_PATIENCE = 30.0
_SOCKS, _NO_LOGIN, _PASSWORD, _CONNECT, _IPV4, _NAME, _IPV6 = 5, 0, 2, 1, 1, 3, 4


class Proxy:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self.scheme, self.host = parts.scheme, parts.hostname or ""
        self.port = parts.port or PORTS[self.scheme]
        self._login = [unquote(text or "").encode() for text in (parts.username, parts.password)]

    @property
    def speaks_http(self) -> bool:
        return self.scheme.startswith("http")

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        from base64 import b64encode

        return [(b"Proxy-Authorization", b"Basic " + b64encode(b":".join(self._login)))] * any(self._login)

    def connect(self) -> socket.socket:
        try:
            link = socket.create_connection((self.host, self.port), _PATIENCE)
            if self.scheme == "https":
                link = _behind_tls(link, self.host)
        except OSError as error:
            raise OSError(f"the proxy {self.host}:{self.port} cannot be reached: {error}") from error
        link.settimeout(None)
        return link

    def tunnel(self, host: str, port: int) -> socket.socket:
        link = self.connect()
        try:
            link.settimeout(_PATIENCE)
            (self._ask_by_http if self.speaks_http else self._ask_by_socks)(link, host, port)
        except OSError:
            link.close()
            raise
        link.settimeout(None)
        return link

    def _ask_by_http(self, link: socket.socket, host: str, port: int) -> None:
        import h11

        talk, place = h11.Connection(h11.CLIENT), f"{host}:{port}".encode()
        request = h11.Request(method="CONNECT", target=place, headers=[(b"Host", place), *self.headers])
        link.sendall(talk.send(request) + talk.send(h11.EndOfMessage()))
        try:
            while not isinstance(reply := talk.next_event(), h11.Response):
                if reply is h11.NEED_DATA:
                    # A byte at a time, since what follows the reply belongs to the command.
                    talk.receive_data(link.recv(1))
        except h11.ProtocolError:
            raise OSError("the proxy did not answer in HTTP") from None
        if reply.status_code >= 300:
            hint = ", so its login is missing or wrong" * (reply.status_code == 407)
            raise OSError(f"the proxy answered with status {reply.status_code}{hint}")

    def _ask_by_socks(self, link: socket.socket, host: str, port: int) -> None:
        link.sendall(bytes([_SOCKS, 2, _NO_LOGIN, _PASSWORD] if any(self._login) else [_SOCKS, 1, _NO_LOGIN]))
        refused = method = _read(link, 2)[1]
        if method == _PASSWORD:
            link.sendall(b"\1" + b"".join(bytes([len(part)]) + part for part in self._login))
            refused = _read(link, 2)[1]
        if refused:
            raise OSError("the proxy's login is missing or wrong")
        link.sendall(bytes([_SOCKS, _CONNECT, 0, _NAME, len(host)]) + host.encode() + port.to_bytes(2))
        _, failure, _, kind = _read(link, 4)
        if failure:
            raise OSError(f"the proxy answered with SOCKS error {failure}")
        _read(link, ({_IPV4: 4, _IPV6: 16}.get(kind) or _read(link, 1)[0]) + 2)


class Proxies:
    def __init__(self, settings: Mapping[str, str]) -> None:
        self._proxies = {kind: Proxy(settings[kind]) for kind in ("http", "https") if settings.get(kind)}
        self._exempt = settings.get("no", "").lower().replace(",", " ").split()

    def for_(self, kind: str, host: str, port: int) -> Proxy | None:
        """`kind` is `http` or `https`."""
        return None if any(_exempts(entry, host, port) for entry in self._exempt) else self._proxies.get(kind)

    def cover(self, host: str, port: int = 0) -> bool:
        return any(self.for_(kind, host, port) for kind in self._proxies)


def _exempts(entry: str, host: str, port: int) -> bool:
    """As curl and Go read NO_PROXY: a name stands for those under it too, and an address may be a range."""
    name, _, only_port = entry.partition(":")
    if only_port and only_port != str(port):
        return False
    if address := address_in(host):
        with suppress(ValueError):
            return address in ip_network(name, strict=False)
    return name == "*" or f".{host}".endswith("." + name.lstrip("*."))


def _read(link: socket.socket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := link.recv(count - len(data))):
            raise OSError("the proxy closed the connection")
        data += more
    return data


def _behind_tls(link: socket.socket, host: str) -> socket.socket:
    """A plain socket that stands for a TLS connection, which two threads could not use at once."""
    import asyncio
    import ssl

    near, far = socket.socketpair()
    failures: list[OSError] = []
    ready = threading.Event()

    async def pump(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await source.read(1 << 18):
                sink.write(data)
                await sink.drain()
        sink.close()
        with suppress(OSError):
            await sink.wait_closed()

    async def bridge() -> None:
        inner = await asyncio.open_connection(sock=far)
        try:
            outer = await asyncio.open_connection(
                sock=link, ssl=ssl.create_default_context(), server_hostname=host
            )
        except OSError as error:
            failures.append(error)
            inner[1].close()
            return
        finally:
            ready.set()
        await asyncio.gather(pump(inner[0], outer[1]), pump(outer[0], inner[1]))

    threading.Thread(target=asyncio.run, args=(bridge(),), daemon=True).start()
    ready.wait()
    if failures:
        near.close()
        raise OSError(str(failures[0]))
    return near
