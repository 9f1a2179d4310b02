"""Whether a git that talks to a remote is getting anywhere.

Only git's HTTP transport has a timeout, and its progress messages cover only a part of a transfer. So we ask
the kernel what git and its children, such as ssh, have read, written, sent and computed.
"""

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import psutil

VISIBLE = os.path.exists("/proc/self/io")
"""Whether this system shows a process's traffic."""

# From sock_diag(7), linux/inet_diag.h and linux/tcp.h.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST_DUMP, _INET_DIAG_INFO = 4, 20, 0x301, 2
_ESTABLISHED = 1 << 1
_HEADER, _INODE_AT, _ATTRIBUTES_AT, _BYTES_ACKED_AT = 16, 68, 72, 120


@dataclass(frozen=True)
class Traffic:
    """Totals so far. They also fall, when a process or a connection ends."""

    bytes: int = 0
    cpu_seconds: float = 0


def traffic_of(pid: int) -> Traffic:
    """Of a process and all its descendants."""
    moved, seconds, sockets = 0, 0.0, set[int]()
    with suppress(psutil.Error):
        top = psutil.Process(pid)
        for each in (top, *top.children(recursive=True)):
            with suppress(psutil.Error, OSError):
                seconds += sum(each.cpu_times()[:4])
                counters = each.io_counters()
                moved += counters.read_chars + counters.write_chars + counters.read_bytes
                sockets.update(_sockets_of(each.pid))
    # A process's counters miss `send` and `recv`, which curl uses, and a full send buffer that drains slowly.
    with suppress(OSError, struct.error):
        moved += sum(count for inode, count in _tcp_connections() if inode in sockets) if sockets else 0
    return Traffic(moved, seconds)


def _sockets_of(pid: int) -> Iterator[int]:
    for entry in list(os.scandir(f"/proc/{pid}/fd")):
        if (link := os.readlink(entry)).startswith("socket:["):
            yield int(link[8:-1])


def _tcp_connections() -> Iterator[tuple[int, int]]:
    """The inode of each, and the bytes that it has received or seen acknowledged."""
    for family in (socket.AF_INET, socket.AF_INET6):
        for message in _dump(family):
            (inode,), at = struct.unpack_from("I", message, _INODE_AT), _ATTRIBUTES_AT
            while at < len(message):
                size, kind = struct.unpack_from("HH", message, at)
                if kind == _INET_DIAG_INFO:
                    yield inode, sum(struct.unpack_from("QQ", message, at + 4 + _BYTES_ACKED_AT))
                at += _aligned(size)


def _dump(family: int) -> Iterator[bytes]:
    asked = struct.pack("BBBxI48x", family, socket.IPPROTO_TCP, 1 << (_INET_DIAG_INFO - 1), _ESTABLISHED)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(struct.pack("IHH8x", _HEADER + len(asked), _SOCK_DIAG_BY_FAMILY, _REQUEST_DUMP) + asked)
        while True:
            reply, at = kernel.recv(1 << 16), 0
            while at < len(reply):
                size, kind = struct.unpack_from("IH", reply, at)
                if kind != _SOCK_DIAG_BY_FAMILY:
                    return
                yield reply[at + _HEADER : at + size]
                at += _aligned(size)


def _aligned(size: int) -> int:
    return (size + 3) & ~3
