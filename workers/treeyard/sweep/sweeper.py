"""What every part of one sweep shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from treeyard.base.lease_guard import LeaseGuard
from treeyard.base.retries import retried
from treeyard.base.tasklog import TaskLog
from treeyard.git.landed_commit import Committer
from treeyard.git.mirror import Mirror
from treeyard.sweep.memory import SweepMemory
from treeyard.sweep.planner import Policy, revised
from treeyard.workspace import RepoContext
from treeyard_queue import Task
from treeyard_queue.errors import TreeyardError
from treeyard_queue.store import Store
from treeyard_queue.sweeps import SweepClaim

Result = TypeVar("Result")


class Blocked(TreeyardError):
    """The sweep cannot go on for now, and no task is to blame."""


@dataclass(frozen=True)
class SweepResult:
    """How a part of a sweep went."""

    again: bool = False
    """Something has changed, so the next sweep should start at once."""
    block: Blocked | None = None
    """Why some tasks wait."""
    considered: int = 0
    """Ready tasks that were looked at."""

    def __or__(self, later: "SweepResult") -> "SweepResult":
        return SweepResult(
            self.again or later.again, later.block or self.block, self.considered + later.considered
        )


@dataclass(frozen=True)
class TrainCar:
    """A task in a stack."""

    task: Task
    parent: str
    commit: str
    paths: frozenset[str] = frozenset()
    """Those that the task changes."""


@dataclass
class Sweeper:
    context: RepoContext
    claim: SweepClaim
    guard: LeaseGuard
    tip: str = ""
    """Where the target was last seen."""
    risk: float = 0
    """The share of recent tasks that turned the gates red."""
    memory: SweepMemory = field(default_factory=SweepMemory)

    @property
    def store(self) -> Store:
        return self.claim.store

    @property
    def mirror(self) -> Mirror:
        return self.context.mirror

    @property
    def policy(self) -> Policy:
        return Policy(self.context.repo.batch, self.context.repo.sweep_parallel, self.risk)

    @cached_property
    def committer(self) -> Committer:
        return Committer(self.mirror)

    def retried(self, action: Callable[[], Result]) -> Result:
        return retried("sweep", action, self.store, self.guard.stop)

    def fetch(self) -> None:
        before, self.tip = self.tip, self.retried(self.mirror.fetch_target)
        if before not in ("", self.tip):
            self.claim.report(tip=self.tip)

    def learn(self, *, good: int = 0, bad: int = 0) -> None:
        self.risk = revised(self.risk, good=good, bad=bad)
        self.claim.report(risk=self.risk)

    def send_back(
        self,
        task: Task,
        code: str,
        message: str,
        feedback: str | None = None,
        *,
        race: bool = False,
        paths: Sequence[str] = (),
        fatal: bool = False,
    ) -> None:
        self.note(task.id, message)
        self.claim.send_back(task, code, message, feedback, race=race, paths=paths, fatal=fatal)
        self.count("sweep_returns", reason=code)

    def log(self, task_id: str) -> TaskLog:
        return TaskLog(self.context.home, self.store, task_id)

    def note(self, task_id: str, text: str) -> None:
        log = self.log(task_id)
        log.note(text)
        log.flush()

    def count(self, metric: str, amount: float = 1, **labels: str) -> None:
        self.store.count(metric, amount, repo=self.context.name, **labels)
