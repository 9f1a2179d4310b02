"""One round of a CLI: its conversation continued, or begun afresh."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Event
from typing import Any

from treeyard.agents.access import access_of, reach_in
from treeyard.agents.environment import secrets_of, variables_of
from treeyard.agents.failures import OUT_OF_BUDGET, Failure, in_the_words_of
from treeyard.agents.kinds.protocol import Kind, Launch, Terms
from treeyard.agents.launch import start
from treeyard.agents.prompt import INTERRUPTED, briefing, follow_up
from treeyard.agents.relay import Relay, open_relay
from treeyard.agents.report import LONGEST_MESSAGE, Report, cut_short, failure_in_stream
from treeyard.agents.round import Outcome, Round, Transcript
from treeyard.agents.spending import ConversationState, Tab
from treeyard.agents.stream import StreamReader
from treeyard.base.faults import Stopped
from treeyard.base.lease_guard import lease_clock
from treeyard.base.masking import mask
from treeyard.sandbox import Exit
from treeyard.settings import AgentSettings
from treeyard.workspace import Workspace
from treeyard_queue.errors import TreeyardError

STALL_TIMEOUT = 20 * 60
_LONGEST_WAIT = 7 * 86400
_BILL_TIMEOUT = 30
_LAST_BILL_TIMEOUT = 6
"""For a run that was called off. Its worker may be about to be killed."""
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
    allowance: float | None = None


@dataclass(frozen=True)
class Conversation:
    kind: Kind
    agent: AgentSettings
    round: Round
    workspace: Workspace
    transcript: Transcript
    env: Mapping[str, str]
    """The task's details."""

    @cached_property
    def _secrets(self) -> tuple[str, ...]:
        return secrets_of(self.agent)

    def take_round(self) -> Outcome:
        note, deadline = self.workspace.root / _NOTE, lease_clock() + self.round.timeout
        state = ConversationState.recall(self.round.memory, note)
        if state.spent:
            self.round.ledger.count(state.run, state.spent)
        run = self._run(
            state, follow_up(self.round) if state.conversation else briefing(self.round), deadline
        )
        if state.conversation and _could_not_continue(run):
            self.transcript.activity(b"! The conversation cannot be continued, so a new one begins.\n")
            run = self._run(run.state.afresh(), briefing(self.round, interrupted=True), deadline)
        # A CLI that keeps its own budget cannot be given more while it runs.
        while _used_up_its_allowance(run, state):
            state = run.state
            run = self._run(state, f"{INTERRUPTED}\n", deadline)
        run.state.settled().save(note)
        return self._outcome(run)

    def _run(self, state: ConversationState, message: str, deadline: float) -> _Run:
        budgeted = self.agent.daily_budget_usd is not None
        tab = Tab(state, self.workspace.root / _NOTE, self.round.ledger, budgeted=budgeted)
        if tab.allowance is not None and tab.allowance <= 0:
            return _Run(Report(), OUT_OF_BUDGET, state, by_itself=False)

        def heard(report: Report) -> None:
            tab.record(report)
            if failure := tab.check(report):
                raise _StopRun(failure)

        reader = StreamReader(self.kind, self.transcript, self._secrets, heard, tab.lock)
        report = reader.report
        try:
            with self._launched(state, tab, reader) as (launch, relay):
                try:
                    exit = self._start(launch, message, reader, deadline - lease_clock())
                    failure, by_itself = self._judge(exit, launch, reader)
                except _StopRun as enough:
                    failure, by_itself = enough.failure, False
        except Stopped:
            if report.worked and not (report.ended or report.metered):
                self._bill_though_stopped(tab)
            raise
        if not by_itself or (report.worked and not report.ended):
            self._bill(tab, _BILL_TIMEOUT)
        if failure and relay.refusal:
            failure = in_the_words_of(relay.refusal, failure)
        return _Run(report, failure, tab.state, by_itself, tab.allowance)

    def _judge(self, exit: Exit, launch: Launch, reader: StreamReader) -> tuple[Failure | None, bool]:
        """How a run failed, and whether it ended by itself."""
        report = reader.report
        failure = cut_short(exit, self.round.timeout, self._stall_timeout)
        if failure and not (exit.cause == "stalled" and report.ended):
            if exit.cause == "stalled" and report.failure and report.failure.code == "rate_limited":
                failure = report.failure
            return failure, False
        status = launch.http_statuses.get(exit.status) if exit.cause == "exited" else None
        return failure_in_stream(report, exit, status, reader.complaint), True

    def _bill(self, tab: Tab, timeout: float) -> None:
        """Ask for the cost of a run that was ended before it could state it."""
        if not (tab.state.conversation and self.kind.BILL_PROMPT):
            return
        reader = StreamReader(self.kind, _UNHEARD, self._secrets, lambda report: None, tab.lock)
        with self._launched(tab.state, None, reader) as (launch, _):
            self._start(launch, self.kind.BILL_PROMPT, reader, timeout)
        tab.keep(tab.state.after(Report(totals=reader.report.totals)))

    def _bill_though_stopped(self, tab: Tab) -> None:
        """The task may never run again. This needs no lease, as it neither works nor reaches the model."""
        guard = self.workspace.guard
        self.workspace.guard = replace(guard, stop=Event(), deadline_file=None)
        try:
            with suppress(TreeyardError, OSError):
                self._bill(tab, _LAST_BILL_TIMEOUT)
        finally:
            self.workspace.guard = guard

    @contextmanager
    def _launched(
        self, state: ConversationState, tab: Tab | None, reader: StreamReader
    ) -> Iterator[tuple[Launch, Relay]]:
        """How to start one run, while its relay is open. With no `tab`, it may spend nothing."""

        def posted(event: dict[str, Any]) -> None:
            if tab:
                reader.post(event, tab.record)

        context = self.workspace.context
        with open_relay(reach_in(context.settings.sandbox), self._secrets) as (relay, serve):
            access = access_of(self.agent, relay)
            terms = Terms(
                env={**access.env, **self.env},
                conversation=state.conversation,
                budget=tab.allowance if tab else None,
                as_root=context.sandbox.owner[0] == 0,
                may_browse=relay.reach == "anywhere",
                inbox=lambda: relay.inbox(posted),
            )
            launch = self.kind.launch(self.agent, terms)
            launch = replace(launch, env={**launch.env, **terms.env}, hosts=(*launch.hosts, *access.hosts))
            relay.admits = lambda: bool(tab and tab.admits(awaits_cost=launch.reports_each_reply))
            if relay.routes or relay.inboxes:
                serve()
                launch = replace(launch, ports=(relay.port,))
            try:
                yield launch, relay
            finally:
                reader.close([f"! Treeyard's relay: {note}" for note in relay.notes])
                if tab:
                    tab.record(reader.report)

    def _start(self, launch: Launch, message: str, reader: StreamReader, timeout: float) -> Exit:
        agent = self.agent.model_copy(update={"stall_timeout": self._stall_timeout})
        try:
            return start(agent, launch, message, self.workspace, reader, timeout, reader.finished)
        finally:
            reader.take_rest()

    @property
    def _stall_timeout(self) -> float:
        return self.agent.stall_timeout or STALL_TIMEOUT

    def _outcome(self, run: _Run) -> Outcome:
        failure, usage, memory = run.failure, dict(run.state.spent), run.state.memory
        said = mask(failure.message if failure else run.report.last_message, self._secrets)
        longest = None if self.round.ask and not failure else LONGEST_MESSAGE
        said = said[:longest].encode(errors="replace").decode().strip()
        outcome = Outcome("done", said, usage, memory=memory, run=run.state.run, model=run.report.model)
        if failure is None:
            return outcome
        if failure.names_the_request:
            return replace(outcome, code="request_refused")
        if failure.code == "bad_credentials":
            advice = self.kind.needs(self.agent, variables_of(self.agent)).advice
            said = f"The provider turned {self.agent.kind} away: {said.rstrip('.')}. {advice}"
        wait = failure.retry_after
        return replace(
            outcome,
            code=failure.code,
            message=said,
            retry_after=min(wait, _LONGEST_WAIT) if wait and wait > 0 else None,
            http_status=failure.http_status,
        )


def _used_up_its_allowance(run: _Run, before: ConversationState) -> bool:
    if not (run.by_itself and run.failure == OUT_OF_BUDGET and run.allowance and run.state.conversation):
        return False
    return round(run.state.spent.get("cost_usd", 0) - before.spent.get("cost_usd", 0), 6) >= run.allowance


def _could_not_continue(run: _Run) -> bool:
    """Each CLI words a lost, damaged or overlong conversation differently, but none gets an answer."""
    return (
        run.by_itself and not run.report.worked and bool(run.failure and run.failure.code == "agent_failed")
    )
