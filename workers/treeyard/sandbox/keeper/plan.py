"""What the worker tells a keeper, and how the keeper answers."""

import marshal
import os

STARTED = "treeyard: started"
"""Written to the keeper's standard error just before the command replaces the shell that starts it."""


class Plan:
    """A plain class, since `dataclasses` would double the keeper's start-up time."""

    channel: int
    argv: tuple[str, ...] = ()
    locks: tuple[int, ...] = ()
    deadline_file: str | None = None
    memory: int | None = None
    memory_group: tuple[int, str] | None = None
    """The limit of the worker's control group, and its memory.stat."""
    processes: int | None = None

    folder: str = "/"
    env: dict[str, str]
    """Without bubblewrap, where the command starts and its environment."""

    bwrap: str | None = None
    options: tuple[str | bytes, ...] = ()
    """bubblewrap's. Bytes stand for a descriptor from which it can read them."""
    overlays: tuple[tuple[str, str, str], ...] = ()
    """Lower, upper and work folders."""
    own_network: bool = True
    slirp: str | None = None
    host_ports: tuple[int, ...] = ()

    filtered: bool = False
    listed: tuple[str, ...] = ()
    """Hosts that the operator named. They may have private addresses."""
    mirrors: tuple[str, ...] = ()
    """The operator's registries. Each counts as listed, unless the line from `registries` leaves it out."""
    internet: bool = False
    """Whether every public address is allowed."""
    proxies: tuple[tuple[str, str], ...] = ()
    """The host's, under the keys `http`, `https` and `no`."""
    registries: int | None = None
    """A pipe that gives one line of further hosts, once the filter has reported `asking`."""
    libraries: str = ""
    """The folder that has `h11`."""

    def encode(self) -> bytes:
        body = marshal.dumps(vars(self))
        return len(body).to_bytes(4, "big") + body

    @classmethod
    def receive(cls, channel: int) -> "Plan":
        plan = cls()
        vars(plan).update(marshal.loads(_read(channel, int.from_bytes(_read(channel, 4), "big"))))
        plan.channel = channel
        return plan

    def report(self, word: str, detail: object = "") -> None:
        try:
            os.write(self.channel, f"{word} {detail}\n".encode())
        except OSError:
            return  # The worker is dead, which the watchdog sees for itself.


def _read(descriptor: int, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := os.read(descriptor, count - len(data))):
            raise OSError("the worker went away")
        data += more
    return data
