"""The sweep's real planner on a simulated clock, where every gate run takes the same time."""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field, replace

from treeyard.sweep.planner import Policy, horizon, next_step, revised
from treeyard.sweep.progress import Progress, Result

Gate = Callable[[Sequence[int]], Set[int] | None]
"""Judges the target with these tasks: None if it is green, or else the tasks whose files its output names."""


def failing(bad: Set[int], *, names: bool = False) -> Gate:
    return lambda tasks: (found if names else set()) if (found := set(tasks) & bad) else None


@dataclass
class Simulation:
    """All tasks are ready at the start, and one that is blamed does not come back."""

    gate: Gate
    policy: Policy
    trials: bool = False
    """Each culprit is also gated alone, which takes a place from the next wave."""
    landed: list[int] = field(default_factory=list)
    blamed: list[int] = field(default_factory=list)
    pushes: list[tuple[int, int]] = field(default_factory=list)
    """For each move of the target, the wave after which it came, and how many tasks had landed with it."""
    runs: int = 0
    waves: int = 0
    """Gate times that passed."""
    _on_trial: int = 0

    def sweep(self, tasks: Iterable[int]) -> "Simulation":
        waiting, aboard, progress = list(tasks), list[int](), Progress(0)
        while waiting:
            earlier, aboard = aboard, waiting[: horizon(self.policy)]
            places = {old: aboard.index(task) + 1 for old, task in enumerate(earlier, 1) if task in aboard}
            progress = Progress(len(aboard), hints=progress.hints_for(places))
            progress = self._train(aboard, progress, more=len(waiting) > len(aboard))
            waiting[: len(aboard)] = [aboard[place - 1] for place in progress.waiting]
        self.runs += self._on_trial
        return self

    def _train(self, aboard: Sequence[int], progress: Progress, *, more: bool) -> Progress:
        before = list(self.landed)
        while progress.waiting:
            step = next_step(self.policy, replace(progress, busy=self._on_trial))
            if step.check_target:
                self._pass_time(1)
                progress = replace(progress, target_green=True)
            elif step.land or step.culprits:
                new = step.land[len(progress.landed) :]
                self._settle([aboard[n - 1] for n in new], [aboard[run[-1] - 1] for run in step.culprits])
                progress = replace(progress.after(step), target_green=True)
                if self.policy.in_order and step.culprits:
                    break
            elif step.may_restack and more:
                break
            else:
                self._pass_time(len(step.start))
                for run in step.start:
                    named = self.gate([*before, *(aboard[n - 1] for n in run)])
                    places = frozenset(n for n in run if aboard[n - 1] in (named or ()))
                    progress = progress.having(Result(run, named is None, places))
                    if named is None and before:
                        progress = replace(progress, target_green=True)
        return progress

    def _settle(self, landed: Sequence[int], blamed: Sequence[int]) -> None:
        self.landed += landed
        self.blamed += blamed
        self.pushes += [(self.waves, len(self.landed))] * bool(landed)
        self._on_trial += len(blamed) * self.trials
        risk = revised(revised(self.policy.risk, good=len(landed)), bad=len(blamed))
        self.policy = replace(self.policy, risk=risk)

    def _pass_time(self, runs: int) -> None:
        runs, self._on_trial = runs + self._on_trial, 0
        self.runs += runs
        self.waves += -(-runs // self.policy.parallel)
