"""Addresses and routes of a command's own network, set over netlink."""

import _socket
import os
import struct

CLOSED = (("169.254.0.0", 16), ("100.100.100.200", 32))
"""Link-local addresses, where clouds hand out the machine's credentials, and Alibaba's address for that."""
OWN_ADDRESS = "198.19.0.1"
"""A filtered command's. The range is reserved for tests of networks, and allowed names get the addresses after it."""
NAMESERVER = "127.0.0.53"
_NEW_ADDRESS, _NEW_ROUTE, _REQUEST_CREATE_ACKNOWLEDGE = 20, 24, 0x405
_MAIN_TABLE, _STATIC, _UNICAST, _UNREACHABLE = 254, 4, 1, 7
_DESTINATION, _LOCAL, _INTERFACE, _SOURCE = 1, 2, 4, 7
_LOOPBACK = 1


def close(address: str, prefix: int) -> None:
    route = _route(prefix, _UNREACHABLE) + _field(_DESTINATION, _socket.inet_aton(address))
    _ask(f"close the route to {address}", _NEW_ROUTE, route)


def turn_back() -> None:
    """Send packets for every other address round the loopback device.

    The route is not of the kind `local`. So where nothing listens, the kernel leaves a connection waiting
    instead of resetting it, and the filter has time to decide.
    """
    packed = _socket.inet_aton(OWN_ADDRESS)
    address = struct.pack("4BI", _socket.AF_INET, 32, 0, 0, _LOOPBACK) + _field(_LOCAL, packed)
    _ask("give the network an address", _NEW_ADDRESS, address)
    route = _route(0, _UNICAST) + _field(_INTERFACE, struct.pack("I", _LOOPBACK)) + _field(_SOURCE, packed)
    _ask("add a route to the filter", _NEW_ROUTE, route)


def _route(prefix: int, kind: int) -> bytes:
    return struct.pack("8BI", _socket.AF_INET, prefix, 0, 0, _MAIN_TABLE, _STATIC, 0, kind, 0)


def _field(kind: int, value: bytes) -> bytes:
    return struct.pack("HH4s", 8, kind, value)


def _ask(what: str, kind: int, body: bytes) -> None:
    link = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW, _socket.NETLINK_ROUTE)
    link.send(struct.pack("IHHII", 16 + len(body), kind, _REQUEST_CREATE_ACKNOWLEDGE, 1, 0) + body)
    if error := struct.unpack_from("i", link.recv(4096), 16)[0]:
        raise OSError(f"cannot {what}: {os.strerror(-error)}")
