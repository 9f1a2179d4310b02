"""What a CLI's events have said so far, in terms that are the same for every kind, and how its run ended."""

import json
import math
import re
from dataclasses import dataclass, field
from typing import Any

from treeyard.agents.failures import OUT_OF_BUDGET, Failure, failure_of
from treeyard.sandbox import Exit
from treeyard_queue.limits import MAX_ANSWER_CHARS
from treeyard_queue.units import format_duration

LONGEST_MESSAGE = 4000
_SHOWN_LINES = 8
_SUBJECTS = ("command", "file_path", "filePath", "path", "pattern", "url", "query", "description")


@dataclass
class Report:
    conversation: str | None = None
    model: str | None = None
    worked: bool = False
    """Whether the model has answered at all."""
    ended: bool = False
    """Whether the CLI has come to the end of its turn, well or badly."""
    may_go_on: bool = False
    """Whether another turn may follow unasked, so that it is not lingering."""
    failure: Failure | None = None
    """The last error, unless the model has answered since."""
    http_status: int | None = None
    """Of the last request that failed, for a CLI that gives it apart from the error."""
    hopeless: bool = False
    """The CLI means to wait out `failure`, for longer than a slot should be held."""
    last_message: str = ""
    spent: dict[str, float] = field(default_factory=dict)
    """By this run, for a CLI that counts so."""
    totals: dict[str, float] = field(default_factory=dict)
    """By the whole conversation, for a CLI that counts so."""
    replies: int = 0
    """How many `spent` covers, for a CLI that reports each."""
    metered: dict[str, float] = field(default_factory=dict)
    """This run's part of `totals`, as far as it is known before the CLI states them."""
    unpriced: bool = False
    """Tokens were used and said to cost nothing."""
    activity: list[str] = field(default_factory=list)
    """Text for people, not yet passed on."""
    _speaking: bool = False

    def began(self, conversation: str, model: object = None) -> None:
        if isinstance(model, str) and re.fullmatch(r"\w[\w.:/@\[\]-]{0,99}", model, re.ASCII):
            self.model = model
        # It becomes an argument of the next run.
        if re.fullmatch(r"\w[\w-]{0,127}", conversation, re.ASCII):
            self.conversation = conversation

    def answered(self) -> None:
        self.worked, self.failure, self.http_status = True, None, None

    def said(self, text: str) -> None:
        self.answered()
        if text.strip():
            self.last_message = text[:MAX_ANSWER_CHARS]
            self.show(text.strip())

    def saying(self, piece: str) -> None:
        """Part of a message that comes in pieces."""
        self.answered()
        self.last_message = ((self.last_message if self._speaking else "") + piece)[:MAX_ANSWER_CHARS]
        self._speaking = True
        self.activity.append(piece)

    def called(self, tool: str, arguments: dict[str, Any]) -> None:
        self.answered()
        subject = next((arguments[key] for key in _SUBJECTS if key in arguments), None)
        self.show(f"> {tool} {_excerpt(str(subject or json.dumps(arguments, ensure_ascii=False)))}")
        for mark, keys in (("-", "old_string oldString"), ("+", "new_string newString content")):
            for key in keys.split():
                if text := arguments.get(key):
                    self.show(f"  {mark} " + _excerpt(str(text), f"  {mark} "))

    def returned(self, output: str) -> None:
        if output.strip():
            self.show("  " + _excerpt(output))

    def failed(self, failure: Failure) -> None:
        if failure != self.failure:
            self.show(f"! {_excerpt(failure.message)}")
        self.failure = failure

    def spend(self, **amounts: float) -> None:
        for name, amount in _checked(amounts).items():
            self.spent[name] = self.spent.get(name, 0) + amount

    def meter(self, **amounts: float) -> None:
        for name, amount in _checked(amounts).items():
            self.metered[name] = self.metered.get(name, 0) + amount

    def total(self, **amounts: float) -> None:
        self.totals |= _checked(amounts)

    def show(self, line: str) -> None:
        self.stop_speaking()
        self.activity.append(line + "\n")

    def stop_speaking(self) -> None:
        if self._speaking:
            self.activity.append("\n")
        self._speaking = False


def _checked(amounts: dict[str, float]) -> dict[str, float]:
    return {name: amount for name, amount in amounts.items() if math.isfinite(amount) and amount >= 0}


def _excerpt(text: str, indent: str = "  ") -> str:
    lines = text.strip("\n").split("\n", _SHOWN_LINES)
    if len(lines) > _SHOWN_LINES:
        more = lines[-1].count("\n") + 1
        lines[-1] = f"... {more} more line{'s' * (more > 1)}"
    return f"\n{indent}".join(line if len(line) <= 400 else line[:400] + "..." for line in lines)


def reason_to_stop(report: Report, left: float | None, *, budgeted: bool) -> Failure | None:
    """Why a CLI that is still going should be ended now. `left` is this run's budget."""
    if report.hopeless and not report.ended:
        return report.failure
    if budgeted and report.unpriced:
        return Failure(
            "unpriced",
            "The agent reports no cost for this model, so its budget cannot be kept. "
            "Give the model a price in the agent's own config, or remove the budget.",
        )
    if left is not None and report.spent.get("cost_usd", 0) >= left and not report.ended:
        return OUT_OF_BUDGET
    return None


def cut_short(exit: Exit, timeout: float, stall_timeout: float | None) -> Failure | None:
    """The limit that ended a run, if one did."""
    if exit.cause == "timeout":
        return Failure("timeout", f"The agent did not finish within {format_duration(timeout)}.")
    if exit.cause == "stalled":
        return Failure("timeout", f"The agent printed nothing for {format_duration(stall_timeout or 0)}.")
    if exit.cause == "limit":
        return Failure("agent_failed", f"The agent was ended for using {exit.limit}.")
    return None


def failure_in_stream(report: Report, exit: Exit, http_status: int | None, complaint: str) -> Failure | None:
    """What a CLI that ended by itself, or lingered, said of its run. An exit status of 0 proves nothing."""
    if report.failure and not http_status:
        return report.failure
    if http_status:
        return failure_of(report.failure.message if report.failure else complaint, http_status)
    if report.ended:
        return None
    how = f"exited with status {exit.status}" if exit.status else "exited"
    failure = Failure("agent_failed", f"The agent {how} before it had finished.\n{complaint}".strip())
    return failure if report.worked or not exit.status else failure_of(failure.message)
