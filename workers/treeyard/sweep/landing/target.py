"""Landing on the target itself: by a push, or in place where a person has the target checked out."""

from collections.abc import Sequence
from functools import cached_property

from treeyard.git.objects import PathChange
from treeyard.git.push import Swap, swap_ref
from treeyard.git.user_checkout import UserCheckout
from treeyard.git.user_submodules import follow_pointers
from treeyard.sweep.sweeper import Blocked, Sweeper, TrainCar
from treeyard_queue import Task
from treeyard_queue.sweeps import Push
from treeyard_queue.task import State


class TargetLanding:
    stacks = True
    ends_as: State = "landed"

    def __init__(self, sweeper: Sweeper) -> None:
        self._sweeper = sweeper
        self._asked = False

    def admit(self, tasks: Sequence[Task]) -> list[Task]:
        return list(tasks)

    def fit(self, car: TrainCar) -> TrainCar:
        return car

    def obstacle(self, changes: Sequence[PathChange]) -> Blocked | None:
        if (checkout := self._checkout) is None:
            return None
        edits = self._edits(checkout, changes)
        # A file that the target has gained since the task's base is a conflict, not the person's work.
        paths = checkout.untracked_or_edited(checkout.overlap(changes, edits), edits)
        return Blocked("checkout_blocked", checkout.overlap_message(paths)) if paths else None

    def destination(self, cars: Sequence[TrainCar]) -> tuple[str, str]:
        return f"refs/heads/{self._sweeper.mirror.branch}", cars[0].parent

    def positions(self, pushes: Sequence[Push]) -> list[str]:
        # A push whose end nobody heard may have been cut short in the person's checkout.
        if self._checkout:
            self._checkout.recover()
        return [self._sweeper.tip] * len(pushes)

    def swap(self, push: Push) -> Swap:
        # Looked up again: the person may have switched branches while the gates ran.
        self._checkout = UserCheckout.of_target(self._sweeper.mirror)
        self._sweeper.guard.wait_until_held()
        move = self._checkout.swap if self._checkout else swap_ref
        return move(self._sweeper.mirror, push.ref, push.expected, push.tip)

    def refusal(self, push: Push, complaint: str) -> Blocked:
        if self._checkout:
            return Blocked("checkout_blocked", complaint)
        return Blocked(
            "push_refused",
            f"The remote did not take the push to {push.ref}. It is tried again. "
            f'If the branch is protected, set land = "pr" or "branch".\n{complaint}',
        )

    def lost_race(self, push: Push, swap: Swap, cars: Sequence[TrainCar]) -> bool:
        # A remote also says no when another push takes the ref's lock first, so look where the target is.
        self._sweeper.fetch()
        return self._sweeper.tip != push.expected

    def completed(self, push: Push, tasks: Sequence[Task]) -> None:
        if self._sweeper.tip == push.expected:
            self._sweeper.tip = push.tip
        if tasks and self._sweeper.tip == push.tip and (checkout := self._checkout):
            for left in follow_pointers(self._sweeper.mirror, checkout.path, push.expected, push.tip):
                self._sweeper.note(tasks[-1].id, left)

    @cached_property
    def _checkout(self) -> UserCheckout | None:
        return UserCheckout.of_target(self._sweeper.mirror)

    def _edits(self, checkout: UserCheckout, changes: Sequence[PathChange]) -> dict[str, str]:
        """For a lone task, git looks only at its paths. For more, one look at all files is cheaper."""
        if self._asked:
            return self._all_edits
        checkout.recover()
        if busy := checkout.busy():
            raise Blocked("checkout_blocked", busy)
        self._asked = True
        return checkout.edits(changes)

    @cached_property
    def _all_edits(self) -> dict[str, str]:
        assert self._checkout
        return self._checkout.edits()
