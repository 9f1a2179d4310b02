"""The fleet at a glance."""

from datetime import datetime
from typing import Annotated, Literal, TypeVar

from pydantic import BeforeValidator

from treeyard_queue.task import Reason, Record, State

Item = TypeVar("Item")
# Lua has one empty table, and encodes it as an object.
LuaList = Annotated[list[Item], BeforeValidator(lambda value: value or [])]
Queue = Literal["tasks", "sweep", "maintenance"]


class Slots(Record):
    limit: int
    in_use: int


class Host(Record):
    name: str
    alive: bool
    seen: datetime
    disk_free: int | None = None
    disk_floor: int | None = None
    blocked: Reason | None = None
    """Why it claims nothing."""


class Worker(Record):
    name: str
    host: str
    pid: int
    queues: LuaList[Queue]
    busy: bool


class Car(Record):
    """A task in the merge train."""

    id: str
    state: Literal["waiting", "gating", "green", "red"]
    """Of the prefix of the stack that ends with this task."""


class Sweep(Record):
    host: str | None = None
    """Where it runs, while it does."""
    tip: str | None = None
    tip_at: datetime | None = None
    """When the target was last seen at `tip`. Nobody looks while nothing waits to land."""
    waiting: int
    train: LuaList[Car]
    blocked: Reason | None = None


class Blocker(Reason):
    subject: str
    """`tasks`, `agent <name>`, `host <name>`, `notify <name>`, `sweep <repo>` or `forge <repo>`."""


class Status(Record):
    now: datetime
    slots: Slots
    paused: bool
    sweep_paused: bool
    tasks: dict[str, dict[State, int]]
    """By repo, then state. Tasks not yet given a repo are under the empty name."""
    ready: int
    """Queued tasks that wait for no other task and no delay."""
    oldest_queued_age: float
    """Seconds that the longest-waiting of those has been ready."""
    agents: LuaList[str] = []
    """Those that some host has in its config."""
    hosts: dict[str, Host]
    workers: LuaList[Worker]
    tickets: dict[Queue, int]
    """RQ jobs that no worker has taken yet."""
    sweeps: dict[str, Sweep]
    blockers: LuaList[Blocker]

    def count(self, *states: State) -> int:
        return sum(counts.get(state, 0) for counts in self.tasks.values() for state in states)
