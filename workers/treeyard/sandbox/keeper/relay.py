"""Carries connections from a command's own localhost to the same ports on the host's."""

import _socket
import _thread
import os
import struct
import time

from .carry import join

_LOOPBACKS = ((_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1"))
_MOST_CONNECTIONS = 400
"""Further ones wait to be accepted."""


class Relay:
    """A socket stays in the network where it was made, so listeners are made inside and passed out."""

    def __init__(self, ports: tuple[int, ...]) -> None:
        self.ports = ports
        self.inside, self.outside = _socket.socketpair()
        self.open: set[int] = set()

    def listen(self) -> None:
        for port in self.ports:
            for family, address in _LOOPBACKS:
                try:
                    listener = _socket.socket(family)
                    listener.bind((address, port))
                except OSError:
                    if family == _socket.AF_INET6:
                        continue
                    raise
                listener.listen(1024)
                rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener.fileno()))
                self.inside.sendmsg([b"."], [rights])

    def serve(self) -> None:
        while True:
            for _, _, rights in self.outside.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
                _thread.start_new_thread(self._accept, (struct.unpack("i", rights)[0],))

    def _accept(self, descriptor: int) -> None:
        import socket

        listener = socket.socket(fileno=descriptor)
        while True:
            try:
                if len(self.open) < _MOST_CONNECTIONS:
                    client = listener.accept()[0].detach()
                    self.open.add(client)
                    _thread.start_new_thread(self._carry, (client, listener.getsockname()[1]))
                    continue
            except OSError:
                pass
            time.sleep(0.01)

    def _carry(self, descriptor: int, port: int) -> None:
        for family, address in _LOOPBACKS:
            try:
                server = _socket.socket(family)
                server.connect((address, port))
            except OSError:
                continue
            client = _socket.socket(fileno=descriptor)
            join(client, server)
            client.detach()
            break
        self.open.discard(descriptor)
        os.close(descriptor)
