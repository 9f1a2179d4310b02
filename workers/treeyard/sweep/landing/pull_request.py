"""Landing as a pull request. The sweep only ever adds commits to the task's branch, and a poller does the rest."""

from collections.abc import Sequence
from dataclasses import replace

from treeyard.git.objects import is_ancestor
from treeyard.git.push import Swap
from treeyard.git.task_branches import first_push, merged_tree
from treeyard.sweep.landing.branch import BranchLanding
from treeyard.sweep.sweeper import TrainCar
from treeyard_queue import Task
from treeyard_queue.sweeps import Push
from treeyard_queue.task import State


class PullRequestLanding(BranchLanding):
    ends_as: State = "proposed"

    def admit(self, tasks: Sequence[Task]) -> list[Task]:
        """What others have pushed is merged in the task's workspace, where an agent can resolve a conflict."""
        sweeper, heads, admitted = self._sweeper, self._heads([task.id for task in tasks]), []
        for task in tasks:
            head = heads.get(task.id)
            if head == task.built_on:
                admitted.append(task)
            elif head and not (task.built_on or first_push(sweeper.mirror, task, head, sweeper.tip)):
                self._fail_for_taken_name(task)
            else:
                message = (
                    f"{task.branch} has been {'pushed to' if head else 'deleted'}. The work follows suit."
                )
                sweeper.send_back(task, "branch_moved", message)
        return admitted

    def fit(self, car: TrainCar) -> TrainCar:
        """The same files on top of the branch. Where it can be, the target's merge is a commit of its own."""
        task, head, mirror = car.task, car.task.built_on, self._sweeper.mirror
        if not head:
            return car
        git, committer = mirror.git, self._sweeper.committer
        wanted, layer = git("rev-parse", f"{car.commit}^{{tree}}").text, committer.layer(task)
        behind = not is_ancestor(git, car.parent, head)
        tree, clean = merged_tree(git, head, car.parent)
        if clean and tree == wanted and not (behind and task.catch_up):
            return replace(car, commit=head)
        # A forge lists commits by date, and this one may have waited for others' that it now follows.
        newest = max(map(int, git("log", "--no-walk", "--format=%ct", head, car.parent).text.split()))
        layer, parents = replace(layer, time=max(layer.time, newest)), [head, *[car.parent] * behind]
        if behind and clean:
            message = committer.plain_message(f"Merge branch '{mirror.branch}' into {task.branch}")
            parents = [committer.commit(git, tree, parents, replace(layer, message=message, author=None))]
            if tree == wanted:
                return replace(car, commit=parents[0])
        return replace(car, commit=committer.commit(git, wanted, parents, layer))

    def destination(self, cars: Sequence[TrainCar]) -> tuple[str, str]:
        return f"refs/heads/{cars[0].task.branch}", cars[0].task.built_on or ""

    def lost_race(self, push: Push, swap: Swap, cars: Sequence[TrainCar]) -> bool:
        # A remote also says no when another push takes the ref's lock first. The next train sees who did.
        return self.positions([push]) != [push.expected]

    def completed(self, push: Push, tasks: Sequence[Task]) -> None:
        return None
