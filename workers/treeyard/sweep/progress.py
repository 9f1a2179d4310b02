"""How far a train has come: what has landed, and what each gate run said.

Tasks go by their places in the train, from 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

Run = tuple[int, ...]
"""The tasks of one gate run, in order, stacked on the commit that the train began from."""


@dataclass(frozen=True)
class Result:
    run: Run
    green: bool
    named: frozenset[int] = frozenset()
    """The tasks whose files a red run's output names."""


@dataclass(frozen=True)
class NextStep:
    """Do the first of these that is asked for, and plan again."""

    check_target: Run | None = None
    """A red run that may be the target's doing."""
    land: Run = ()
    """A green run that the target should move to. With none, the target stays."""
    culprits: tuple[Run, ...] = ()
    """Red runs, each of a task to blame on top of all before it that land. They hold once `land` has."""
    cancel: tuple[Run, ...] = ()
    start: tuple[Run, ...] = ()
    may_restack: bool = False
    """Nothing is lost by ending the train here, to take on more tasks."""


@dataclass(frozen=True)
class Progress:
    size: int
    landed: Run = ()
    blamed: frozenset[int] = frozenset()
    results: tuple[Result, ...] = ()
    """Oldest first."""
    hints: tuple[Result, ...] = ()
    """Results from earlier trains. They guide the search, but nothing lands or is blamed by them alone."""
    running: frozenset[Run] = frozenset()
    busy: int = 0
    """Gate runs that go on for other reasons."""
    target_green: bool = False
    """Whether the target is known to pass by itself, now."""

    @property
    def waiting(self) -> Run:
        passed = self.landed[-1] if self.landed else 0
        return tuple(task for task in range(passed + 1, self.size + 1) if task not in self.blamed)

    def having(self, result: Result) -> Self:
        return replace(self, results=(*self.results, result))

    def recalling(self, result: Result) -> Self:
        """For a run that an earlier train made. If that left a hint, the two must not count as two runs."""
        hints = list(self.hints)
        tasks = result.run[len(self.landed) :]
        if same := next((h for h in hints if (h.run, h.green) == (tasks, result.green)), None):
            hints.remove(same)
        return replace(self, hints=tuple(hints)).having(result)

    def after(self, step: NextStep) -> Self:
        """Once the step's landing has been made, and its culprits sent back."""
        culprits = {run[-1] for run in step.culprits}
        return replace(self, landed=step.land or self.landed, blamed=self.blamed | culprits)

    def hints_for(self, places: Mapping[int, int]) -> tuple[Result, ...]:
        """What the next train can use. `places` gives the place there of each task that it has too."""
        kept = (_moved(result, places, self.landed) for result in (*self.hints, *self.results))
        return tuple(result for result in kept if result)


def _moved(result: Result, places: Mapping[int, int], landed: Run) -> Result | None:
    tasks = [task for task in result.run if task not in landed]
    run = tuple(sorted(places[task] for task in tasks if task in places))
    # A task that is gone may be what made it red.
    if not run or (not result.green and len(run) < len(tasks)):
        return None
    # Place 0 stands for a named task that is gone, so that it is still known that this output misled.
    return Result(run, result.green, frozenset(places.get(task, 0) for task in result.named))
