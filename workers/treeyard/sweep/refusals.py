"""Finding the task whose commit the remote refuses, while the others land.

A remote that refuses one commit words it much as one that refuses all, and nothing but a gated commit may be
offered to the target. So a refused push is halved until it holds one task, which then steps aside. That task
is to blame only if the remote takes another push, and then refuses this one again.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from treeyard.git.refusal import feedback_for, rule_in, speaks_of_the_remote
from treeyard.sweep.memory import Culprit, Suspect, SweepMemory
from treeyard.sweep.sweeper import Blocked, Sweeper, SweepResult, TrainCar
from treeyard_queue import Task

EAGER = 8
"""Until this many tasks have stepped aside, the next is tried at once. After that the sweep rests between them."""
_MOST_CULPRITS = 200


class PushRefused(Blocked):
    def __init__(self, block: Blocked, tasks: Sequence[Task], words: str) -> None:
        super().__init__(block.code, block.message)
        self.tasks, self.words = tasks, words


@dataclass(frozen=True)
class Refusals:
    sweeper: Sweeper

    @property
    def _memory(self) -> SweepMemory:
        return self.sweeper.memory

    def forget_those_gone(self) -> None:
        memory = self._memory
        now = self.sweeper.store.tasks(list(memory.suspects)) if memory.suspects else {}
        memory.suspects = {
            name: suspect
            for name, suspect in memory.suspects.items()
            if name in now and now[name].state == "merging" and now[name].candidate == suspect.candidate
        }
        memory.searched = [name for name in memory.searched if name in memory.suspects]

    @property
    def aside(self) -> list[str]:
        """The tasks that let others go first."""
        return [name for name, each in self._memory.suspects.items() if each.alone and not each.others_landed]

    def next_to_try_again(self) -> str:
        """With nobody else to go first, those that stepped aside take turns."""
        name = self.aside[0]
        self._memory.suspects[name] = self._memory.suspects.pop(name)
        return name

    @property
    def block(self) -> Blocked | None:
        return Blocked("push_refused", self._memory.complaint) if self.aside else None

    def shorten(self, cars: Sequence[TrainCar]) -> Sequence[TrainCar]:
        """As much of a stack as is worth gating for one push."""
        memory = self._memory
        if memory.searched:
            return cars[: max(1, len(memory.searched) // 2)]
        if len(self.aside) > 1:
            # It may well refuse everything, and a search of each train would only cost gate runs.
            return cars[:1]
        for place, car in enumerate(cars):
            if car.task.id in memory.suspects and memory.suspects[car.task.id].alone:
                return cars[: max(1, place)]
        return cars

    def taken(self, task_ids: Sequence[str]) -> None:
        memory = self._memory
        landed = [memory.suspects.pop(name) for name in task_ids if name in memory.suspects]
        if any(suspect.alone for suspect in landed):
            # It takes what it refused, so its refusals were not about commits.
            memory.suspects.clear()
        for suspect in memory.suspects.values():
            suspect.others_landed = True
        memory.searched = [name for name in memory.searched if name in memory.suspects]

    def refused(self, refusal: PushRefused) -> SweepResult:
        memory, (task, *others) = self._memory, refusal.tasks
        memory.searched = [each.id for each in refusal.tasks] if others else []
        if not others and self._is_to_blame(task, refusal.words):
            self._send_back(task, refusal.words)
            return SweepResult(again=True)
        new = task.id not in self.aside
        for each in refusal.tasks:
            memory.suspects.setdefault(each.id, Suspect(candidate=each.candidate or ""))
        if not others:
            memory.suspects[task.id] = Suspect(candidate=task.candidate or "", alone=True)
            if new:
                self.sweeper.note(
                    task.id, f"The remote refused its commit, so others go first.\n{refusal.words}"
                )
        memory.complaint = refusal.message.encode(errors="replace").decode()
        return SweepResult(again=bool(others) or (new and len(self.aside) < EAGER), block=refusal)

    def _is_to_blame(self, task: Task, words: str) -> bool:
        suspect, before = self._memory.suspects.get(task.id), self._memory.culprits.get(_key(task))
        again = before is not None and before.words == _digest(words)
        return bool(again or (suspect and suspect.others_landed)) and not speaks_of_the_remote(words)

    def _send_back(self, task: Task, words: str) -> None:
        memory = self._memory
        memory.suspects.pop(task.id, None)
        before = memory.culprits.pop(_key(task), None)
        kept = list(memory.culprits.items())[-_MOST_CULPRITS:]
        memory.culprits = {**dict(kept), _key(task): Culprit(change=task.change, words=_digest(words))}
        # An agent that changed nothing when it was told would change nothing in further rounds.
        hopeless = before is not None and before.change == task.change
        message = f"The remote refuses its commit, though it takes others: {words}"
        self.sweeper.send_back(task, "push_refused", message, feedback_for(words), fatal=hopeless)


def _key(task: Task) -> str:
    return f"{task.id} {task.acceptance}"


def _digest(words: str) -> str:
    return hashlib.sha256(rule_in(words).encode(errors="replace")).hexdigest()[:16]
