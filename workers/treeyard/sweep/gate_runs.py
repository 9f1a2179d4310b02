"""Gate runs in clean workspaces, several at once, and what is remembered of them."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Self

from treeyard.base.faults import Stopped
from treeyard.base.lease_guard import LeaseGuard
from treeyard.base.retries import retried
from treeyard.gates.forge_checks import ChecksGate
from treeyard.gates.landing_pass import pass_name, record_pass
from treeyard.gates.log import GateLog
from treeyard.gates.protocol import AnyGate
from treeyard.gates.run import Logs, Verdict, all_gates_of, commands_among, gate_commit
from treeyard.gates.target import target_failure
from treeyard.sweep.ci_run import CiRun
from treeyard.sweep.refusals import PushRefused
from treeyard.sweep.staging import Staging, StagingRefused
from treeyard.sweep.sweeper import Blocked, Sweeper, TrainCar
from treeyard.workspace import RepoContext
from treeyard.workspace.refusals import reporting_refusals
from treeyard_queue import Task

_TICK = 0.2


@dataclass(frozen=True)
class GateRun:
    future: Future[Verdict]
    stop: threading.Event

    def cancel(self) -> None:
        self.stop.set()
        self.future.cancel()


class GateRuns:
    """At most `sweep_parallel` go at once, counting those that are still being called off."""

    def __init__(self, sweeper: Sweeper) -> None:
        self._sweeper = sweeper
        self._pool = ThreadPoolExecutor(sweeper.context.repo.sweep_parallel)
        self._started: list[GateRun] = []
        self._staging = Staging(sweeper)
        self._passed: set[str] = set()
        self._gates = all_gates_of(sweeper.context.repo)
        self._fingerprints = [gate.fingerprint for gate in self._gates]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for run in self._started:
            run.cancel()
        self._pool.shutdown()
        self._staging.clear()

    def remembered(self, car: TrainCar) -> Verdict | None:
        """What an earlier run said of this very commit and target, so that a blocked sweep does not gate it again."""
        store, repo, target = self._sweeper.store, self._sweeper.context.name, self._sweeper.tip
        if store.verdict(repo, car.commit, pass_name(self._sweeper.context, self._gates, target))[0]:
            return Verdict()
        failure = store.verdict(repo, car.commit, self._red_name(car, target))[1]
        return Verdict.model_validate_json(failure) if failure else None

    def target_is_known_red(self) -> bool:
        store, repo, tip = self._sweeper.store, self._sweeper.context.name, self._sweeper.tip
        return any(store.verdict(repo, tip, gate)[1] for gate in self._fingerprints)

    def target_has_passed(self) -> bool:
        """At any time that is remembered."""
        store, repo, tip = self._sweeper.store, self._sweeper.context.name, self._sweeper.tip
        return all(store.verdict(repo, tip, gate)[0] for gate in self._fingerprints)

    def target_passed_just_now(self) -> bool:
        return self._sweeper.tip in self._passed

    def gate(self, car: TrainCar, target: str, ahead: Sequence[TrainCar] = ()) -> GateRun:
        """Gate the commit of `car`, which also has those of the cars `ahead`. The output goes to its task's log."""
        store, repo = self._sweeper.store, self._sweeper.context.name

        def job(guard: LeaseGuard) -> Verdict:
            verdict = self._judge(car, target, self._gates, guard, ahead)
            if verdict.green:
                self._passed.add(car.commit)
                record_pass(store, self._sweeper.context, car.commit, self._gates, target)
            else:
                store.record_red(repo, car.commit, self._red_name(car, target), verdict.model_dump_json())
            return verdict

        return self._submit(job)

    def target_failure(self, task: Task, failed: Verdict) -> str | None:
        """How the target fails before or where `task` did. None if it does not.

        A pass from before this sweep is not trusted: what broke since may lie outside the repo.
        """
        sweeper, target = self._sweeper, self._sweeper.tip

        def judge(gates: Sequence[AnyGate]) -> Verdict:
            alone = TrainCar(task, target, target)
            verdict = self.result(self._submit(lambda guard: self._judge(alone, target, gates, guard)))
            if verdict.green and len(gates) == len(self._gates):
                self._passed.add(target)
            return verdict

        if target in self._passed:
            return None
        return target_failure(
            sweeper.context, sweeper.store, sweeper.guard, target, failed.gate, judge, trust="no pass"
        )

    def wait(self, runs: Iterable[GateRun]) -> None:
        """Until one of them has ended, or a moment has passed."""
        wait([run.future for run in runs], _TICK, FIRST_COMPLETED)
        if self._sweeper.guard.stop.is_set():
            raise Stopped

    def result(self, run: GateRun) -> Verdict:
        while not run.future.done():
            self.wait([run])
        return run.future.result()

    def _submit(self, job: Callable[[LeaseGuard], Verdict]) -> GateRun:
        guard = replace(self._sweeper.guard, stop=threading.Event())
        future = self._pool.submit(retried, "sweep", lambda: job(guard), self._sweeper.store, guard.stop)
        self._started.append(GateRun(future, guard.stop))
        return self._started[-1]

    def _judge(
        self,
        car: TrainCar,
        target: str,
        gates: Sequence[AnyGate],
        guard: LeaseGuard,
        ahead: Sequence[TrainCar] = (),
    ) -> Verdict:
        context, store = self._sweeper.context, self._sweeper.store
        with self._sweeper.log(car.task.id) as log:
            held = [] if car.commit == target else [each.task.id for each in (*ahead, car)]
            # Of several changes, it is not known whose code asked.
            context = reporting_refusals(context, store, car.task.id if len(held) < 2 else None, log.note)
            others = f" and others ahead of it ({', '.join(held[:-1][-20:])})" if ahead else ""
            what = f"this change{others} on {target[:10]}" if held else "the target alone"
            log.note(f"The sweep gates {car.commit[:10]}: {what}.")
            try:
                with GateLog(log, "sweep", car.commit, target, held) as logs:
                    verdict = self._run_commands(context, car, target, gates, guard, logs)
                    if verdict.green and (in_ci := [gate for gate in gates if isinstance(gate, ChecksGate)]):
                        verdict = CiRun(self._sweeper, self._staging, guard, car.commit, target).judge(
                            in_ci, logs
                        )
                    logs.conclude(None if verdict.green else verdict.summary, verdict.gate)
            except StagingRefused as refusal:
                if not held:
                    raise
                # It may object to one commit, which is then found as after a refused landing.
                tasks = [each.task for each in (*ahead, car)]
                raise PushRefused(Blocked(refusal.code, refusal.message), tasks, refusal.words) from None
            except Stopped:
                log.note("That gate run was called off.")
                self._sweeper.count("sweep_gate_runs", result="cancelled")
                raise
        self._sweeper.count("sweep_gate_runs", result="green" if verdict.green else "red")
        return verdict

    def _run_commands(
        self,
        context: RepoContext,
        car: TrainCar,
        target: str,
        gates: Sequence[AnyGate],
        guard: LeaseGuard,
        logs: Logs,
    ) -> Verdict:
        """Where CI follows, their pass is remembered by itself, as CI may have to be asked several times."""
        store, commands = self._sweeper.store, commands_among(gates)
        ci_follows, is_change = len(commands) < len(gates), car.commit != target
        if (
            ci_follows
            and is_change
            and store.verdict(context.name, car.commit, pass_name(context, commands, target))[0]
        ):
            return Verdict()
        if ci_follows and not (commands or context.repo.setup):
            return Verdict()
        approved = car.parent == target and bool(car.task.approved) and car.task.approved == car.task.change
        verdict = gate_commit(context, store, guard, car.commit, target, commands, logs, approved=approved)
        if verdict.green and ci_follows and is_change:
            record_pass(store, context, car.commit, commands, target)
        return verdict

    def _red_name(self, car: TrainCar, target: str) -> str:
        """A task that is handed over again is judged afresh, even as the same commit."""
        return f"{pass_name(self._sweeper.context, self._gates, target)}@{car.task.updated_at}"
