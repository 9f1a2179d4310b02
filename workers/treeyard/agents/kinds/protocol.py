"""What each CLI's adapter module provides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from treeyard.agents.relay import Relay
from treeyard.agents.report import Report
from treeyard.settings import AgentSettings

Event = dict[str, Any]


@dataclass(frozen=True)
class Needs:
    """The variables that a CLI takes from the worker."""

    credentials: tuple[str, ...]
    """Any one of them is enough. Empty where it may well need none."""
    others: tuple[str, ...]
    """Its endpoint and the like."""
    advice: str
    """How to supply a credential."""


@dataclass(frozen=True)
class Terms:
    """What one run of a CLI is given."""

    env: Mapping[str, str]
    """Holds what `needs` asked for, as `behind` left it."""
    conversation: str | None
    budget: float | None
    as_root: bool
    """Never in the sandbox, where a command sees itself as an ordinary user."""
    may_browse: bool
    """Whether the provider may open web pages for the agent."""
    inbox: Callable[[], str]
    """Makes a URL to which the CLI can post further events, as JSON."""


@dataclass(frozen=True)
class Launch:
    arguments: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    """Defaults, which the worker's own values override."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Written first, under the agent's HOME."""
    http_statuses: Mapping[int, int] = field(default_factory=dict)
    """The provider's status for each exit status, for a CLI that tells it only by how it exits."""
    reports_each_reply: bool = False
    """Whether it counts `Report.replies`, and leaves it to us to keep the budget."""
    hosts: tuple[str, ...] = ()
    """What the CLI must reach, other than through the relay."""
    ports: tuple[int, ...] = ()
    """The relay's."""


class Kind(Protocol):
    PACKAGE: str
    """Its name on npm."""
    BILL_PROMPT: str
    """A message that makes the CLI state a conversation's cost without asking the model. Empty if there is none."""

    def needs(self, agent: AgentSettings, environ: Mapping[str, str]) -> Needs: ...

    def behind(self, relay: Relay, agent: AgentSettings, env: Mapping[str, str]) -> dict[str, str]:
        """Give the relay the keys in `env` that it can hold. Returns the variables that lead the CLI to it."""

    def launch(self, agent: AgentSettings, terms: Terms) -> Launch:
        """How to start it, with the message on standard input."""

    def read(self, event: Event, report: Report) -> None:
        """Take in one event, or any other line as `{"line": ...}`. It may raise on an unexpected shape."""


def option(flag: str, value: object) -> tuple[str, ...]:
    """`flag=value`, or nothing where there is no value. One word, so a value cannot pass for a flag."""
    return () if value is None else (f"{flag}={value}",)
