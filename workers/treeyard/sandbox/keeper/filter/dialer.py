"""Connects to an allowed host: at an address that was checked, or through the host's proxy."""

import socket
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

from .proxies import Proxies
from .rules import Rules, address_in

_KEPT_FOR = 30.0
_PATIENCE = 30.0
_PATIENCE_WITH_SPARES = 4.0
_PATIENCE_BEHIND_PROXY = 2.0
"""A host that is behind a proxy often has no nameserver that answers for public names."""


class Dialer:
    def __init__(self, rules: Rules, proxies: Proxies) -> None:
        self._rules, self.proxies = rules, proxies
        self._lookups: dict[str, tuple[float, Future[list[str]]]] = {}
        self._lock = threading.Lock()

    def addresses(self, host: str, port: int = 0) -> list[str]:
        """Those that may be dialled. Empty where only the proxy can tell. Raises `Refused` or `OSError`."""
        if address_in(host):
            return self._rules.usable(host, port, [host])
        began, lookup = self._lookup(host)
        if not self.proxies.cover(host, port):
            return self._rules.usable(host, port, lookup.result())
        with suppress(OSError):
            found = lookup.result(max(0, began + _PATIENCE_BEHIND_PROXY - time.monotonic()))
            return self._rules.usable(host, port, found)
        return []

    def direct(self, host: str, port: int) -> socket.socket:
        waiting = self.addresses(host, port)
        if not waiting:
            raise OSError("its name was not found")
        while True:
            address, *waiting = waiting
            try:
                server = socket.create_connection(
                    (address, port), _PATIENCE_WITH_SPARES if waiting else _PATIENCE
                )
            except OSError:
                if waiting:
                    continue
                raise
            server.settimeout(None)
            # A connection whose other end has vanished would hold its place until the command ends.
            server.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            return server

    def _lookup(self, host: str) -> tuple[float, Future[list[str]]]:
        """One lookup serves the command's own question and the connections that follow it."""
        with self._lock:
            now, last = time.monotonic(), self._lookups.get(host)
            failed = last and last[1].done() and last[1].exception() and not self.proxies.cover(host)
            if last is None or failed or now - last[0] > _KEPT_FOR:
                self._lookups[host] = last = now, Future()
                threading.Thread(target=_resolve, args=(host, last[1]), daemon=True).start()
            return last


def _resolve(host: str, result: Future[list[str]]) -> None:
    try:
        found = socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)
    except OSError as error:
        result.set_exception(error)
        return
    # IPv4 first: a host may have an IPv6 route that leads nowhere, and each dead address costs seconds.
    result.set_result(sorted(dict.fromkeys(str(entry[4][0]) for entry in found), key=lambda one: ":" in one))
