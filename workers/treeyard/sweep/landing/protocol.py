"""What a way of landing provides. Recording a push, and recovering one, is the same for all: see `pushes.py`."""

from collections.abc import Sequence
from typing import Protocol

from treeyard.git.objects import PathChange
from treeyard.git.push import Swap
from treeyard.sweep.sweeper import Blocked, TrainCar
from treeyard_queue import Task
from treeyard_queue.sweeps import Push
from treeyard_queue.task import State


class Landing(Protocol):
    """Made anew for each train, so it may remember what it has looked up."""

    stacks: bool
    """Whether each task goes on top of the one before it. Otherwise each is on the target by itself."""
    ends_as: State
    """`landed` if the ref is the target, and otherwise `published` or `proposed`."""

    def admit(self, tasks: Sequence[Task]) -> list[Task]:
        """Those that may be stacked. The others have been sent back."""

    def fit(self, car: TrainCar) -> TrainCar:
        """With the commit that is to be gated and pushed, where that is not the one made on the target."""

    def obstacle(self, changes: Sequence[PathChange]) -> Blocked | None:
        """Why a task with these changes must wait. Raises `Blocked` if every task must."""

    def destination(self, cars: Sequence[TrainCar]) -> tuple[str, str]:
        """The ref that these go to, and the commit that it must be at (empty: it must not exist)."""

    def positions(self, pushes: Sequence[Push]) -> list[str]:
        """Where the ref of each push is now, with that commit in the mirror. Empty where it does not exist."""

    def swap(self, push: Push) -> Swap:
        """Move the ref, only if it is where the push expects it."""

    def refusal(self, push: Push, complaint: str) -> Blocked:
        """What to tell the operator of a swap that failed."""

    def lost_race(self, push: Push, swap: Swap, cars: Sequence[TrainCar]) -> bool:
        """After a swap that moved nothing: whether somebody else moved the ref, rather than refused us."""

    def completed(self, push: Push, tasks: Sequence[Task]) -> tuple[str, str] | None:
        """The ref has the push; `tasks` are those not yet settled. May run twice. Returns a warning, if any."""
