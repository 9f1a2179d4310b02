"""The sweep's real planner on a simulated clock: landings per hour with ten-minute gates."""

import argparse
import random
from collections.abc import Set
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import combinations
from statistics import mean

from tests.support.simulated_sweep import Simulation, failing
from treeyard.sweep.planner import Policy

GATES_AN_HOUR = 6
TASKS = 1000
PERCENTS = (0, 1, 2, 5, 10, 20, 30)
TARGET_AT_5_PERCENT = 50


@dataclass(frozen=True)
class Column:
    title: str
    policy: Policy
    trials: bool = False
    names: bool = False


PREFIXES = Column("fronts only", Policy(64, 4, in_order=True))
DEFAULT = Column("4 at once", Policy(64, 4))
COLUMNS = (
    PREFIXES,
    DEFAULT,
    Column("4, with trials", Policy(64, 4), trials=True),
    Column("4, files named", Policy(64, 4), names=True),
    Column("1 at once", Policy(64, 1)),
    Column("1, with trials", Policy(64, 1), trials=True),
)


def simulate(column: Column, tasks: int, bad: Set[int]) -> Simulation:
    result = Simulation(failing(bad, names=column.names), column.policy, column.trials).sweep(range(tasks))
    if result.landed != sorted(set(range(tasks)) - bad):
        raise SystemExit(f"{column.title}: a bad task landed, or a good one did not land in its turn")
    return result


def rate(column: Column, percent: int, quick: bool) -> float:
    """Where many tasks are bad, the orders differ little and each takes long."""
    seeds = range(2 if quick else 20 if percent <= 5 else 5)
    orders = (set(random.Random(seed).sample(range(TASKS), TASKS * percent // 100)) for seed in seeds)
    results = [simulate(column, TASKS, bad) for bad in orders]
    return GATES_AN_HOUR * sum(len(each.landed) for each in results) / sum(each.waves for each in results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    print(f"Landings per hour: {TASKS:,} tasks, 10-minute gates, in random orders")
    print("Fronts only: four runs at once, but no task is left out of a run, and no output is read.")
    print("With trials: the worst case, where every culprit is also gated alone to tell whose fault it is.")
    print(f"{'bad':>4}{'one at a time':>16}" + "".join(f"{column.title:>16}" for column in COLUMNS))
    with ProcessPoolExecutor() as pool:
        rates = {(c, percent): pool.submit(rate, c, percent, quick) for percent in PERCENTS for c in COLUMNS}
        for percent in PERCENTS:
            cells = (GATES_AN_HOUR * (1 - percent / 100), *(rates[c, percent].result() for c in COLUMNS))
            print(f"{percent:>3}%" + "".join(f"{cell:>16.1f}" for cell in cells), flush=True)
    at_5 = rates[DEFAULT, 5].result()
    worst = min(rates[DEFAULT, percent].result() / rates[PREFIXES, percent].result() for percent in PERCENTS)
    for what, met in {
        f"At 5% bad: {at_5:.1f} (target: at least {TARGET_AT_5_PERCENT})": at_5 >= TARGET_AT_5_PERCENT,
        f"At the worst rate: {worst:.2f} times fronts only (target: at least 1)": worst >= 1,
    }.items():
        print(what, "met" if met else "MISSED")
    pairs = [set(pair) for pair in combinations(range(32), 2)]
    print(f"Gate runs in series for two bad tasks of 32, as the mean over all {len(pairs)} pairs:")
    for column in COLUMNS[:4]:
        print(f"{column.title:>20}{mean(simulate(column, 32, bad).pushes[-1][0] for bad in pairs):>6.1f}")


if __name__ == "__main__":
    main()
