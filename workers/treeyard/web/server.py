"""Running the HTTP server until it is told to stop."""

import asyncio
import signal
import socket
import sys

import uvicorn

from treeyard.agents.failures import PATIENCE
from treeyard.fleet.http_socket import address_of, listen, url_of
from treeyard.fleet.redis.server import redis_for
from treeyard.settings import Settings
from treeyard.settings.homes import use
from treeyard.settings.live import LiveConfig
from treeyard.web.access import sign_in_link
from treeyard.web.app import create_app
from treeyard.web.service import Service
from treeyard_queue import AsyncClient
from treeyard_queue.store import Store

_GRACE_SECONDS = 2


def serve(settings: Settings, fd: int | None = None) -> None:
    """Serve on `http.bind`, or on the listening socket `fd`, until SIGTERM or SIGINT."""
    listener = listen(settings.http.bind) if fd is None else socket.socket(fileno=fd)
    with listener, use(settings.state), redis_for(settings) as url:
        if fd is None:
            _say_where(settings, listener)
        asyncio.run(_serve(settings, url, listener))


async def _serve(settings: Settings, url: str, listener: socket.socket) -> None:
    async with AsyncClient(url) as client:
        config = uvicorn.Config(
            create_app(
                Service(
                    LiveConfig(settings),
                    client,
                    Store(url, timeout=PATIENCE, retries=0),
                    lambda: server.should_exit,
                )
            ),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        server = uvicorn.Server(config)
        # uvicorn raises the signal again once it has stopped, which by default would skip our clean-up.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, server.handle_exit)
        # Accepted connections inherit it. Without it, each answer's body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await server.serve([listener])


def _say_where(settings: Settings, listener: socket.socket) -> None:
    address = address_of(listener)
    # Anything but a terminal may be a log.
    where = sign_in_link(settings, address) if sys.stderr.isatty() else url_of(address)
    print(f"Serving at {where}", file=sys.stderr, flush=True)
