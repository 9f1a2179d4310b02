"""The HTTP server's socket and address."""

import errno
import socket

from treeyard.fleet.supervisor_files import SupervisorFiles
from treeyard.settings import Settings
from treeyard_queue.errors import TreeyardError

_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def listen(bind: str) -> socket.socket:
    host, _, port = bind.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), int(port)), family=family, backlog=1024)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"{bind} is taken. Stop what listens there, or set http.bind to another port."
            raise TreeyardError("address_in_use", message) from error
        message = f"Cannot listen on {bind}: {error.strerror}. Set http.bind to an address of this host."
        raise TreeyardError("cannot_listen", message) from error


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def url_of(address: str) -> str:
    """Where a browser on this host finds a server that listens on `ADDRESS:PORT`."""
    host, _, port = address.rpartition(":")
    host = _LOOPBACK_FOR.get(host.strip("[]"), host.strip("[]"))
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def dashboard_url(settings: Settings) -> str:
    if settings.http.public_url:
        return settings.http.public_url.rstrip("/") + "/"
    running = SupervisorFiles(settings.state).running()
    return url_of((running and running.http) or settings.http.bind)
