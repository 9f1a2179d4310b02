"""Tells a provider's refusal from the agent's own failure."""

import re
from dataclasses import dataclass
from typing import Literal

from treeyard.agents.relay import Refusal

PATIENCE = 20.0
"""A CLI may wait this many seconds before it asks again. For longer, the task gives up its slot."""

_NO_ACCESS = re.compile(
    r"api[ _]key (is )?(not valid|invalid|expired)|(invalid|incorrect)[ _]api[ _]key|not logged in"
    r"|credit balance|quota exceeded\. check your plan|insufficient_quota",
    re.IGNORECASE,
)
_AWAY = re.compile(
    r"(usage|rate)[ _]limit|quota|high demand|at capacity|overloaded|stream disconnected|fetch failed"
    r"|connection (failed|refused|reset)|error sending request|request timed out",
    re.IGNORECASE,
)
_THIS_REQUEST = re.compile(
    r"(request|prompt|input|message|payload) (is )?too (large|long)|moderation|(input|prompt) was flagged"
    r"|content[ _](policy|filter)",
    re.IGNORECASE,
)
_WAIT = re.compile(r"(?:try again|retry|resets?) (?:in|after) ((?:\d[\d.]{0,15} ?[a-z]+ ?)+)", re.IGNORECASE)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True)
class Failure:
    code: Literal["agent_failed", "timeout", "budget", "unpriced", "rate_limited", "bad_credentials"]
    message: str
    retry_after: float | None = None
    http_status: int | None = None

    @property
    def names_the_request(self) -> bool:
        """Whether what looks like a limit or a bad key is, by its words, about this one request."""
        refused = self.code == "rate_limited" or self.http_status == 403
        return refused and bool(_THIS_REQUEST.search(self.message))


OUT_OF_BUDGET = Failure("budget", "The agent spent all of its budget before it had finished.")


def failure_of(message: str, status: int | None = None, retry_after: float | None = None) -> Failure:
    """Judge an error that a CLI reports, by its HTTP status where there is one, else by its words."""
    if status in (401, 402, 403) or _NO_ACCESS.search(message):
        return Failure("bad_credentials", message, http_status=None if _NO_ACCESS.search(message) else status)
    if (status in (408, 429) or status >= 500) if status else _AWAY.search(message):
        return Failure("rate_limited", message, retry_after or _wait_in(message), status)
    return Failure("agent_failed", message)


def in_the_words_of(refusal: Refusal, failure: Failure) -> Failure:
    """Some CLIs pass on only the status of a refusal. The relay has seen the rest."""
    if failure.code not in ("rate_limited", "bad_credentials") or failure.http_status != refusal.status:
        return failure
    message = (
        failure.message if refusal.message in failure.message else f"{failure.message}\n{refusal.message}"
    )
    return failure_of(message, refusal.status, failure.retry_after or refusal.retry_after)


def _wait_in(message: str) -> float | None:
    """The seconds in words such as "try again in 1h 20m"."""
    found = _WAIT.search(message)
    parts = re.findall(r"(\d+(?:\.\d+)?) ?([a-z]+)", found[1].lower()) if found else []
    return sum(float(n) * (0.001 if unit == "ms" else _SECONDS.get(unit[0], 0)) for n, unit in parts) or None
