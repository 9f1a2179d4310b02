"""Whether tasks could reach the fleet's Redis."""

import ipaddress
import socket
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from treeyard.settings import Settings
from treeyard_queue.sentinel_url import SentinelUrl

_LISTENING = "0A"


def redis_exposure(settings: Settings, url: str | None = None) -> str | None:
    """How tasks could connect to the configured Redis, as a clause for a message. None if they could not.

    `url` asks about one server instead, such as a primary that the sentinels name.
    A unix socket is never in a sandbox's view. Without a sandbox no password would guard it either.
    """
    found = (_exposure(settings, *address) for address in _tcp_addresses(settings, url))
    return next(filter(None, found), None)


def _exposure(settings: Settings, host: str, port: int) -> str | None:
    sandbox = settings.sandbox
    if sandbox.kind == "none":
        return 'sandbox.kind is "none"'
    if sandbox.network == "host":
        return 'sandbox.network is "host"'
    local = _is_loopback(host)
    if local and port in sandbox.host_ports:
        return f"its port, {port}, is in sandbox.host_ports"
    if sandbox.network == "none":
        return None
    if local and any(entry.endswith(f":{port}") for entry in sandbox.allow_hosts):
        return f"its port, {port}, is in sandbox.allow_hosts, where a name may stand for this host"
    if not local:
        return f"{host} is not a loopback address"
    if _listens_beyond_loopback(port):
        return f"it listens on port {port} of this host's other addresses too"
    return None


def forwarded_ports(settings: Settings, more: Iterable[int] = ()) -> tuple[int, ...]:
    """`host_ports` and `more`, less those in `redis_url`."""
    ports = {*settings.sandbox.host_ports, *more}
    own = {port for host, port in _tcp_addresses(settings) if port in ports and is_ours(host)}
    return tuple(sorted(ports - own))


def _tcp_addresses(settings: Settings, url: str | None = None) -> tuple[tuple[str, int], ...]:
    url = url or (settings.redis_url.get_secret_value().strip() if settings.redis_url else None)
    if not url or url.startswith("unix:"):
        return ()
    if sentinel := SentinelUrl.parse(url):
        return sentinel.sentinels
    parts = urlsplit(url)
    return ((parts.hostname or "localhost", parts.port or 6379),)


def _is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        return False
    return all(_loopback(ipaddress.ip_address(entry[4][0])) for entry in found)


def _loopback(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def is_ours(host: str) -> bool:
    """Only an address of this host can be bound."""
    with suppress(OSError):
        family, kind, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.bind(address)
        return True
    return False


def _listens_beyond_loopback(port: int) -> bool:
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for line in Path("/proc/net", table).read_text().splitlines()[1:]:
                _, local, _, state, *_ = line.split()
                digits, _, listening_port = local.partition(":")
                if state == _LISTENING and int(listening_port, 16) == port:
                    words = (int(digits[at : at + 8], 16) for at in range(0, len(digits), 8))
                    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
                    if not _loopback(ipaddress.ip_address(packed)):
                        return True
    return False
