"""Blocks of ports, for workspaces that share the host's network."""

import errno
import random
import socket
from collections.abc import Iterable

from treeyard.base.faults import MustWait
from treeyard.settings import SandboxSettings

BLOCK = 20
# Below the ports that Linux hands out by itself, and those of Kubernetes.
_FIRST_PORTS = range(20000, 30000, BLOCK)


def take_block(sandbox: SandboxSettings, mirrors: Iterable[int] = ()) -> tuple[int, socket.socket | None]:
    """The first port of a block, and a socket that keeps the block ours for as long as it is open.

    The socket holds the block's last port. Unlike a file, it also keeps out workers of another home.
    `mirrors` are the ports of registries on the host's loopback, which a task's localhost has too.
    """
    if sandbox.kind != "none" and sandbox.network != "host":
        forwarded = {*sandbox.host_ports, *mirrors}
        return next(p for p in range(3000, 65000, BLOCK) if forwarded.isdisjoint(range(p, p + BLOCK))), None
    for first in random.sample(_FIRST_PORTS, len(_FIRST_PORTS)):
        if marker := _bind(first + BLOCK - 1):
            if all(_is_free(port) for port in range(first, first + BLOCK - 1)):
                return first, marker
            marker.close()
    raise MustWait("no_ports", "Every block of ports from 20000 to 29999 is in use on this host.", 30)


def _is_free(port: int) -> bool:
    if probe := _bind(port):
        probe.close()
    return probe is not None


def _bind(port: int) -> socket.socket | None:
    bound = socket.socket()
    try:
        bound.bind(("127.0.0.1", port))
    except OSError as error:
        bound.close()
        if error.errno != errno.EADDRINUSE:
            raise
        return None
    return bound
