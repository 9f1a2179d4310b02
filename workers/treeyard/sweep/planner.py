"""What to land, blame and gate next, as a pure function of a train's results so far.

Prefixes of a train find only its first bad task. So where several are likely, groups further back are gated apart
from it, and yield suspects. The line then goes on without those, beside one run for each that shows it red in its
own place. The search only chooses what to run: what lands and who is blamed rests on those runs.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile

from treeyard.sweep.cuts import cuts, doubt_of
from treeyard.sweep.evidence import Evidence, Search
from treeyard.sweep.progress import NextStep, Progress, Run

MEMORY = 64
"""About how many of the latest tasks the risk is an average of."""

# These were chosen with `make bench ARGS=planner`. Doubt is about the number of bad tasks to be expected.
EVEN = math.log(2)
"""The doubt of a run that is as likely red as green, and so tells most."""
WORTH_A_RUN = EVEN / 4
SEVERAL = 1.0
"""With more doubt than this in the line, groups are gated apart from the start."""
CLASH = 0.03
"""The share of its doubt that is left to a task which has been in a green run."""
WAVES_AHEAD = 3
"""A train holds the groups for this many waves."""


@dataclass(frozen=True)
class Policy:
    batch: int
    parallel: int
    risk: float = 0
    """The chance that a task turns the gates red."""
    in_order: bool = False
    """No run may skip a task, so the train ends at its first bad one."""

    @property
    def scouts(self) -> bool:
        """Whether groups are gated apart. They are gated again to land, which takes spare runs and a large batch."""
        return not self.in_order and self.parallel >= 3 and self.batch >= 8


def next_step(policy: Policy, progress: Progress) -> NextStep:
    """Runs start in waves: one started while others are out would mostly be cancelled by their results."""
    plan, landed = _Plan(policy, progress), progress.landed
    land, culprits = plan.decision()
    first = plan.seen.waiting[:1]
    all_red = first in plan.seen.red and not plan.seen.green
    doubts_target = not progress.target_green and (culprits or all_red)
    if (land or culprits) and not doubts_target:
        return NextStep(land=land and landed + land, culprits=tuple(landed + run for run in culprits))
    needless = tuple(sorted(run for run in progress.running if not plan.matters(run)))
    if len(needless) < len(progress.running):
        return NextStep(cancel=needless)
    if doubts_target:
        return NextStep(cancel=needless, check_target=landed + (culprits[0] if culprits else first))
    # Results that contradict each other can leave a search with nothing to try. The first task always settles it.
    runs = plan.wave() or _Plan(replace(policy, in_order=True), progress).wave() or [first]
    return NextStep(
        cancel=needless,
        start=tuple(landed + run for run in runs),
        may_restack=bool(progress.blamed or (landed and policy.scouts)),
    )


def horizon(policy: Policy) -> int:
    """How many tasks are worth stacking."""
    most, doubt = policy.batch * policy.parallel, doubt_of(policy.risk)
    if policy.scouts:
        return min(most, math.ceil(WAVES_AHEAD * policy.parallel * max(2, EVEN / doubt)))
    return cuts([doubt] * most, policy.parallel, policy.batch, known_red=False)[-1]


def revised(risk: float, *, good: int = 0, bad: int = 0) -> float:
    keep = 1 - 1 / MEMORY
    return 1 - (1 - risk * keep**good) * keep**bad


class _Plan:
    """Its runs are on the target as it is now: they leave out what has landed."""

    def __init__(self, policy: Policy, progress: Progress) -> None:
        self.policy, self.progress = policy, progress
        self.seen = Evidence(progress, most_named=max(2, policy.parallel), in_order=policy.in_order)
        self.slots = max(1, policy.parallel - progress.busy)
        # A search makes many runs, any of which may be a flake. Beside others, a second opinion costs no time.
        self._accusations = 2 if policy.scouts and progress.size > 1 else 1
        self._each = doubt_of(policy.risk)

    def decision(self) -> tuple[Run, tuple[Run, ...]]:
        """The run to land, and the red runs of the tasks that it passes over. Or else that of the first in line."""
        seen, choices = self.seen, []
        for run in seen.green:
            skipped = [task for task in seen.waiting if task < run[-1] and task not in run]
            proofs = tuple(_in_place(task, run) for task in skipped)
            if len(run) <= self.policy.batch and all(map(self._convicts, proofs)):
                choices.append((not proofs, len(run), run, proofs))
        if choices:
            return max(choices)[2:]
        first = seen.waiting[:1]
        return (), (first,) if self._convicts(first) else ()

    def matters(self, run: Run) -> bool:
        landed = self.progress.landed
        if not self.progress.blamed.isdisjoint(run) or run[-1] not in self.seen.waiting:
            return False
        return not any(run[: len(landed) + len(red)] == landed + red != run for red in self.seen.red)

    def wave(self) -> list[Run]:
        seen = self.seen
        searches = seen.searches if self.policy.scouts else seen.searches[:1]
        front = tuple(takewhile(lambda task: not searches or task < searches[0].window[0], seen.line))
        if not (searches or seen.suspects or (self.policy.scouts and self._doubt(front) > SEVERAL)):
            return self._prefixes(front, self.slots)
        lead = self._group(front)
        landing = self._landing(lead)
        # A landing tells little, so while a search goes on it waits until it settles more than one suspect.
        due = (
            not searches or len(landing) > 2 or self._doubt(lead) > EVEN / 2 or len(lead) == self.policy.batch
        )
        runs = list(landing) if due else []
        searches = searches[: max(0, self.slots - len(runs))]
        scouts = list(islice(self._scouts(lead), max(0, self.slots - len(runs) - len(searches))))
        spare = self.slots - len(runs) - len(scouts)
        for search, share in zip(searches, _shares(searches, spare), strict=True):
            runs += self._probes(search, share)
        runs += scouts + landing
        if seen.suspects and not self.progress.target_green:
            # If these land, the target needs no run of its own before anybody is blamed.
            runs += self._untried([_in_place(min(seen.suspects), lead)[:-1]])
        if not searches:
            runs += self._prefixes(front, max(0, spare) + 1)
        return list(dict.fromkeys(runs))[: self.slots]

    def _landing(self, lead: Run) -> list[Run]:
        """The runs that would let `lead` land: itself, and one for each suspect up to the next task in line."""
        reach = next(iter(self.seen.line[len(lead) :]), math.inf)
        proofs = [_in_place(task, lead) for task in sorted(self.seen.suspects) if task < reach]
        proofs = [proof for proof in proofs if not self._convicts(proof)]
        if len(proofs) >= self.slots > 1:
            # Not all fit in a wave, so it stops short of the first that does not.
            proofs, lead = proofs[: self.slots - 1], proofs[self.slots - 1][:-1]
        return proofs + self._untried([lead])

    def _scouts(self, lead: Run) -> Iterator[Run]:
        """Groups of the tasks of which nothing is known yet."""
        covered = self.seen.cleared.union(lead, *(search.tasks for search in self.seen.searches))
        unknown = tuple(task for task in self.seen.line if task not in covered)
        while self.policy.scouts and self._doubt(group := self._group(unknown)) > WORTH_A_RUN:
            yield from self._untried([group])
            unknown = unknown[len(group) :]

    def _probes(self, search: Search, runs: int) -> list[Run]:
        ends = [search.passed + n for n in self._cuts(search.window, runs, known_red=True)]
        # Once some have passed apart, the cause may be a clash, which only prefixes show.
        apart = (
            self.policy.scouts
            and len(search.window) > runs + 1
            and self.seen.cleared.isdisjoint(search.window)
        )
        starts = [0, *ends[:-1]] if apart else [0] * len(ends)
        return self._untried(search.tasks[start:end] for start, end in zip(starts, ends, strict=True))

    def _prefixes(self, tasks: Run, runs: int) -> list[Run]:
        return self._untried(tasks[:length] for length in self._cuts(tasks, runs, known_red=False))

    def _group(self, tasks: Run) -> Run:
        """As many of them, from the first, as have an even chance of being green."""
        return tasks and tasks[: self._cuts(tasks, 1, known_red=False)[0]]

    def _cuts(self, tasks: Run, runs: int, *, known_red: bool) -> list[int]:
        return cuts([self._doubt((task,)) for task in tasks], runs, self.policy.batch, known_red=known_red)

    def _doubt(self, tasks: Run) -> float:
        return self._each * sum(CLASH if task in self.seen.cleared else 1 for task in tasks)

    def _untried(self, runs: Iterable[Run]) -> list[Run]:
        return [run for run in runs if run and run not in self.seen.green and run not in self.seen.red]

    def _convicts(self, proof: Run) -> bool:
        return proof in self.seen.red and self.seen.accusations(proof) >= self._accusations


def _in_place(task: int, run: Run) -> Run:
    """The task, on top of those of `run` that are before it."""
    return (*(other for other in run if other < task), task)


def _shares(searches: Sequence[Search], runs: int) -> list[int]:
    """Deal the runs out in turn. A search has no use for more than one between each two of its tasks."""
    shares = [1] * len(searches)
    wishes = sorted((n, at) for at, search in enumerate(searches) for n in range(2, len(search.window)))
    for _, at in wishes[: max(0, runs - len(searches))]:
        shares[at] += 1
    return shares
