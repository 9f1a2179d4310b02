"""One attempt at a task, from its claim to its hand-over."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import structlog

from treeyard.agents import secrets_of
from treeyard.base.current_job import CurrentJob, working_for
from treeyard.base.faults import Fatal, MustWait, Stopped, Transient, WorkFailed, transient, unexpected
from treeyard.base.lease_guard import LeaseGuard
from treeyard.base.masking import mask
from treeyard.base.retries import retried
from treeyard.base.secrecy import secrets_in
from treeyard.base.tasklog import TaskLog, set_aside_logs
from treeyard.disk.space import disk_full, disk_is_to_blame
from treeyard.git.watch import RemoteSilent
from treeyard.pipeline.agent import LostRace, last_words, run_agent
from treeyard.pipeline.attempt import Attempt
from treeyard.pipeline.gates import TargetMoved, TargetRed, run_checks_and_gates
from treeyard.pipeline.hand_over import push_candidate
from treeyard.pipeline.journal import flush_kept
from treeyard.pipeline.no_agent import skip_agent
from treeyard.pipeline.provider import AgentHeld
from treeyard.pipeline.provision import provision
from treeyard.templates.install import resumed_workspace, undo_unfinished_setup
from treeyard.workspace import RepoContext
from treeyard.workspace.refusals import reporting_refusals
from treeyard.workspace.resources import acquire, release
from treeyard.workspace.workspace import EDITED
from treeyard_queue.claims import Candidate, Claim
from treeyard_queue.errors import LeaseLost, RedisUnreachable, TreeyardError
from treeyard_queue.limits import MAX_EMPTY_ROUNDS
from treeyard_queue.reasons import Trait, codes_with

Result = TypeVar("Result")
_LONGEST_BACKOFF = 60
logger = structlog.get_logger()


@dataclass(frozen=True)
class Answer:
    text: str


def run_task(context: RepoContext, claim: Claim, guard: LeaseGuard) -> None:
    logger.info("claimed", round=claim.task.round)
    if claim.task.attempt == 1:
        set_aside_logs(context.home, claim.task.id)
    with (
        suppress(LeaseLost, RedisUnreachable),
        TaskLog(context.home, claim.store, claim.task.id, claim.token) as log,
        working_for(CurrentJob(guard.stop, claim.show_wait)),
    ):
        context = reporting_refusals(context, claim.store, claim.task.id, log.note)
        try:
            result = _attempt(context, claim, guard, log)
            log.flush()
            if isinstance(result, Answer):
                claim.answer(result.text)
                logger.info("answered")
            elif result:
                claim.hand_over(result)
                logger.info("handed over", candidate=result.commit)
        except (Fatal, WorkFailed, MustWait, Stopped) as fault:
            _give_back(claim, log, fault)
        except (Transient, OSError) as error:
            passing = error if isinstance(error, Transient) else transient("host_fault", str(error))
            # On a full disk, git cannot even write down why it failed.
            masked = disk_is_to_blame(context.settings, passing.message)
            _give_back(claim, log, disk_full("the task") if masked else passing)
        except (LeaseLost, RedisUnreachable):
            raise
        except Exception as error:
            _give_back(claim, log, _internal_error(context, error))
            raise


def _attempt(
    context: RepoContext, claim: Claim, guard: LeaseGuard, log: TaskLog
) -> Candidate | Answer | None:
    """The workspace is let go before the task is, so that whoever takes the task next finds it free."""
    result = None
    with resumed_workspace(context, claim.task.id, guard) as workspace:
        try:
            result = _stages(Attempt(claim, workspace, log))
        finally:
            if workspace.disk_use.stopped_a_command:
                with suppress(TreeyardError, OSError):
                    undo_unfinished_setup(workspace)
                workspace.disk_use.note_overflow()
            if not result:
                flush_kept(workspace.root)
        if isinstance(result, Candidate):
            (workspace.root / EDITED).unlink(missing_ok=True)
    return result


def _internal_error(context: RepoContext, error: Exception) -> Fatal | Transient:
    """Another try would meet it again, unless it is one of the faults that tasks wait out."""
    if isinstance(error, TreeyardError) and error.code in codes_with(Trait.WAITS):
        return Transient(error.code, error.message)
    keys = [key for agent in context.settings.agents.values() for key in secrets_of(agent)]
    return Fatal("internal_error", mask(unexpected(error), (*keys, *secrets_in(context.setup_env, "setup"))))


def _stages(attempt: Attempt) -> Candidate | Answer | None:
    """None if the task ran out of rounds."""

    def stage(name: str, action: Callable[[Attempt], Result]) -> Result:
        if attempt.workspace.guard.stop.is_set():
            raise Stopped
        return retried(name, partial(action, attempt), attempt.claim.store, attempt.workspace.guard.stop)

    stage("provision", provision)
    while True:
        try:
            stage("agent", run_agent if attempt.claim.runs_agent else skip_agent)
            if attempt.claim.unheard and not attempt.claim.no_agent:
                attempt.claim.told_round()
                continue
            if attempt.claim.contract.ask:
                return Answer(last_words(attempt))
            gated = stage("gates", run_checks_and_gates)
            return stage("hand_over", partial(push_candidate, gated=gated))
        except WorkFailed as failure:
            if failure.code == "bad_change" and disk_is_to_blame(attempt.context.settings, failure.message):
                raise disk_full("git's work") from failure
            if not _next_round(attempt, failure):
                return None


def _next_round(attempt: Attempt, failure: WorkFailed) -> bool:
    claim, race = attempt.claim, isinstance(failure, LostRace)
    _log_fault(attempt.log, failure)
    message, is_last = failure.message, claim.is_last_round
    if failure.code == "no_changes" and not claim.runs_agent:
        message = (
            f"There is nothing to land: its files are the same as those of {attempt.context.mirror.branch}."
        )
    elif failure.code == "no_changes":
        is_last |= claim.empty_rounds + 1 >= MAX_EMPTY_ROUNDS
        if said := last_words(attempt) or claim.task.last_message:
            message += f" It said: {said}"
    if is_last and not race:
        release(attempt.workspace)
    if goes_on := claim.next_round(failure.code, message, failure.feedback, race=race):
        # A `tell` may just have earned it a round after what was to be its last.
        acquire(attempt.workspace)
    return goes_on


def _give_back(claim: Claim, log: TaskLog, fault: TreeyardError | Stopped) -> None:
    if isinstance(fault, Stopped):
        log.flush()
        claim.postpone("handed_back", "Its worker was stopped. It goes on from the last finished stage.", 0)
        return
    _log_fault(log, fault)
    if isinstance(fault, RemoteSilent):
        claim.postpone(fault.code, fault.message, _LONGEST_BACKOFF)
    elif isinstance(fault, Transient):
        claim.postpone(fault.code, fault.message, min(2**claim.task.attempt, _LONGEST_BACKOFF))
    elif isinstance(fault, MustWait):
        claim.postpone(
            fault.code,
            fault.message,
            fault.seconds,
            hold_agent=isinstance(fault, AgentHeld),
            rebase=isinstance(fault, TargetRed | TargetMoved),
            red_commit=fault.commit if isinstance(fault, TargetRed) else None,
        )
    else:
        claim.fail(fault.code, fault.message)


def _log_fault(log: TaskLog, fault: TreeyardError) -> None:
    summary = fault.message.partition("\n")[0]
    logger.info(summary, code=fault.code)
    log.note(f"{fault.code}: {summary}")
    log.flush()
