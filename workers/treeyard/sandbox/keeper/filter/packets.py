"""The few packets that the filter reads and writes itself: a lookup, and the first of a connection."""

import re
import socket
import struct

FOUND, FAILED, NO_SUCH_NAME = 0, 2, 3
_PORT_UNREACHABLE = b"\3\3"
_A, _AAAA = 1, 28
_ANSWER_FLAGS, _TIME_TO_LIVE = 0x8180, 30
_RESET_AND_ACKNOWLEDGE = 0x14
_NAME = re.compile(r"(?=.{1,253}\Z)([a-z0-9_-]{1,63}\.)*(?!(\d+|0x[\da-f]*)\Z)[a-z0-9_-]{1,63}")


def is_name(text: str) -> bool:
    """A last part that is a number is no name: resolvers read `0x7f.1` as an address."""
    return bool(_NAME.fullmatch(text))


class Lookup:
    def __init__(self, name: str, kind: int, packet: bytes) -> None:
        """`packet` goes up to the end of the question."""
        self.name, self.kind, self.packet = name, kind, packet

    @classmethod
    def parse(cls, packet: bytes) -> "Lookup | None":
        labels, at = [], 12
        while at < len(packet) and 0 < (size := packet[at]) < 64:
            labels.append(packet[at + 1 : at + 1 + size])
            at += 1 + size
        if len(packet) < at + 5 or packet[at] or packet[2] & 0xF8 or packet[4:6] != b"\0\1":
            return None
        name = b".".join(labels).lower().decode("latin-1")
        return cls(name, int.from_bytes(packet[at + 1 : at + 3]), packet[: at + 5])

    @property
    def is_for_address(self) -> bool:
        return self.kind in (_A, _AAAA)

    def answer(self, code: int, address: str | None = None) -> bytes:
        record = b""
        if address and self.kind == _A:
            record = struct.pack("!HHHIH", 0xC00C, _A, 1, _TIME_TO_LIVE, 4) + socket.inet_aton(address)
        counts = struct.pack("!5H", _ANSWER_FLAGS | code, 1, bool(record), 0, 0)
        return self.packet[:2] + counts + self.packet[12:] + record


class Packet:
    """One that asks for a TCP connection, or one of UDP."""

    def __init__(self, header: bytes, body: bytes) -> None:
        self.header, self.body = header, body

    @classmethod
    def receive(cls, raw: socket.socket) -> "Packet":
        packet = raw.recv(1 << 16)
        size = (packet[0] & 15) * 4
        return cls(packet[:size], packet[size:])

    @property
    def place(self) -> tuple[str, int]:
        return socket.inet_ntoa(self.header[16:20]), int.from_bytes(self.body[2:4])

    def repeat(self, raw: socket.socket) -> None:
        """For a listener that was not there yet. The command would repeat it too, but only after a second."""
        _send_tcp(raw, self.header[12:20], self.body)

    def reset(self, raw: socket.socket) -> None:
        theirs, ours, number = struct.unpack_from("!HHI", self.body)
        segment = struct.pack(
            "!HHIIBB6x", ours, theirs, 0, (number + 1) % 2**32, 5 << 4, _RESET_AND_ACKNOWLEDGE
        )
        _send_tcp(raw, self._way_back, segment)

    def turn_away(self, raw: socket.socket) -> None:
        """Say that nothing listens on that UDP port."""
        rest = bytes(4) + self.header + self.body[:8]
        message = _PORT_UNREACHABLE + _checksum(_PORT_UNREACHABLE + rest) + rest
        _send(raw, socket.IPPROTO_ICMP, self._way_back, message)

    @property
    def _way_back(self) -> bytes:
        return self.header[16:20] + self.header[12:16]


def _send_tcp(raw: socket.socket, addresses: bytes, segment: bytes) -> None:
    covered = addresses + struct.pack("!HH", socket.IPPROTO_TCP, len(segment)) + segment[:16] + segment[18:]
    _send(raw, socket.IPPROTO_TCP, addresses, segment[:16] + _checksum(covered) + segment[18:])


def _send(raw: socket.socket, protocol: int, addresses: bytes, body: bytes) -> None:
    """From the first of `addresses` to the second. The kernel fills in the header's length and checksum."""
    header = struct.pack("!B7xBB2x", 0x45, 64, protocol) + addresses
    raw.sendto(header + body, (socket.inet_ntoa(addresses[4:]), 0))


def _checksum(data: bytes) -> bytes:
    """The ones' complement sum of 16-bit words is their remainder by 0xFFFF."""
    return (-int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF).to_bytes(2)
