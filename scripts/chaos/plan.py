"""What a seed stands for: the tasks, the faults, and when each comes."""

import random
from dataclasses import dataclass

from treeyard_queue import Contract
from treeyard_queue.limits import LEASE

HOSTS = ("alder", "birch", "cedar")
TICKS_A_SECOND = 5
LONGEST_LEAD, SLOWDOWN = 80, 4
"""While the plan is this many seconds ahead of the tasks, it runs this many times slower.

Otherwise a busy machine would have all of its faults over with while most tasks were still queued."""
_RUNAWAY_EVERY = 100
_VERBS = ("cancel", "tell", "done")
_BRIEF, _SHORT, _PAST_LEASE = (0.2, 2), (1, 5), (LEASE + 4, LEASE + 8)

# Each kind: how long it lasts, and how many there are in a full run and in a quick one.
_FAULTS: dict[str, tuple[tuple[float, float], int, int]] = {
    "kill-worker": ((0, 0), 25, 2),
    "kill-job": ((0, 0), 30, 2),
    "kill-command": ((0, 0), 40, 3),
    "kill-sweeper": ((0, 0), 22, 2),
    "kill-supervisor": ((0, 0), 10, 1),
    "kill-host": (_SHORT, 6, 1),
    "kill-redis": (_BRIEF, 12, 1),
    "kill-redis-past-lease": (_PAST_LEASE, 2, 0),
    "freeze-worker": (_SHORT, 18, 1),
    "freeze-worker-past-lease": (_PAST_LEASE, 8, 1),
    "freeze-sweeper": (_SHORT, 6, 1),
    "freeze-sweeper-past-lease": (_PAST_LEASE, 3, 0),
    "freeze-host-past-lease": (_PAST_LEASE, 2, 0),
    "freeze-redis": (_SHORT, 3, 1),
    "partition": (_SHORT, 14, 1),
    "partition-past-lease": (_PAST_LEASE, 4, 1),
    "partition-redis-past-lease": (_PAST_LEASE, 2, 0),
    "partition-remote": ((3, 10), 5, 1),
    "fill-disk": ((3, 8), 10, 1),
    "break-config": ((3, 8), 5, 1),
    "loosen-config": ((3, 8), 5, 1),
    "tighten-config": ((1, 4), 2, 1),
    "restore-redis": ((3, 8), 3, 1),
    "fail-over": (_BRIEF, 4, 1),
    "push-to-target": ((0, 0), 12, 2),
}


@dataclass(frozen=True)
class Size:
    name: str
    tasks: int
    slow_tasks: int
    seconds: float
    """How long faults keep coming."""
    least_faults: int
    cap: int
    slow_cap: int
    """The `max_concurrent` of the slow agent, whose rounds outlast a lease."""


FULL = Size("full", tasks=500, slow_tasks=20, seconds=400, least_faults=225, cap=8, slow_cap=2)
QUICK = Size("quick", tasks=40, slow_tasks=2, seconds=40, least_faults=20, cap=5, slow_cap=2)
STALE = Size("stale", tasks=8, slow_tasks=2, seconds=4, least_faults=1, cap=5, slow_cap=2)
"""Only the faults that leave a stale worker. Any other might kill it before it meets its successor."""


@dataclass(frozen=True)
class Fault:
    at: float
    kind: str
    seconds: float
    seed: int
    """Chooses among the victims that there are at the time."""


@dataclass(frozen=True)
class Decision:
    """What the user tries to do to a task that has started."""

    verb: str
    after: float
    """Seconds from its first claim."""


@dataclass(frozen=True)
class Order:
    at: float
    contract: Contract
    decision: Decision | None

    @property
    def must_land(self) -> bool:
        return not self.runs_away and (self.decision is None or self.decision.verb == "tell")

    @property
    def runs_away(self) -> bool:
        """Its agent writes until it is stopped."""
        return self.contract.prompt.endswith("runaway")


def faults(size: Size, seed: int) -> list[Fault]:
    chance = random.Random(f"faults {seed}")
    kinds = [
        kind for kind, (_, full, quick) in _FAULTS.items() for _ in range(full if size is FULL else quick)
    ]
    chance.shuffle(kinds)
    # The first finds a slow agent that has just begun, so every run has a stale worker beside its successor.
    kinds.insert(0, kinds.pop(kinds.index("partition-past-lease")))
    if size is STALE:
        kinds = [kind for kind in kinds if kind.endswith("past-lease")]
    if size is QUICK:
        kinds.sort(key=lambda kind: not kind.endswith("past-lease"))
    gap = size.seconds / len(kinds)
    return [
        Fault(gap * (n + chance.random()), kind, chance.uniform(*_FAULTS[kind][0]), chance.getrandbits(32))
        for n, kind in enumerate(kinds)
    ]


def orders(size: Size, seed: int) -> list[Order]:
    """They come in waves for as long as the faults do, so no fault finds the fleet idle."""
    chance = random.Random(f"orders {seed}")
    made: list[Order] = []
    wave = size.cap * 2
    for n in range(size.tasks):
        terms: dict[str, object] = {"id": f"t{n:03}", "agent": "brisk", "max_rounds": 10}
        ticks = chance.randint(2, 2 * TICKS_A_SECOND)
        twist = chance.choices(
            ["plain", "red", "red-in-sweep", "ledger", "after", *_VERBS], [12, 2, 1, 1, 1, 1, 2, 1]
        )[0]
        if n < size.slow_cap or (size is FULL and n % (size.tasks // (size.slow_tasks - 1)) == 0):
            terms["agent"], ticks, twist = "slow", (LEASE + 7) * TICKS_A_SECOND, "plain"
        elif n % _RUNAWAY_EVERY == 17:
            twist = "runaway"
        if twist == "after":
            landing = [order for order in made[-3:] if order.must_land]
            terms["after"] = [order.contract.id for order in landing][-1:]
        contract = Contract.model_validate(terms | {"prompt": f"{ticks} {twist}"})
        decision = Decision(twist, chance.uniform(0, 4)) if twist in _VERBS else None
        made.append(Order(n // wave * wave / size.tasks * size.seconds, contract, decision))
    return made
