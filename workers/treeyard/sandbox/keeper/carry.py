"""Carries bytes between two connections, until both sides have finished."""

import _socket
import _thread
import fcntl
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_CHUNK = 1 << 16
_BULK = 1 << 20
"""Past this much, bytes go through a pipe and stay in the kernel. A user may have only so many large pipes."""


def join(client: _socket.socket, server: _socket.socket, ask: "Callable[[], None] | None" = None) -> None:
    """`ask` carries the client's side, where that is more than a copy."""
    answered = _thread.allocate_lock()
    answered.acquire()

    def answer() -> None:
        _until_done(lambda: copy(server, client), client)
        answered.release()

    _thread.start_new_thread(answer, ())
    _until_done(ask or (lambda: copy(client, server)), server)
    answered.acquire()


def copy(source: _socket.socket, sink: _socket.socket) -> None:
    copied = 0
    while data := source.recv(_CHUNK):
        sink.sendall(data)
        if (copied := copied + len(data)) >= _BULK:
            return _splice(source.fileno(), sink.fileno())
    return None


def _splice(source: int, sink: int) -> None:
    out, into = os.pipe()
    try:
        _enlarge(into)
        while count := os.splice(source, into, _BULK):
            while count:
                count -= os.splice(out, sink, count)
    finally:
        os.close(out)
        os.close(into)


def _enlarge(pipe: int) -> None:
    try:
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _BULK)
    except PermissionError:
        return  # The usual size is only slower.


def _until_done(work: "Callable[[], None]", sink: _socket.socket) -> None:
    try:
        if sink.family != _socket.AF_UNIX:
            sink.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        work()
    except OSError:
        _shut(sink, _socket.SHUT_RDWR)
    _shut(sink, _socket.SHUT_WR)


def _shut(connection: _socket.socket, how: int) -> None:
    try:
        connection.shutdown(how)
    except OSError:
        return
