"""What a CLI's runs have spent. It is counted after each reply, so that a run may be killed at any moment."""

import secrets
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import Field

from treeyard.agents.failures import Failure
from treeyard.agents.report import Report, reason_to_stop
from treeyard.agents.round import Ledger
from treeyard.base.stored import Stored

_ROUNDING = 1e-6
_REPORT_WAIT = 1


def _new_run() -> str:
    return secrets.token_hex(8)


class ConversationState(Stored):
    """Which conversation a workspace's agent is in, and what of its spending has been counted."""

    conversation: str | None = None
    totals: dict[str, float] = {}
    """The conversation's running totals, as last counted."""
    spent: dict[str, float] = {}
    """Since the last run that came to an outcome."""
    run: str = Field(default_factory=_new_run)
    """The name under which `spent` is counted."""

    def after(self, report: Report) -> Self:
        """With one run added. A conversation in which the model never answered is not worth continuing."""
        spent, totals = dict(self.spent), dict(self.totals)
        for name, amount in report.spent.items():
            spent[name] = spent.get(name, 0) + amount
        for name in report.totals | report.metered:
            before, metered = totals.get(name, 0), report.metered.get(name, 0)
            total = report.totals.get(name, before)
            if total >= before - _ROUNDING:
                added = max(total - before, metered)
                totals[name] = round(before + added, 9)
            else:
                # The CLI has lost count, as it does when it is killed outright.
                added, totals[name] = metered or total * report.worked, total
            spent[name] = spent.get(name, 0) + added
        return self.but(
            conversation=(report.conversation if report.worked else None) or self.conversation,
            totals=totals,
            spent={name: round(amount, 9) for name, amount in spent.items()},
        )

    def afresh(self) -> Self:
        return self.but(conversation=None, totals={})

    def settled(self) -> Self:
        """Once `spent` has become part of an outcome."""
        return self.but(spent={}, run=_new_run())

    @property
    def memory(self) -> dict[str, str | float]:
        totals = {name: float(total) for name, total in self.totals.items()}
        return {"conversation": self.conversation, **totals} if self.conversation else {}

    @classmethod
    def recall(cls, memory: Mapping[str, str | float], note: Path) -> Self:
        """A run that was called off or killed returned nothing, so the note may be newer than `memory`."""
        if saved := cls.load(note):
            return saved
        totals = {name: float(value) for name, value in memory.items() if name != "conversation"}
        return cls(conversation=str(memory["conversation"]), totals=totals) if memory else cls()


class Tab:
    """Keeps one run within its allowance, and its spending on record."""

    def __init__(self, state: ConversationState, note: Path, ledger: Ledger, *, budgeted: bool) -> None:
        self._before = self.state = state
        self._note, self._ledger = note, ledger
        self.allowance = ledger.allowance()
        """The most that the run may spend, from its start."""
        self._budgeted = budgeted or self.allowance is not None
        self.lock = threading.Condition()
        """The relay's thread takes it too, so no request passes while a reply is being paid for."""
        self.stopped: Failure | None = None
        self._requests = self._replies = self._open = 0

    def record(self, report: Report) -> None:
        self.keep(self._before.after(report))

    def keep(self, state: ConversationState) -> None:
        if state != self.state:
            changed, self.state = state.spent != self.state.spent, state
            # The note first: it has the name of the run, without which a successor would count this again.
            state.save(self._note)
            if changed:
                self._ledger.count(state.run, state.spent)

    def check(self, report: Report) -> Failure | None:
        """Why the run must end now, if it must. Call it with `lock` held."""
        cost = report.spent.get("cost_usd", 0)
        if self.allowance is not None and cost >= self.allowance and not (report.ended or self.stopped):
            more = self._ledger.allowance()
            self.allowance = None if more is None else cost + more
        self.stopped = self.stopped or reason_to_stop(report, self.allowance, budgeted=self._budgeted)
        self._replies = report.replies
        self.lock.notify_all()
        return self.stopped

    def admits(self, *, awaits_cost: bool) -> bool:
        """Whether a request may go to the model. A CLI can make it before it has told the cost of the last."""
        with self.lock:
            if awaits_cost and self.allowance is not None:
                self.lock.wait_for(
                    lambda: self.stopped or self._requests - self._replies <= self._open, _REPORT_WAIT
                )
                # A request that failed, or whose subagent still works, is not waited for again.
                self._open = self._requests - self._replies
                self._requests += 1
            return not self.stopped
