"""One round of a CLI: its conversation continued, or begun afresh."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from treeyard.agents.environment import secrets_of
from treeyard.agents.failures import OUT_OF_BUDGET, Failure
from treeyard.agents.kinds.protocol import Kind, Launch, Terms
from treeyard.agents.launch import start
from treeyard.agents.prompt import briefing, follow_up
from treeyard.agents.report import LONGEST_MESSAGE, Report, cut_short, failure_in_stream, reason_to_stop
from treeyard.agents.round import Outcome, Round, Transcript
from treeyard.agents.stream import StreamReader
from treeyard.base.lease_guard import lease_clock
from treeyard.base.masking import mask
from treeyard.base.stored import Stored
from treeyard.sandbox import Exit
from treeyard.settings import AgentSettings
from treeyard.workspace import Workspace


class ConversationState(Stored):
    """Which conversation a workspace's agent is in, and what of its spending has been counted."""

    conversation: str | None = None
    totals: dict[str, float] = {}
    """The conversation's running totals, as last counted."""
    spent: dict[str, float] = {}
    """Not yet handed to the pipeline."""

    def after(self, report: Report) -> Self:
        """With one run added. A conversation in which the model never answered is not worth continuing."""
        spent = dict(self.spent)
        for name, amount in report.spent.items():
            spent[name] = spent.get(name, 0) + amount
        for name, total in report.totals.items():
            before = self.totals.get(name, 0)
            spent[name] = spent.get(name, 0) + (total - before if total >= before else total)
        return self.but(
            conversation=(report.conversation if report.worked else None) or self.conversation,
            totals={**self.totals, **report.totals},
            spent={name: round(amount, 9) for name, amount in spent.items()},
        )

    def afresh(self) -> Self:
        return self.but(conversation=None, totals={})

    @property
    def memory(self) -> dict[str, str | float]:
        totals = {name: float(total) for name, total in self.totals.items()}
        return {"conversation": self.conversation, **totals} if self.conversation else {}

    @classmethod
    def recall(cls, memory: Mapping[str, str | float], note: Path) -> Self:
        """A run that was called off or killed returned nothing, so its note is newer than `memory`."""
        if saved := cls.load(note):
            return saved
        totals = {name: float(value) for name, value in memory.items() if name != "conversation"}
        return cls(conversation=str(memory["conversation"]), totals=totals) if memory else cls()


STALL_TIMEOUT = 20 * 60
_LONGEST_WAIT = 7 * 86400
_BILL_TIMEOUT = 30
_NOTE = "conversation.json"
_UNHEARD = Transcript(lambda chunk: None, lambda chunk: None)


class _StopRun(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


@dataclass(frozen=True)
class _Run:
    report: Report
    failure: Failure | None
    state: ConversationState
    by_itself: bool
    """Whether the CLI ended without being made to."""


@dataclass(frozen=True)
class Conversation:
    kind: Kind
    agent: AgentSettings
    round: Round
    workspace: Workspace
    transcript: Transcript
    env: Mapping[str, str]

    @cached_property
    def _secrets(self) -> tuple[str, ...]:
        return secrets_of(self.agent)

    def take_round(self) -> Outcome:
        note, began = self.workspace.root / _NOTE, lease_clock()
        state = ConversationState.recall(self.round.memory, note)
        run = self._run(state, self.round.timeout)
        if state.conversation and _could_not_continue(run):
            self.transcript.activity(b"! The conversation cannot be continued, so a new one begins.\n")
            run = self._run(run.state.afresh(), self.round.timeout - (lease_clock() - began), again=True)
        note.unlink(missing_ok=True)
        return self._outcome(run)

    def _run(self, state: ConversationState, timeout: float, *, again: bool = False) -> _Run:
        left = self.round.budget_usd
        if left is not None and (left := round(left - state.spent.get("cost_usd", 0), 6)) <= 0:
            return _Run(Report(), OUT_OF_BUDGET, state, by_itself=False)
        budgeted = left is not None or self.agent.daily_budget_usd is not None
        noted = state

        def heard(report: Report) -> None:
            nonlocal noted
            if (now := state.after(report)) != noted:
                (noted := now).save(self.workspace.root / _NOTE)
            if failure := reason_to_stop(report, left, budgeted=budgeted):
                raise _StopRun(failure)

        message = follow_up(self.round) if state.conversation else briefing(self.round, interrupted=again)
        reader = StreamReader(self.kind, self.transcript, self._secrets, heard)
        report, launch = reader.report, self._launch(state, left)
        try:
            exit = self._start(launch, message, reader, timeout)
        except _StopRun as enough:
            return _Run(report, enough.failure, self._billed(state.after(report)), by_itself=False)
        failure = cut_short(exit, self.round.timeout, self._stall_timeout)
        if failure and not (exit.cause == "stalled" and report.ended):
            if exit.cause == "stalled" and report.failure and report.failure.code == "rate_limited":
                failure = report.failure
            return _Run(report, failure, self._billed(state.after(report)), by_itself=False)
        status = launch.http_statuses.get(exit.status) if exit.cause == "exited" else None
        failure = failure_in_stream(report, exit, status, reader.complaint)
        state = state.after(report)
        crashed = report.worked and not report.ended
        return _Run(report, failure, self._billed(state) if crashed else state, by_itself=True)

    def _billed(self, state: ConversationState) -> ConversationState:
        """Ask for the cost of a run that was ended before it could state it."""
        launch = self._launch(state, None)
        if not state.conversation or not launch.bill_prompt:
            return state
        reader = StreamReader(self.kind, _UNHEARD, self._secrets, lambda report: None)
        self._start(launch, launch.bill_prompt, reader, _BILL_TIMEOUT)
        return state.after(Report(totals=reader.report.totals))

    def _launch(self, state: ConversationState, budget: float | None) -> Launch:
        user, _ = self.workspace.context.sandbox.owner
        return self.kind.launch(self.agent, Terms(self.env, state.conversation, budget, as_root=user == 0))

    def _start(self, launch: Launch, message: str, reader: StreamReader, timeout: float) -> Exit:
        agent = self.agent.model_copy(update={"stall_timeout": self._stall_timeout})
        launch = replace(launch, env={**launch.env, **self.env})
        try:
            return start(agent, launch, message, self.workspace, reader, timeout, reader.finished)
        finally:
            reader.close()

    @property
    def _stall_timeout(self) -> float:
        return self.agent.stall_timeout or STALL_TIMEOUT

    def _outcome(self, run: _Run) -> Outcome:
        failure, usage, memory = run.failure, dict(run.state.spent), run.state.memory
        said = mask(failure.message if failure else run.report.last_message, self._secrets)
        longest = None if self.round.ask and not failure else LONGEST_MESSAGE
        said = said[:longest].encode(errors="replace").decode().strip()
        if failure is None:
            return Outcome("done", said, usage, memory=memory)
        if failure.names_the_request:
            return Outcome("request_refused", said, usage, memory=memory)
        if failure.code == "bad_credentials":
            advice = self.kind.needs(self.agent, self.env).advice
            said = f"The provider turned {self.agent.kind} away: {said.rstrip('.')}. {advice}"
        wait = failure.retry_after
        return Outcome(
            failure.code,
            said,
            usage,
            min(wait, _LONGEST_WAIT) if wait and wait > 0 else None,
            memory,
            failure.http_status,
        )


def _could_not_continue(run: _Run) -> bool:
    """Each CLI words a lost, damaged or overlong conversation differently, but none gets an answer."""
    return (
        run.by_itself and not run.report.worked and bool(run.failure and run.failure.code == "agent_failed")
    )
