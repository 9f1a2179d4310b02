"""What to gate next, as a pure function of a stack and the results so far.

Prefix `k` is the target with the first `k` tasks of the stack.
"""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass, field

MEMORY = 64
"""About how many of the latest tasks the risk is an average of."""
WORTH_SPLITTING = 0.2
"""A stack with less chance than this of being red is gated at its top alone."""


@dataclass(frozen=True)
class Policy:
    batch: int
    parallel: int
    risk: float = 0
    """The chance that a task turns the gates red."""


@dataclass(frozen=True)
class Progress:
    size: int
    landed: int = 0
    green: Mapping[int, bool] = field(default_factory=dict)
    """The verdict on each prefix that has one."""
    running: Set[int] = frozenset()


@dataclass(frozen=True)
class NextStep:
    land: int
    """The prefix that the target should be at."""
    cancel: tuple[int, ...]
    start: tuple[int, ...]
    culprit: int | None
    """The task that turns prefix `land` red. Those behind it must be stacked again."""


def next_step(policy: Policy, progress: Progress) -> NextStep:
    """Runs start in waves: one started while others are out would mostly be cancelled by their results."""
    land = progress.landed
    for prefix in sorted(progress.green):
        if progress.green[prefix] and land < prefix <= land + policy.batch:
            land = prefix
    red = min(
        (prefix for prefix, green in progress.green.items() if prefix > land and not green), default=None
    )
    wanted = {prefix for prefix in progress.running if land < prefix < (red or math.inf)}
    probes = [] if wanted else _probes(policy, (red or progress.size) - land, known_red=red is not None)
    return NextStep(
        land=land,
        cancel=tuple(sorted(progress.running - wanted)),
        start=tuple(land + probe for probe in probes if land + probe not in progress.green),
        culprit=red if red == land + 1 else None,
    )


def horizon(policy: Policy) -> int:
    """How many tasks are worth stacking."""
    return _probes(policy, policy.batch * policy.parallel, known_red=False)[-1]


def revised(risk: float, *, good: int = 0, bad: int = 0) -> float:
    keep = 1 - 1 / MEMORY
    return 1 - (1 - risk * keep**good) * keep**bad


def _probes(policy: Policy, size: int, *, known_red: bool) -> list[int]:
    """Prefixes that cut the places where the first bad task may be into parts of equal chance.

    At no risk that is the top alone, or even steps below a red one. At a high risk it is the next few tasks.
    """
    log_good = math.log1p(-min(max(policy.risk, 1e-9), 0.99))
    chance_of_red = -math.expm1(size * log_good)
    if known_red:
        share = chance_of_red / (policy.parallel + 1)
    elif chance_of_red > WORTH_SPLITTING:
        # On a short stack, runs that would lie past the top are spread beneath it.
        share = min(1 / (policy.parallel + 1), chance_of_red / policy.parallel)
    else:
        share = 1 / (policy.parallel + 1)
    last = size - 1 if known_red else size
    probes = [0]
    for part in range(1, policy.parallel + 1):
        ideal = round(math.log1p(-share * part) / log_good)
        probes.append(min(max(ideal, probes[-1] + 1), probes[-1] + policy.batch, last))
    return sorted(set(probes) - {0})
