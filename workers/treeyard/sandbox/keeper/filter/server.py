"""Answers a command's lookups, and lets its connections through or resets them."""

import os
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Address

from ..plan import Plan
from ..routes import OWN_ADDRESS
from .connection import Connection
from .dialer import Dialer
from .packets import FAILED, FOUND, NO_SUCH_NAME, Lookup, Packet, is_name
from .proxies import Proxies
from .reports import Reports
from .rules import Refused, Rules

_MOST_NAMES = 4096
_MOST_PLACES = 1024
_MOST_LOOKUPS = 64
_MOST_CONNECTIONS = 512
"""At once. Further ones wait to be accepted."""
_NEVER_HOSTS = (".invalid", ".in-addr.arpa", ".ip6.arpa")


class Filter:
    def __init__(self, plan: Plan, sockets: list[int], listen: Callable[[str, int], int | None]) -> None:
        """`listen` gives a listener in the command's network, unless the command has taken that port."""
        sys.path.append(plan.libraries)
        self._lookups, self._attempts, self._datagrams = (socket.socket(fileno=made) for made in sockets)
        self._listen = listen
        registries = _registries(plan)
        mirrors = [host for host in plan.mirrors if plan.registries is None or host in registries]
        self._rules = Rules([*plan.listed, *mirrors], registries, internet=plan.internet)
        self._dialer = Dialer(self._rules, Proxies(dict(plan.proxies)))
        self._reports = Reports(plan)
        self._addresses: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._places: set[tuple[str, int]] = set()
        self._lookup_room = threading.Semaphore(_MOST_LOOKUPS)
        self._connection_room = threading.Semaphore(_MOST_CONNECTIONS)

    def serve(self) -> None:
        _start(self._serve_lookups)
        _start(self._turn_datagrams_away)
        while True:
            self._admit(Packet.receive(self._attempts))

    def _turn_datagrams_away(self) -> None:
        while True:
            packet = Packet.receive(self._datagrams)
            address, port = packet.place
            self._reports.unreachable(self._names.get(address, address), port, "UDP is not carried")
            with suppress(OSError):
                packet.turn_away(self._datagrams)

    def _serve_lookups(self) -> None:
        while True:
            packet, asker = self._lookups.recvfrom(4096)
            if not (lookup := Lookup.parse(packet)):
                continue
            if answer := self._own_answer(lookup):
                self._reply(answer, asker)
            else:
                self._lookup_room.acquire()
                _start(self._answer_after_looking, lookup, asker)

    def _own_answer(self, lookup: Lookup) -> bytes | None:
        """None for an allowed name, which must first be looked up on the host."""
        name = lookup.name
        if not is_name(name) or name.endswith(_NEVER_HOSTS):
            return lookup.answer(NO_SUCH_NAME)
        if f".{name}".endswith(".localhost"):
            return lookup.answer(FOUND, "127.0.0.1")
        try:
            self._rules.check_host(name)
        except Refused as refusal:
            if lookup.is_for_address:
                self._reports.refused(refusal)
            return lookup.answer(NO_SUCH_NAME)
        if not lookup.is_for_address:
            return lookup.answer(FOUND)
        if name not in self._addresses:
            if len(self._addresses) >= _MOST_NAMES:
                self._reports.unreachable(name, 0, f"a command may look up {_MOST_NAMES} names")
                return lookup.answer(FAILED)
            self._addresses[name] = str(IPv4Address(OWN_ADDRESS) + 1 + len(self._addresses))
            self._names[self._addresses[name]] = name
        return None

    def _answer_after_looking(self, lookup: Lookup, asker: tuple[str, int]) -> None:
        try:
            self._dialer.addresses(lookup.name)
            answer = lookup.answer(FOUND, self._addresses[lookup.name])
        except Refused as refusal:
            self._reports.refused(refusal)
            answer = lookup.answer(NO_SUCH_NAME)
        except OSError as error:
            answer = lookup.answer(
                NO_SUCH_NAME if error.errno in (socket.EAI_NONAME, socket.EAI_NODATA) else FAILED
            )
        self._reply(answer, asker)
        self._lookup_room.release()

    def _reply(self, answer: bytes, asker: tuple[str, int]) -> None:
        with suppress(OSError):
            self._lookups.sendto(answer, asker)

    def _admit(self, attempt: Packet) -> None:
        if (place := attempt.place) not in self._places:
            allowed = self._open(*place)
            with suppress(OSError):
                (attempt.repeat if allowed else attempt.reset)(self._attempts)

    def _open(self, address: str, port: int) -> bool:
        host = self._names.get(address, address)
        if not port:
            return False
        try:
            self._rules.check_host(host, port)
        except Refused as refusal:
            self._reports.refused(refusal)
            return False
        if len(self._places) >= _MOST_PLACES:
            self._reports.unreachable(host, port, f"a command may connect to {_MOST_PLACES} places")
            return False
        if (listener := self._listen(address, port)) is None:
            self._reports.unreachable(host, port, "the command itself listens on that port, at every address")
            return False
        self._places.add((address, port))
        _start(self._accept, socket.socket(fileno=listener), host, port)
        return True

    def _accept(self, listener: socket.socket, host: str, port: int) -> None:
        while True:
            with suppress(ConnectionError):
                client = listener.accept()[0]
                self._connection_room.acquire()
                _start(self._carry, client, host, port)

    def _carry(self, client: socket.socket, host: str, port: int) -> None:
        Connection(host, port, self._rules, self._dialer, self._reports).carry(client)
        self._connection_room.release()


def _registries(plan: Plan) -> list[str]:
    """Finding them takes git, so the worker does it only for a command that uses the network."""
    if plan.registries is None:
        return []
    plan.report("asking")
    with open(plan.registries, encoding="ascii") as pipe:
        return pipe.readline().split()


def _start(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=_or_die, args=(work, *arguments), daemon=True).start()


def _or_die(work: Callable[..., None], *arguments: object) -> None:
    """A filter that half works would fail a gate for no fault of the change. One that is gone is reported."""
    try:
        work(*arguments)
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        os._exit(1)
