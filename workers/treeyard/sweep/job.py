"""One turn as a repo's sweeper."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from treeyard.base.current_job import CurrentJob, working_for
from treeyard.base.faults import Stopped, transient, unexpected
from treeyard.base.lease_guard import LeaseGuard
from treeyard.git.task_branches import way_of
from treeyard.identity import confirm_repo
from treeyard.sweep.blame import Blame
from treeyard.sweep.gate_runs import GateRuns
from treeyard.sweep.landing import LANDINGS
from treeyard.sweep.landing.branch import report_arrivals
from treeyard.sweep.memory import SweepMemory
from treeyard.sweep.planner import horizon
from treeyard.sweep.pushes import delete_candidates, settle_pushes
from treeyard.sweep.recheck import recall_landings
from treeyard.sweep.refusals import Refusals
from treeyard.sweep.stack import Stack
from treeyard.sweep.sweeper import Blocked, Sweeper, SweepResult
from treeyard.sweep.train import Train
from treeyard.workspace import RepoContext
from treeyard_queue.errors import LeaseLost, RedisUnreachable, TreeyardError
from treeyard_queue.sweeps import SweepClaim, SweepView

REST_LOCAL = 2
REST_REMOTE = 10
"""Seconds between looks at a target that is waited for."""
LONGEST_REST = 30
REST_PER_TASK = 0.05
"""Each look stacks the waiting tasks again, which should not keep a core busy."""
MOST_TRAINS = 8
BUSY = 3
"""Trains in a row that other people's pushes may cost before the operator is told."""


def run_sweep(context: RepoContext, claim: SweepClaim, guard: LeaseGuard) -> None:
    """Settle earlier pushes, run about one train, and release the claim."""
    sweeper, result = Sweeper(context, claim, guard), SweepResult()
    with suppress(LeaseLost, RedisUnreachable), working_for(CurrentJob(guard.stop, claim.show_wait)):
        try:
            for step in _steps(sweeper):
                result |= step
        except Stopped:
            result |= SweepResult(again=True)
        except (LeaseLost, RedisUnreachable):
            raise
        except (TreeyardError, OSError) as error:
            fault = (
                error
                if isinstance(error, TreeyardError)
                else transient("host_fault", f"The sweep cannot go on: {error}")
            )
            result = replace(result, again=False, block=Blocked(fault.code, fault.message))
        except Exception as error:
            claim.release(rest=LONGEST_REST, block=("internal_error", unexpected(error)))
            raise
        block = result.block or Refusals(sweeper).block or _busy_target(sweeper)
        claim.release(rest=_rest(context, result), block=(block.code, block.message) if block else None)


def _steps(sweeper: Sweeper) -> Iterator[SweepResult]:
    confirm_repo(sweeper.context.settings, sweeper.context.name, sweeper.store)
    view = sweeper.claim.view(0)
    sweeper.risk, sweeper.memory = view.risk, SweepMemory.parse(view.memory)
    before = sweeper.memory.model_copy(deep=True)
    try:
        yield from _settle_and_land(sweeper, view)
    finally:
        if sweeper.memory != before:
            sweeper.claim.report(memory=sweeper.memory.model_dump_json())


def _settle_and_land(sweeper: Sweeper, view: SweepView) -> Iterator[SweepResult]:
    refusals = Refusals(sweeper)
    refusals.forget_those_gone()
    yield settle_pushes(sweeper, view.pushes)
    recall_landings(sweeper)
    # A remote that refuses to delete a ref is not asked for ever.
    answered = delete_candidates(sweeper, view.spent_refs) if view.spent_refs else {}
    sweeper.claim.report(tip=sweeper.tip, deleted_refs=list(answered))
    yield report_arrivals(sweeper, view.awaited)
    with GateRuns(sweeper) as runs:
        blame = Blame(sweeper, runs)
        # A culprit's trial would hold the line up, so the next train runs beside it.
        for _ in range(MOST_TRAINS):
            landing = LANDINGS[way := _next_way(sweeper)](sweeper)
            stack = Stack(
                sweeper, way, landing, horizon(sweeper.policy) if landing.stacks else sweeper.policy.parallel
            )
            skip, red = {*blame.trials, *refusals.aside}, runs.target_is_known_red()
            filled = stack.fill(skip=skip, target_red=red)
            if refusals.aside and not stack.cars:
                filled = stack.fill(skip=skip - {refusals.next_to_try_again()}, target_red=red)
            yield filled
            if stack.cars:
                cars = refusals.shorten(stack.cars) if landing.stacks else stack.cars
                yield _run_train(Train(sweeper, landing, runs, blame, cars))
            else:
                sweeper.memory.outrun = 0
            if not (stack.cars and blame.trials):
                break
            sweeper.fetch()
        blame.conclude(waiting=True)


def _next_way(sweeper: Sweeper) -> str:
    """A train lands in one way. Tasks that were proposed before `land` was changed get trains of their own."""
    repo = sweeper.context.repo
    ready = sweeper.claim.view(1).ready if repo.forge and repo.land != "pr" else []
    return way_of(repo, ready[0]) if ready else repo.land


def _run_train(train: Train) -> SweepResult:
    known_red = train.runs.target_is_known_red()
    try:
        return train.run()
    except Blocked as block:
        train.blame.conclude(waiting=True)
        if block.code != "target_red" or known_red:
            raise
        # The next train starts at once, with the tasks that may mend it in front.
        return SweepResult(again=True, block=block)
    finally:
        memory = train.sweeper.memory
        memory.outrun = memory.outrun + 1 if train.outrun and not train.progress.landed else 0


def _busy_target(sweeper: Sweeper) -> Blocked | None:
    if sweeper.memory.outrun < BUSY:
        return None
    return Blocked(
        "target_busy",
        f"Others push to {sweeper.mirror.branch} faster than the gates run: {sweeper.memory.outrun} times in a row "
        "it moved before a tested commit could land. The sweep keeps trying. Hold other pushes for one run of "
        'the gates, make the gates quicker, or set land = "pr" and merge pull requests as others do.',
    )


def _rest(context: RepoContext, result: SweepResult) -> float:
    if result.again:
        return 0
    local = context.repo.local_path
    if not local and result.block and result.block.code == "push_refused":
        return LONGEST_REST
    return min(LONGEST_REST, (REST_LOCAL if local else REST_REMOTE) + REST_PER_TASK * result.considered)
