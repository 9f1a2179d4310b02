"""What the pipeline asks of an agent for one round, and what it learns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol


class Ledger(Protocol):
    """Keeps the budgets."""

    def count(self, run: str, usage: Mapping[str, float]) -> None:
        """`usage` is all that has been spent under this name so far. May be called from any thread."""

    def allowance(self) -> float | None:
        """How much may be spent beyond what has been counted, before asking again. None for no limit."""


@dataclass(frozen=True)
class Round:
    """One turn of an agent on a task."""

    task_id: str
    number: int
    prompt: str
    allow: tuple[str, ...]
    protected: tuple[str, ...]
    gates: dict[str, str]
    """Each gate's name and command."""
    feedback: str | None
    """Why the work came back, from round 2."""
    timeout: float
    ledger: Ledger
    memory: dict[str, str | float] = field(default_factory=dict)
    """What `Outcome.memory` held after the last run in this workspace, such as a conversation's id."""
    heard: tuple[str, ...] = ()
    """What a person added to the prompt, and an earlier round has acted on."""
    told: tuple[str, ...] = ()
    """What they have added since."""
    ask: bool = False
    """The prompt is a question, and the agent's last message is the answer."""
    filtered: bool = False
    """Its network is filtered."""


@dataclass(frozen=True)
class Outcome:
    """How a run ended.

    `rate_limited` covers provider outages too. It, `bad_credentials` and `request_refused`
    spend no round.
    `unpriced` means that there is a budget, and the CLI gives no cost for its model.
    """

    code: Literal[
        "done",
        "agent_failed",
        "timeout",
        "budget",
        "unpriced",
        "rate_limited",
        "bad_credentials",
        "request_refused",
    ]
    message: str = ""
    """Why it failed, or else the agent's last message."""
    usage: dict[str, float] = field(default_factory=dict)
    """Spent by this run alone: `cost_usd`, `input_tokens`, `output_tokens`. Only what the agent reports."""
    retry_after: float | None = None
    """Seconds until the provider's limit lifts, where it says."""
    memory: dict[str, str | float] = field(default_factory=dict)
    http_status: int | None = None
    """Of the provider's refusal, where that is all that tells of its cause."""
    run: str = ""
    """The name under which the ledger has counted `usage`, if it has."""
    model: str | None = None
    """As the CLI named it, if it did."""


@dataclass(frozen=True)
class Transcript:
    """Where a run's output goes, as it comes."""

    activity: Callable[[bytes], None]
    """For people to read."""
    raw: Callable[[bytes], None]
    """The CLI's own event stream."""


@dataclass(frozen=True)
class AgentProblem:
    """Why an agent cannot work on this host."""

    code: Literal["missing_program", "missing_credentials"]
    message: str
    fix: str
