"""The second stage: one turn of the agent, unless this round's is already over."""

import secrets
import time
from dataclasses import replace

from treeyard.agents import Outcome, Round, Transcript, run_round
from treeyard.agents.prompt import instruction
from treeyard.base.faults import Fatal, MustWait, WorkFailed
from treeyard.disk.space import disk_full, disk_is_to_blame
from treeyard.gates.run import gates_of
from treeyard.pipeline.attempt import Attempt
from treeyard.pipeline.journal import AgentRun, flush, flushing
from treeyard.pipeline.ledger import FleetLedger
from treeyard.pipeline.provider import AgentHeld, note_served, rule_on


class LostRace(WorkFailed):
    """Other changes landed first. That spends none of `max_rounds`."""


def run_agent(attempt: Attempt) -> None:
    claim, journal = attempt.claim, attempt.journal
    claim.heard = journal.heard
    _report(attempt)
    last = None if journal.run and journal.run.out_of_room else journal.run
    if last and last.round == claim.task.round and last.outcome.code in ("done", "agent_failed", "timeout"):
        if journal.conflicts:
            raise LostRace("conflict", "It conflicts with what has landed since.", "The target has moved.")
        return _judge(attempt, last.outcome)

    claim.progress("agent")
    if not claim.has_seat:
        raise MustWait("no_slot", f"Agent {claim.task.agent} is at its max_concurrent.", 0)
    ledger = FleetLedger(claim)
    turn, latest = _round(attempt, ledger), claim.told[-1].id if claim.told else None
    attempt.collector.tidy(journal.onto)
    attempt.log.note(f"Round {turn.number}: {claim.task.agent} on {attempt.context.home.host}.")
    transcript = Transcript(attempt.log.writer("agent"), attempt.log.writer("agent", raw=True))
    began = time.time()
    with flushing(attempt.workspace.root, journal) as lasted, ledger:
        outcome = run_round(attempt.agent, turn, attempt.workspace, transcript)
    journal.run = AgentRun(
        id=outcome.run or secrets.token_hex(8),
        round=turn.number,
        outcome=replace(outcome, memory=outcome.memory or turn.memory),
        out_of_room=outcome.code == "agent_failed"
        and disk_is_to_blame(attempt.context.settings, outcome.message),
    )
    if outcome.code == "done":
        journal.conflicts, journal.pushed_by_others = [], ""
        journal.heard = claim.heard = latest
    attempt.save()
    # Only now: a flush can take seconds, and a kill during it must find the round on record.
    if lasted.is_set():
        flush(attempt.workspace.root, journal)
    _report(attempt)
    if outcome.code == "done" and attempt.agent.kind != "command":
        note_served(attempt.context.home, claim.task.agent or "", _name(attempt), began)
    if journal.run.out_of_room:
        raise disk_full("the agent's round")
    if outcome.code == "budget":
        raise ledger.exhausted()
    return _judge(attempt, outcome)


def last_words(attempt: Attempt) -> str:
    """What the agent said at the end of the round that it has just had."""
    return attempt.journal.run.outcome.message if attempt.journal.run else ""


def _report(attempt: Attempt) -> None:
    if (run := attempt.journal.run) and run.id:
        said = run.outcome.message if run.outcome.code == "done" else ""
        attempt.claim.report_run(run.id, run.outcome.usage, said)


def _round(attempt: Attempt, ledger: FleetLedger) -> Round:
    claim, journal, repo = attempt.claim, attempt.journal, attempt.context.repo
    feedback = claim.feedback
    if journal.pushed_by_others:
        feedback = (
            f"{feedback or ''}\n\nOthers have pushed these commits to your pull request. Their changes are now in "
            f"your files. Build on them, and do not undo them:\n{journal.pushed_by_others}"
        ).lstrip()
    if journal.conflicts:
        feedback = (
            f"{feedback or ''}\n\nYour work has been rebased onto the current {attempt.context.mirror.branch}. "
            "These paths are left in conflict. Resolve each so that both sides' changes are kept, "
            "and leave no conflict markers:\n" + "\n".join(journal.conflicts[:200])
        ).lstrip()
    # With no `allow`, a task may change everything already.
    told = tuple(instruction(said.text, said.allow if claim.task.allow else ()) for said in claim.told)
    heard = len(told) - len(claim.unheard)
    return Round(
        task_id=claim.task.id,
        number=claim.task.round,
        prompt=claim.contract.prompt,
        allow=tuple(claim.task.allow),
        protected=tuple(attempt.rules.protected),
        gates={gate.name: gate.description for gate in gates_of(repo, sweep=True)},
        feedback=feedback,
        timeout=claim.contract.timeout,
        ledger=ledger,
        memory=journal.run.outcome.memory if journal.run else {},
        heard=told[:heard],
        told=told[heard:],
        ask=claim.contract.ask,
    )


def _name(attempt: Attempt) -> str:
    return f"{attempt.claim.task.id} {attempt.claim.task.acceptance}"


def _refused(attempt: Attempt, outcome: Outcome) -> Fatal | MustWait:
    ruling = rule_on(attempt.context.home, attempt.claim.task.agent or "", _name(attempt), outcome)
    if ruling.action == "fail":
        message = (
            f"The provider keeps refusing this task's request, while it serves others.\n{outcome.message}"
        )
        return Fatal("request_refused", message)
    return (AgentHeld if ruling.action == "hold" else MustWait)(outcome.code, outcome.message, ruling.seconds)


def _judge(attempt: Attempt, outcome: Outcome) -> None:
    match outcome.code:
        case "rate_limited" | "bad_credentials" | "request_refused":
            raise _refused(attempt, outcome)
        case "unpriced":
            raise Fatal("budget", outcome.message)
        case "agent_failed" | "timeout":
            earlier = f"\n\nBefore that:\n{attempt.claim.feedback}" if attempt.claim.feedback else ""
            feedback = f"Your last run did not finish. Its files are still here.\n{outcome.message}{earlier}"
            raise WorkFailed(outcome.code, outcome.message, feedback)
