"""The life of a relay: a port on the host's loopback, for as long as one run lasts."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from treeyard.agents.relay.routes import Reach, Relay


@contextmanager
def open_relay(reach: Reach, secrets: tuple[str, ...]) -> Iterator[tuple[Relay, Callable[[], None]]]:
    """Give the relay its routes, and then call the function to serve them. Its placeholders end with it."""
    over = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # Connections inherit this. Without it, each small piece of a stream can wait 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        relay = Relay(listener.getsockname()[1], reach, secrets)

        def start() -> None:
            # Only here, so that an idle worker and the command line do not carry the HTTP libraries.
            from treeyard.agents.relay.server import serve

            threading.Thread(target=serve, args=[relay, listener.dup(), over], daemon=True).start()

        try:
            yield relay, start
        finally:
            relay.routes, relay.inboxes = {}, {}
            over.set()
