"""Where to cut a row of tasks, so that each gate run is as likely to be red as is most telling."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

WORTH_SPLITTING = 0.2
"""A row with less chance than this of being red is gated whole."""


def doubt_of(risk: float) -> float:
    """A task's chance of being bad, on a scale where it adds up: a row is green with chance exp(-its sum)."""
    return -math.log1p(-min(max(risk, 1e-9), 0.99))


def cuts(doubts: Sequence[float], runs: int, batch: int, *, known_red: bool) -> list[int]:
    """Lengths of prefixes that part the places where the first bad task may be into parts of equal chance.

    At no risk that is the whole row, or even steps within a red one. At a high risk it is the next few tasks.
    """
    sums = [0.0, *accumulate(doubts)]
    chance_of_red = -math.expm1(-sums[-1])
    if known_red:
        share = chance_of_red / (runs + 1)
    elif chance_of_red > WORTH_SPLITTING:
        # On a short row, runs that would lie past its end are spread within it.
        share = min(1 / (runs + 1), chance_of_red / runs)
    else:
        share = 1 / (runs + 1)
    last = len(doubts) - 1 if known_red else len(doubts)
    made = [0]
    for part in range(1, runs + 1):
        ideal = _nearest(sums, -math.log1p(-min(share * part, 0.999999)))
        made.append(min(max(ideal, made[-1] + 1), made[-1] + batch, last))
    return sorted(set(made) - {0})


def _nearest(sums: Sequence[float], wanted: float) -> int:
    above = min(bisect_left(sums, wanted), len(sums) - 1)
    return above - 1 if above and wanted - sums[above - 1] < sums[above] - wanted else above
