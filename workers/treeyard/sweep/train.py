"""Doing what the planner says for one stack."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from treeyard.base.faults import Transient
from treeyard.gates.run import Verdict
from treeyard.sweep.blame import Blame
from treeyard.sweep.gate_runs import GateRun, GateRuns
from treeyard.sweep.landing.protocol import Landing
from treeyard.sweep.planner import Progress, next_step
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
    landed: int = 0
    verdicts: dict[int, Verdict] = field(default_factory=dict)
    """By prefix: 1 is the first car."""
    running: dict[int, GateRun] = field(default_factory=dict)
    outrun: bool = False
    """Whether it was given up because somebody else moved the target."""

    def run(self) -> SweepResult:
        """Until the whole stack has landed, its first bad task is found, or it is out of date."""
        self.sweeper.count("sweep_batches")
        try:
            if not self.landing.stacks:
                return self._land_each()
            self._land_prefixes()
            return SweepResult(again=True)
        except PushRefused as refusal:
            return Refusals(self.sweeper).refused(refusal)
        finally:
            self.blame.drop_suspects()
            for run in self.running.values():
                run.cancel()

    def _land_prefixes(self) -> None:
        policy = self.sweeper.policy
        while self.landed < len(self.cars):
            green = {prefix: verdict.green for prefix, verdict in self.verdicts.items()}
            step = next_step(
                replace(policy, parallel=max(1, policy.parallel - self.blame.slots)),
                Progress(len(self.cars), self.landed, green, frozenset(self.running)),
            )
            for prefix in step.cancel:
                self.running.pop(prefix).cancel()
            if step.land > self.landed:
                if not land(self.sweeper, self.landing, self.cars[self.landed : step.land]):
                    self.outrun = self.sweeper.tip != self.cars[self.landed].parent
                    return
                self.landed = step.land
            elif step.culprit:
                self._show()
                self.blame.assign(self.cars[step.culprit - 1], self.verdicts[step.culprit])
                return
            elif not self._recall(step.start):
                self._start(step.start)
                if step.start:
                    self._use_spare_runs()
                if not self._await_a_verdict():
                    return

    def _use_spare_runs(self) -> None:
        """Late in a search there are more runs than suspects, enough to try each of them alone too."""
        red = min((n for n, seen in self.verdicts.items() if n > self.landed and not seen.green), default=0)
        spare = self.sweeper.policy.parallel - len(self.running) - self.blame.slots
        if red and red - self.landed <= spare:
            self.blame.start_trials_of(self.cars[self.landed : red], self.verdicts[red])

    def _land_each(self) -> SweepResult:
        """Each car is on the target by itself, so no verdict says anything of another."""
        left, result = set(range(1, len(self.cars) + 1)), SweepResult()
        self._recall(sorted(left))
        self._start(sorted(left - self.verdicts.keys()))
        while left:
            while not left & self.verdicts.keys():
                self._await_a_verdict()
            number = min(left & self.verdicts.keys())
            left.remove(number)
            try:
                if self.verdicts[number].green:
                    land(self.sweeper, self.landing, [self.cars[number - 1]])
                else:
                    self.blame.assign(self.cars[number - 1], self.verdicts[number])
                result |= SweepResult(again=True)
            except PushRefused as refusal:
                result |= Refusals(self.sweeper).refused(refusal)
            except Blocked as block:
                result |= SweepResult(block=block)
        return result

    def _recall(self, prefixes: Sequence[int]) -> bool:
        known = {prefix: self.runs.remembered(self.cars[prefix - 1]) for prefix in prefixes}
        self.verdicts |= {prefix: verdict for prefix, verdict in known.items() if verdict}
        return any(known.values())

    def _start(self, prefixes: Sequence[int]) -> None:
        for prefix in prefixes:
            ahead = self.cars[self.landed : prefix - 1] if self.landing.stacks else ()
            self.running[prefix] = self.runs.gate(self.cars[prefix - 1], self.sweeper.tip, ahead)

    def _await_a_verdict(self) -> bool:
        """False if the stack went out of date first."""
        self._show()
        looked = time.monotonic()
        while not (ended := [prefix for prefix, run in self.running.items() if run.future.done()]):
            self.runs.wait([*self.running.values(), *self.blame.running])
            self.blame.conclude()
            if self.landing.stacks and time.monotonic() - looked > RECHECK_SECONDS:
                if self._out_of_date():
                    return False
                looked = time.monotonic()
        self.verdicts |= {prefix: self.running.pop(prefix).future.result() for prefix in ended}
        return True

    def _out_of_date(self) -> bool:
        aboard = [car.task for car in self.cars[self.landed :]]
        now = self.sweeper.store.tasks([task.id for task in aboard])
        if any(task.id not in now or now[task.id].state != "merging" for task in aboard):
            return True
        try:
            self.outrun = self.sweeper.mirror.fetch_target() != self.sweeper.tip
        except Transient:
            return False
        return self.outrun

    def _show(self) -> None:
        numbered = list(enumerate(self.cars, 1))[self.landed :]
        self.sweeper.claim.report(
            train=[status.Car(id=car.task.id, state=self._state(n)) for n, car in numbered]
        )

    def _state(self, prefix: int) -> Literal["waiting", "gating", "green", "red"]:
        if prefix in self.verdicts:
            return "green" if self.verdicts[prefix].green else "red"
        return "gating" if prefix in self.running else "waiting"
