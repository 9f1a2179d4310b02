"""Doing what the planner says for one stack."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from treeyard.base.faults import Transient
from treeyard.gates.run import Verdict
from treeyard.sweep.blame import Blame, mends_target
from treeyard.sweep.gate_runs import GateRun, GateRuns
from treeyard.sweep.landing.protocol import Landing
from treeyard.sweep.mentions import mentioned
from treeyard.sweep.merging import Restacker
from treeyard.sweep.planner import next_step
from treeyard.sweep.progress import NextStep, Progress, Result, Run
from treeyard.sweep.pushes import land
from treeyard.sweep.refusals import PushRefused, Refusals
from treeyard.sweep.sweeper import Blocked, Sweeper, SweepResult, TrainCar
from treeyard_queue import status

RECHECK_SECONDS = 20.0
"""How often a train that waits for gates checks that it could still land."""


@dataclass
class Train:
    sweeper: Sweeper
    landing: Landing
    runs: GateRuns
    blame: Blame
    cars: Sequence[TrainCar]
    verdicts: dict[Run, Verdict] = field(default_factory=dict)
    running: dict[Run, GateRun] = field(default_factory=dict)
    outrun: bool = False
    """Whether it was given up because somebody else moved the target."""

    def __post_init__(self) -> None:
        self.progress = Progress(len(self.cars))
        self._stacks = Restacker(self.sweeper, self.cars, stacked=self.landing.stacks)
        self._target_checked = self._seen_green = False

    def run(self) -> SweepResult:
        """Until every task has landed or gone back, the stack is out of date, or it is time to take on more."""
        self.sweeper.count("sweep_batches")
        try:
            if not self.landing.stacks:
                return self._land_each()
            self._follow_planner()
            return SweepResult(again=True)
        except PushRefused as refusal:
            return Refusals(self.sweeper).refused(refusal)
        finally:
            for run in self.running.values():
                run.cancel()

    def _follow_planner(self) -> None:
        tasks, memory = [car.task for car in self.cars], self.sweeper.memory
        self.progress = Progress(len(tasks), hints=memory.hints_for(tasks))
        # On a red target, whether a run is green depends on who mends it, and not on who is bad.
        in_order = any(map(mends_target, tasks)) or self.runs.target_is_known_red()
        # The first task's own gates may have run on the very commit that it has here.
        passed = [(1,), *(hint.run for hint in self.progress.hints if hint.green)]
        self._recall([run for run in passed if run[-1] == len(run)])
        try:
            while self.progress.waiting:
                step = next_step(replace(self.sweeper.policy, in_order=in_order), self._as_it_stands())
                for run in step.cancel:
                    self.running.pop(run).cancel()
                if step.check_target:
                    self.blame.check_target(
                        self._cars_of(step.check_target)[-1], self.verdicts[step.check_target]
                    )
                    self._target_checked = True
                elif step.land or step.culprits:
                    if not self._settle(step) or (in_order and step.culprits):
                        return
                elif step.may_restack and self._others_wait():
                    return
                elif not all(map(self._stacks.cars_of, step.start)):
                    # Some task cannot be merged without one that is left out.
                    if self.progress.blamed:
                        return
                    in_order = True
                elif not self._recall(step.start):
                    self._start(step.start)
                    if not self._await_a_verdict():
                        return
        finally:
            memory.keep_hints(tasks, None if self.runs.target_is_known_red() else self.progress)

    def _as_it_stands(self) -> Progress:
        # What breaks a target that once passed lies outside the repo, and would break every other run too.
        sound = self._target_checked or (self._seen_green and self.runs.target_has_passed())
        return replace(
            self.progress,
            running=frozenset(self.running),
            busy=self.blame.slots,
            target_green=sound or self.runs.target_passed_just_now(),
        )

    def _settle(self, step: NextStep) -> bool:
        """False if the stack is out of date."""
        if step.land:
            cars = self._cars_of(step.land)[len(self.progress.landed) :]
            if not land(self.sweeper, self.landing, cars):
                self.outrun = self.sweeper.tip != cars[0].parent
                return False
        self.progress = self.progress.after(step)
        for run in step.culprits:
            self.blame.assign(self._cars_of(run)[-1], self.verdicts[run])
        return True

    def _others_wait(self) -> bool:
        aboard = {self.cars[place - 1].task.id for place in self.progress.waiting}
        return bool(self.sweeper.claim.view(1, skip={*aboard, *self.blame.trials}).ready)

    def _land_each(self) -> SweepResult:
        """Each car is on the target by itself, so no verdict says anything of another."""
        left: set[Run] = {(place,) for place in self.progress.waiting}
        result = SweepResult()
        self._recall(sorted(left))
        self._start(sorted(left - self.verdicts.keys()))
        while left:
            while not left & self.verdicts.keys():
                self._await_a_verdict()
            run = min(left & self.verdicts.keys())
            left.remove(run)
            (car,), verdict = self._cars_of(run), self.verdicts[run]
            try:
                if verdict.green:
                    land(self.sweeper, self.landing, [car])
                else:
                    self.blame.check_target(car, verdict)
                    self.blame.assign(car, verdict)
                result |= SweepResult(again=True)
            except PushRefused as refusal:
                result |= Refusals(self.sweeper).refused(refusal)
            except Blocked as block:
                result |= SweepResult(block=block)
        return result

    def _cars_of(self, run: Run) -> list[TrainCar]:
        cars = self._stacks.cars_of(run)
        assert cars, "it was stacked before it was gated"
        return cars

    def _recall(self, runs: Sequence[Run]) -> bool:
        """A run that has a verdict in this train already is wanted for a second opinion."""
        known = {
            run: self.runs.remembered(self._cars_of(run)[-1]) for run in runs if run not in self.verdicts
        }
        for run, verdict in known.items():
            if verdict:
                self.progress = self.progress.recalling(self._note(run, verdict))
        return any(known.values())

    def _start(self, runs: Sequence[Run]) -> None:
        for run in runs:
            *ahead, car = self._cars_of(run)[len(self.progress.landed) :]
            self.running[run] = self.runs.gate(car, self.sweeper.tip, ahead)

    def _note(self, run: Run, verdict: Verdict) -> Result:
        self.verdicts[run] = verdict
        changed = {place: self.cars[place - 1].paths for place in self.progress.waiting if place in run}
        return Result(
            run, verdict.green, frozenset() if verdict.green else mentioned(verdict.report, changed)
        )

    def _await_a_verdict(self) -> bool:
        """False if the stack went out of date first."""
        self._show()
        looked = time.monotonic()
        while not (ended := [run for run, going in self.running.items() if going.future.done()]):
            self.runs.wait([*self.running.values(), *self.blame.running])
            self.blame.conclude()
            if self.landing.stacks and time.monotonic() - looked > RECHECK_SECONDS:
                if self._out_of_date():
                    return False
                looked = time.monotonic()
        for run in ended:
            verdict = self.running.pop(run).future.result()
            self._seen_green |= verdict.green
            self.progress = self.progress.having(self._note(run, verdict))
        return True

    def _out_of_date(self) -> bool:
        aboard = [self.cars[place - 1].task for place in self.progress.waiting]
        now = self.sweeper.store.tasks([task.id for task in aboard])
        if any(task.id not in now or now[task.id].state != "merging" for task in aboard):
            return True
        try:
            self.outrun = self.sweeper.mirror.fetch_target() != self.sweeper.tip
        except Transient:
            return False
        return self.outrun

    def _show(self) -> None:
        """Each task shows how the latest run that ends at it stands."""
        states: dict[int, Literal["waiting", "gating", "green", "red"]] = {
            result.run[-1]: "green" if result.green else "red" for result in self.progress.results
        }
        states |= dict.fromkeys((run[-1] for run in self.running), "gating")
        self.sweeper.claim.report(
            train=[
                status.Car(id=self.cars[place - 1].task.id, state=states.get(place, "waiting"))
                for place in self.progress.waiting
            ]
        )
