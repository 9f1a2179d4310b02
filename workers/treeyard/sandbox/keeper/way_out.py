"""Joins a command's network, which has no way out of its own, to the filter on the host's network.

A socket stays in the network where it was made. So the keeper makes them inside, and passes them out:
one that takes lookups, two that see what is sent to other addresses, and a listener for each place that is allowed.
"""

import _socket
import ctypes
import select
import struct

from . import routes
from .plan import Plan
from .routes import NAMESERVER, OWN_ADDRESS

_ATTACH_FILTER, _TRANSPARENT = 26, 19
_LOAD_WORD, _LOAD_BYTE, _LOAD_HEADER_SIZE, _LOAD_BYTE_AFTER = 0x20, 0x30, 0xB1, 0x50
_IF_EQUAL, _IF_AT_LEAST, _AND, _RETURN = 0x15, 0x35, 0x54, 0x06
_DESTINATION_AT, _FLAGS_AT, _SYN, _RESET, _ACKNOWLEDGE = 16, 13, 0x02, 0x04, 0x10


class WayOut:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.inside, self.outside = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)

    def open(self) -> None:
        """In the keeper, inside the new namespace."""
        routes.turn_back()
        try:
            self._make_sockets()
        except OSError as error:
            raise OSError(f"cannot make the filter's sockets: {error}") from None

    def _make_sockets(self) -> None:
        lookups = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
        lookups.bind((NAMESERVER, 53))
        self._pass_out(lookups)
        self._pass_out(_watch(_socket.IPPROTO_TCP, _SYN | _RESET | _ACKNOWLEDGE, _SYN))
        self._pass_out(_watch(_socket.IPPROTO_UDP, 0, 0))

    def make_listeners(self, pipe: int) -> None:
        """In the keeper, for as long as anyone can read from `pipe`."""
        events = select.poll()
        events.register(pipe, 0)
        events.register(self.inside, select.POLLIN)
        try:
            while pipe not in dict(events.poll()):
                if not (place := self.inside.recv(64)):
                    raise ConnectionError
                self._listen_at(*place.decode().split())
        except ConnectionError:
            self.plan.report("cut_off")

    def _listen_at(self, address: str, port: str) -> None:
        try:
            listener = _socket.socket()
            listener.setsockopt(_socket.IPPROTO_IP, _TRANSPARENT, 1)
            listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
            listener.bind((address, int(port)))
            listener.listen(1024)
        except OSError:
            self.inside.send(b".")
        else:
            self._pass_out(listener)

    def _pass_out(self, made: _socket.socket) -> None:
        self.inside.sendmsg(
            [b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", made.fileno()))]
        )
        made.close()

    def serve(self) -> None:
        """In the filter's process. Most commands never use the network, so little is loaded until one does."""
        self.inside.close()
        sockets = [made for made in (self._take() for _ in range(3)) if made is not None]
        if len(sockets) < 3:
            return
        events = select.poll()
        for made in sockets:
            events.register(made, select.POLLIN)
        events.poll()
        from .filter.server import Filter

        Filter(self.plan, sockets, self._listener).serve()

    def _listener(self, address: str, port: int) -> int | None:
        self.outside.send(f"{address} {port}".encode())
        return self._take()

    def _take(self) -> int | None:
        passed = self.outside.recvmsg(1, _socket.CMSG_SPACE(4))[1]
        return struct.unpack("i", passed[0][2])[0] if passed else None


def _watch(protocol: int, mask: int, flags: int) -> _socket.socket:
    """A raw socket that gets the packets for other machines, of those whose TCP flags under `mask` are `flags`."""
    # Classic BPF: an operation, how many steps to skip if it holds and if it does not, and its argument.
    steps = (
        (_LOAD_BYTE, 0, 0, _DESTINATION_AT),
        (_IF_EQUAL, 8, 0, 127),
        (_IF_AT_LEAST, 7, 0, 224),
        (_LOAD_WORD, 0, 0, _DESTINATION_AT),
        (_IF_EQUAL, 5, 0, int.from_bytes(_socket.inet_aton(OWN_ADDRESS))),
        (_LOAD_HEADER_SIZE, 0, 0, 0),
        (_LOAD_BYTE_AFTER, 0, 0, _FLAGS_AT if mask else 0),
        (_AND, 0, 0, mask),
        (_IF_EQUAL, 0, 1, flags),
        (_RETURN, 0, 0, 0xFFFF),
        (_RETURN, 0, 0, 0),
    )
    raw = _socket.socket(_socket.AF_INET, _socket.SOCK_RAW, protocol)
    raw.setsockopt(_socket.IPPROTO_IP, _socket.IP_HDRINCL, 1)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    raw.setsockopt(_socket.SOL_SOCKET, _ATTACH_FILTER, struct.pack("HP", len(steps), ctypes.addressof(code)))
    return raw
