"""Connects to an allowed host: at an address that was checked, or through the host's proxy."""

import socket
import threading
import time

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
        self._lookups: dict[str, _Lookup] = {}
        self._lock = threading.Lock()

    def addresses(self, host: str, port: int = 0) -> list[str]:
        """Those that may be dialled. Empty where only the proxy can tell. Raises `Refused` or `OSError`."""
        if address_in(host):
            return self._rules.usable(host, port, [host])
        lookup, proxied = self._lookup(host), self.proxies.cover(host, port)
        lookup.done.wait(
            max(0, lookup.began + _PATIENCE_BEHIND_PROXY - time.monotonic()) if proxied else None
        )
        if lookup.found:
            return self._rules.usable(host, port, lookup.found)
        if proxied:
            return []
        raise lookup.error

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

    def _lookup(self, host: str) -> "_Lookup":
        """One lookup serves the command's own question and the connections that follow it."""
        with self._lock:
            last = self._lookups.get(host)
            failed = last and last.done.is_set() and not last.found and not self.proxies.cover(host)
            if last is None or failed or time.monotonic() - last.began > _KEPT_FOR:
                self._lookups[host] = last = _Lookup(host)
            return last


class _Lookup:
    def __init__(self, host: str) -> None:
        self.began, self.done = time.monotonic(), threading.Event()
        self.found: list[str] = []
        self.error = OSError("its name was not found")
        threading.Thread(target=self._resolve, args=(host,), daemon=True).start()

    def _resolve(self, host: str) -> None:
        try:
            entries = socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)
            # IPv4 first: a host may have an IPv6 route that leads nowhere, and each dead address costs seconds.
            self.found = sorted(
                dict.fromkeys(str(entry[4][0]) for entry in entries), key=lambda one: ":" in one
            )
        except OSError as error:
            self.error = error
        self.done.set()
