"""What a train's results say of the tasks that still wait. Pure, like the planner that reads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from treeyard.sweep.progress import Progress, Run


@dataclass(frozen=True)
class Clue:
    """A result, less the tasks that have landed."""

    tasks: Run
    green: bool
    exact: bool
    """It is of the very commit that these tasks make on the target as it is now."""
    named: frozenset[int]
    explained: bool
    """It is red, and rightly named a task that has been sent back. Only its other names still count."""


@dataclass(frozen=True)
class Search:
    """A red run whose bad task is yet to be found."""

    tasks: Run
    passed: int
    """How many of them, from the first, have been green together."""

    @property
    def window(self) -> Run:
        return self.tasks[self.passed :]


class Evidence:
    def __init__(self, progress: Progress, *, most_named: int, in_order: bool) -> None:
        """`in_order` leaves out every run that skips a task."""
        self.waiting = progress.waiting
        self._most_named = 0 if in_order else most_named
        clues = _clues(progress)
        if in_order:
            clues = [clue for clue in clues if clue.exact and clue.tasks == self.waiting[: len(clue.tasks)]]
        greens = [clue for clue in clues if clue.green]
        self.green = {clue.tasks for clue in greens if clue.exact}
        self._ever_green = {clue.tasks for clue in greens}
        self.cleared = {task for clue in greens for task in clue.tasks}
        """Those that have been in a green run. One may still clash with a task that was not."""
        reds = [clue for clue in clues if not clue.green and not _overruled(clue, greens)]
        self._reds = [clue for clue in reds if not clue.explained]
        self._naming = [clue for clue in reds if clue.named]
        self.red = {clue.tasks for clue in self._reds if clue.exact}

    def accusations(self, proof: Run) -> int:
        """How many red runs point at the last of these tasks, if the others are good.

        One that has further tasks counts only if its output names that task, and so does that of `proof`.
        """
        task, members = proof[-1], set(proof)
        naming = [clue for clue in self._naming if task in clue.named]
        own = [clue for clue in self._reds if clue.tasks[-1] == task and members.issuperset(clue.tasks)]
        agreed = any(clue.tasks == proof and clue in own for clue in naming)
        return len(own) + agreed * sum(clue not in own for clue in naming)

    @cached_property
    def suspects(self) -> frozenset[int]:
        """Each turned a green run red, or is named by a red one."""
        named, line = self._named(), list[int]()
        suspects: set[int] = set()
        for task in self.waiting:
            own = [c for c in self._reds if c.tasks[-1] == task and suspects.isdisjoint(c.tasks)]
            accused = task in named or any(len(self._search(clue, line).window) == 1 for clue in own)
            if accused and (*line, task) not in self.green:
                suspects.add(task)
            else:
                line.append(task)
        return frozenset(suspects)

    @cached_property
    def line(self) -> Run:
        """The tasks that are expected to land."""
        return tuple(task for task in self.waiting if task not in self.suspects)

    @cached_property
    def searches(self) -> list[Search]:
        """One for each red run that neither a suspect nor a smaller red run explains, first in line first."""
        found: list[Search] = []
        for clue in sorted(self._reds, key=lambda clue: (len(clue.tasks), not clue.exact)):
            search = self._search(clue, self.line)
            explained = not self.suspects.isdisjoint(clue.tasks) or any(
                not set(other.window).isdisjoint(clue.tasks) for other in found
            )
            if not explained and len(search.window) > 1:
                found.append(search)
        return sorted(found, key=lambda search: search.window)

    def _search(self, clue: Clue, line: Sequence[int]) -> Search:
        # A pass from before the last landing cannot show a clash with what landed. On the line that matters.
        on_line = clue.exact and list(clue.tasks[:-1]) == list(line[: len(clue.tasks) - 1])
        passes = self.green if on_line else self._ever_green
        lengths = (len(run) for run in passes if run == clue.tasks[: len(run)] and run != clue.tasks)
        return Search(clue.tasks, max(lengths, default=0))

    def _named(self) -> set[int]:
        """Output is believed once for each search, so that it cannot mislead for more than one wave of runs."""
        named: set[int] = set()
        heard: set[int] = set()
        for clue in self._naming:
            likely = clue.named.intersection(clue.tasks) - self.cleared
            if heard.isdisjoint(clue.tasks) and len(likely) <= min(self._most_named, len(clue.tasks) // 2):
                named |= likely
            heard.update(() if clue.explained else clue.tasks)
        return named


def _clues(progress: Progress) -> list[Clue]:
    waiting, clues = set(progress.waiting), []
    for number, result in enumerate((*progress.hints, *progress.results)):
        tasks = tuple(task for task in result.run if task in waiting)
        explained = not (result.green or progress.blamed.isdisjoint(result.run))
        if tasks and not (explained and progress.blamed.isdisjoint(result.named)):
            exact = number >= len(progress.hints) and result.run == progress.landed + tasks
            clues.append(Clue(tasks, result.green, exact, result.named, explained))
    return clues


def _overruled(red: Clue, greens: Sequence[Clue]) -> bool:
    if red.exact:
        return any(green.exact and green.tasks == red.tasks for green in greens)
    return any(set(red.tasks) <= set(green.tasks) for green in greens)
