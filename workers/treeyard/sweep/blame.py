"""Whose fault a red gate is: the task's, the target's, or nobody's."""

from dataclasses import dataclass, field
from typing import Literal

from treeyard.gates.run import Verdict
from treeyard.gates.target import reason_for
from treeyard.sweep import feedback
from treeyard.sweep.gate_runs import GateRun, GateRuns
from treeyard.sweep.merging import merge_onto
from treeyard.sweep.sweeper import Blocked, Sweeper, TrainCar
from treeyard_queue import Task


def cause(task: Task, parent: str, verdict: Verdict) -> Literal["own", "race", "unknown"]:
    """Why a task is red on a green `parent`, as far as that is known without another gate run.

    A gate that it passed in its own workspace is taken at its word once. That pass may have rested on
    something that only the workspace has, and then each further free round would be wasted too.
    """
    if parent == task.base:
        return "own"
    passed_it = verdict.gate in task.gates and verdict.code != "disk_limit"
    return "race" if passed_it and not task.races else "unknown"


def mends_target(task: Task) -> bool:
    return bool(task.contract and task.contract.fixes_target)


@dataclass(frozen=True)
class _Trial:
    car: TrainCar
    verdict: Verdict
    run: GateRun


@dataclass
class Blame:
    sweeper: Sweeper
    runs: GateRuns
    trials: dict[str, _Trial] = field(default_factory=dict)
    """Culprits that are being gated alone on their own base, while the train goes on."""

    @property
    def slots(self) -> int:
        """Gate runs that trials have going."""
        return sum(not run.future.done() for run in self.running)

    def check_target(self, car: TrainCar, verdict: Verdict) -> None:
        """`car` is red. Raises `Blocked` if the target is so by itself, unless the task is meant to mend it."""
        if not mends_target(car.task) and (failure := self.runs.target_failure(car.task, verdict)):
            raise Blocked(reason_for(failure), failure)

    def assign(self, car: TrainCar, verdict: Verdict) -> None:
        """`car` is red, and its parent is on a target that is not."""
        task = car.task
        self.sweeper.learn(bad=1)
        if (why := cause(task, car.parent, verdict)) != "unknown":
            self._send_back(car, verdict, race=why == "race")
            return
        assert task.base
        assert task.candidate
        alone = TrainCar(task, task.base, task.candidate)
        if self.sweeper.context.repo.checks_gates:
            # CI may also judge a commit's message and signature, which the candidate does not have yet.
            alone = next(merge_onto(self.sweeper, task.base, [task], {task.id: car.paths})).car or alone
        run = self.runs.gate(alone, task.base)
        self.trials[task.id] = _Trial(car, verdict, run)

    @property
    def running(self) -> list[GateRun]:
        return [trial.run for trial in self.trials.values()]

    def conclude(self, *, waiting: bool = False) -> None:
        """Send back those whose trial has ended, or all of them."""
        for task_id, trial in list(self.trials.items()):
            if waiting or trial.run.future.done():
                del self.trials[task_id]
                self._send_back(trial.car, trial.verdict, race=self.runs.result(trial.run).green)

    def _send_back(self, car: TrainCar, verdict: Verdict, *, race: bool) -> None:
        assert verdict.code
        where = "with the changes that landed before it" if race else "in a clean checkout"
        self.sweeper.send_back(
            car.task,
            verdict.code,
            f"It failed in the sweep, {where}. {verdict.summary}",
            feedback.for_failure(self.sweeper, car.task, car.parent, verdict),
            race=race,
            fatal=verdict.code == "disk_limit" and not race,
        )
