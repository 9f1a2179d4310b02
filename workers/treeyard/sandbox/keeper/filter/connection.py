"""One connection to an allowed host.

Thousands of sites may share that host's address. So the site that the command then asks for must be allowed too.
"""

import re
import select
import socket
import struct
from contextlib import ExitStack, suppress

from ..carry import join
from .dialer import Dialer
from .packets import is_name
from .reports import Reports
from .rules import WEB_PORTS, Refused, Rules, address_in

_REQUEST_LINE = re.compile(rb"[A-Z]+ \S+ HTTP/1\.[01]\r?\n")
_TLS, _SSH = b"\x16", b"SSH-2.0-"
_SILENCE_MS = 1000
"""After this long, a command that has said nothing is taken to wait for the server to speak first."""
_GREETING_MS = 8000
"""A port that serves both the web and SSH first waits a few seconds for the client."""


class Connection:
    def __init__(self, host: str, port: int, rules: Rules, dialer: Dialer, reports: Reports) -> None:
        self._host, self._port = host, port
        self._rules, self._dialer, self._reports = rules, dialer, reports
        self._server: socket.socket | None = None
        self._open = ExitStack()

    def carry(self, client: socket.socket) -> None:
        with client, self._open:
            try:
                self._carry(client)
                return
            except Refused as refusal:
                self._reports.refused(refusal)
            except _Denied:
                pass
            except OSError as error:
                self._reports.unreachable(self._host, self._port, error.strerror or str(error))
            # A reset, since an orderly end could pass for an empty reply.
            with suppress(OSError):
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def _carry(self, client: socket.socket) -> None:
        web = self._port in WEB_PORTS
        if (opening := self._opening(client)) == b"" and web:
            return
        if opening.startswith(_TLS):
            self._carry_tls(client)
        elif _REQUEST_LINE.match(opening) or (web and not opening.startswith(_SSH)):
            self._carry_http(client)
        else:
            # Such programs know of no proxy on the host either, so that is only the last resort.
            found = self._server or self._dialer.addresses(self._host, self._port)
            server = self._connect(None if found else "https")
            if web:
                _expect_ssh(server)
            join(client, server)

    def _opening(self, client: socket.socket) -> bytes:
        """The command's first bytes, left unread. Empty if the server is to speak first."""
        if self._port not in WEB_PORTS:
            events, proxied = select.poll(), self._dialer.proxies.cover(self._host, self._port)
            for side in (client,) if proxied else (client, self._connect(None)):
                events.register(side, select.POLLIN)
            if client.fileno() not in dict(events.poll(_SILENCE_MS if proxied else None)):
                return b""
        with suppress(ConnectionError):
            return client.recv(1 << 16, socket.MSG_PEEK)
        return b""

    def _carry_tls(self, client: socket.socket) -> None:
        from .tls import read_greeting

        greeting, site = read_greeting(client)
        if site or self._port in WEB_PORTS:
            self._check_site(site or "")
        server = self._connect("https")
        server.sendall(greeting)
        join(client, server)

    def _carry_http(self, client: socket.socket) -> None:
        from .plain_http import Requests

        requests = Requests(client, self._host, self._port, self._check_site)
        proxy = self._dialer.proxies.for_("http", self._host, self._port)
        if proxy and proxy.speaks_http:
            # Most proxies open tunnels to port 443 alone.
            self._dialer.addresses(self._host, self._port)
            server = self._open.enter_context(proxy.connect())
            self._reports.reached(self._host, self._port)
            requests.carry(server, proxy)
        else:
            requests.carry(self._connect("http"), None)

    def _check_site(self, site: str) -> None:
        site = site.lower().removesuffix(".")
        if site == self._host:
            return
        if address_in(self._host) and (not site or self._rules.opens_wholly(self._host, self._port)):
            return
        if not is_name(site):
            raise OSError("the command did not name the site that it wanted")
        try:
            self._rules.check_host(site, self._port)
        except Refused as refusal:
            self._reports.refused(refusal)
            raise _Denied from None

    def _connect(self, kind: str | None) -> socket.socket:
        """Through the proxy for that kind of traffic, if there is one."""
        if not self._server:
            if kind and (proxy := self._dialer.proxies.for_(kind, self._host, self._port)):
                self._dialer.addresses(self._host, self._port)
                server = proxy.tunnel(self._host, self._port)
            else:
                server = self._dialer.direct(self._host, self._port)
            self._server = self._open.enter_context(server)
            self._reports.reached(self._host, self._port)
        return self._server


def _expect_ssh(server: socket.socket) -> None:
    """A web server would take `SSH-2.0-x` for a request's method, and serve whichever site is named after it."""
    events = select.poll()
    events.register(server, select.POLLIN)
    if not events.poll(_GREETING_MS) or server.recv(4, socket.MSG_PEEK | socket.MSG_WAITALL) != _SSH[:4]:
        raise OSError("the command spoke SSH, and the server did not")


class _Denied(OSError):
    """Ends a connection whose refusal has been reported, as any error of a socket would."""
