"""The HTTP server's socket."""

import errno
import socket

from treeyard_queue.errors import TreeyardError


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
