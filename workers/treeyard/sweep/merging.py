"""Merging candidates on top of one another, one commit each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from treeyard.gates.filters import Filters
from treeyard.git.merge import changes_of
from treeyard.git.rule_files import ATTRIBUTES, going_by, is_attributes_file, rule_files
from treeyard.sweep.progress import Run
from treeyard.sweep.sweeper import Sweeper, TrainCar
from treeyard_queue import Task


@dataclass(frozen=True)
class Merged:
    task: Task
    car: TrainCar | None
    """None if it conflicts, or adds nothing. Those after it are then on the commit before it."""
    strays: bool = False
    """Git followed a rename, to a path that no scope check has seen."""
    bypassed: Sequence[str] = ()
    """Paths that would get past a filter."""


def merge_onto(
    sweeper: Sweeper, top: str, tasks: Sequence[Task], paths: Mapping[str, frozenset[str]]
) -> Iterator[Merged]:
    """Stops after a task that edits attributes: each merge goes by those of the commit beneath it."""
    git = sweeper.mirror.git
    edits = (n for n, task in enumerate(tasks, 1) if any(map(is_attributes_file, paths[task.id])))
    tasks, filters = tasks[: next(edits, None)], Filters.of(sweeper.mirror)
    rules = rule_files(git, top, (path for task in tasks for path in paths[task.id]), ATTRIBUTES)
    with going_by(git, rules, filters.conventions) as merging:
        commits = sweeper.committer.stack(merging, top, tasks)
    made = [commit for commit in commits if commit]
    changes = dict(zip(made, changes_of(git, list(zip([top, *made], made, strict=False))), strict=True))
    for task, commit in zip(tasks, commits, strict=True):
        if commit is None:
            yield Merged(task, None)
            continue
        strays = not {change.path for change in changes[commit]} <= paths[task.id]
        car, top = TrainCar(task, top, commit, paths[task.id]), commit
        yield Merged(task, car, strays, () if strays else filters.bypassed(git, rules, changes[commit]))


class Restacker:
    """Stacks any choice of a train's tasks. Choices that begin alike share their first commits."""

    def __init__(self, sweeper: Sweeper, cars: Sequence[TrainCar], *, stacked: bool) -> None:
        """Unless `stacked`, each of the cars is on the target by itself."""
        self._sweeper, self._cars = sweeper, cars
        self._tops: dict[Run, TrainCar] = {
            tuple(range(1 if stacked else place, place + 1)): car for place, car in enumerate(cars, 1)
        }

    def cars_of(self, run: Run) -> list[TrainCar] | None:
        """None if one of these tasks does not merge cleanly there."""
        cars: list[TrainCar] = []
        while len(cars) < len(run):
            if (wanted := run[: len(cars) + 1]) not in self._tops:
                self._build(run, len(cars), cars[-1].commit if cars else self._cars[0].parent)
            if wanted not in self._tops:
                return None
            cars.append(self._tops[wanted])
        return cars

    def _build(self, run: Run, done: int, top: str) -> None:
        rest = [self._cars[place - 1] for place in run[done:]]
        paths = {car.task.id: car.paths for car in rest}
        for length, merged in enumerate(
            merge_onto(self._sweeper, top, [c.task for c in rest], paths), done + 1
        ):
            if not merged.car or merged.strays or merged.bypassed:
                return
            self._tops[run[:length]] = merged.car
