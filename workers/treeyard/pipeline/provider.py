"""Whether a provider refuses one task's request, or all that this host's agent asks of it.

A hold on the agent is right for a limit or a bad key. But the task that met it is claimed first when it ends,
so a request that is always refused would hold up the others for ever. Such a task steps aside instead. It
fails only on evidence that the provider serves others meanwhile. Hosts may have different keys, so each
gathers its own.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict

from treeyard.agents import Outcome
from treeyard.base.faults import MustWait
from treeyard.base.home import Home
from treeyard.base.locks import hold
from treeyard.base.stored import Stored

RATE_LIMIT_WAIT = 60
"""Seconds, where the provider does not say."""
BAD_CREDENTIALS_WAIT = 1800
_LONGEST_ASIDE = 600
_FIRST_WAIT = {"request_refused": 5, "bad_credentials": 15, "rate_limited": RATE_LIMIT_WAIT}
_WITNESSES = {"bad_credentials": 1, "rate_limited": 5}
"""How often others must be served between a task's refusals. A limit can come and go, but a ban does not."""
_FEWEST_REFUSALS = 3
_CROWD = 3
"""When this many tasks are refused and none is served, it is hardly about their requests."""
_LATELY = 3600
_FORGET = 86400


class AgentHeld(MustWait):
    """Every task of this agent would meet the same refusal, so all of them wait."""


@dataclass(frozen=True)
class Ruling:
    action: Literal["hold", "step_aside", "fail"]
    seconds: float = 0


class Streak(BaseModel):
    """One task's refusals in a row."""

    code: str
    count: int = 0
    last_at: float = 0
    witnesses: int = 0
    served_since: bool = False
    """Whether a run that began after the last of them was served."""


class ProviderRecord(Stored):
    model_config = ConfigDict(frozen=False)
    expendable = True

    streaks: dict[str, Streak] = {}
    served_at: float = 0
    since_hold: int = 0
    """Refusals since the agent was last held or served."""
    holds: int = 0
    """Since it was last served."""
    trouble_since: float = 0
    """The first refusal since then."""
    newcomer_at: float = 0
    """The last refusal of a task that had met none before."""

    def served(self, task: str, began: float, now: float) -> None:
        if own := self.streaks.pop(task, None):
            # Refusals of this kind pass, so they say nothing against the other tasks that met them.
            self.streaks = {name: each for name, each in self.streaks.items() if each.code != own.code}
        self.streaks = {name: each for name, each in self.streaks.items() if now - each.last_at < _FORGET}
        for streak in self.streaks.values():
            if began >= streak.last_at and not streak.served_since:
                streak.served_since, streak.witnesses = True, streak.witnesses + 1
        self.served_at, self.since_hold, self.holds, self.trouble_since = now, 0, 0, 0

    def refused(self, task: str, outcome: Outcome, now: float) -> Ruling:
        code = outcome.code
        wait = max(1, outcome.retry_after or _FIRST_WAIT[code])
        if code == "bad_credentials" and outcome.http_status != 403:
            return Ruling("hold", BAD_CREDENTIALS_WAIT)
        streak = self.streaks.get(task)
        # A run that got some answers has made progress, whatever it met after them.
        if (
            not streak
            or streak.code != code
            or (code == "rate_limited" and outcome.usage.get("output_tokens"))
        ):
            streak = self.streaks[task] = Streak(code=code)
        streak.count, streak.last_at, streak.served_since = streak.count + 1, now, False
        if streak.count >= _FEWEST_REFUSALS and self._serves_others(streak, now):
            del self.streaks[task]
            return Ruling("fail")
        self.since_hold, self.trouble_since = self.since_hold + 1, self.trouble_since or now
        if streak.count == 1:
            self.newcomer_at = now
        if code == "rate_limited" and streak.count == 1:
            return self._hold(wait)
        if self._refuses_all(now):
            growing = min(RATE_LIMIT_WAIT * 2 ** min(self.holds, 10), BAD_CREDENTIALS_WAIT)
            return self._hold(wait if code == "rate_limited" else growing)
        doublings = streak.count - (2 if code == "rate_limited" else 1)
        return Ruling("step_aside", min(wait * 2 ** min(doublings, 10), max(wait, _LONGEST_ASIDE)))

    def _refuses_all(self, now: float) -> bool:
        """The same few tasks come first after each hold. So others get a turn too, less often as it lasts."""
        crowd = sum(each.last_at > self.served_at for each in self.streaks.values())
        tried_another_lately = now - self.newcomer_at <= (self.newcomer_at - self.trouble_since) / 4
        return min(crowd, self.since_hold) >= _CROWD and tried_another_lately

    def _serves_others(self, streak: Streak, now: float) -> bool:
        if streak.code == "request_refused":
            # The words name the request, but an account's limit may be too low for any request at all.
            return streak.witnesses > 0 or now - self.served_at < _LATELY
        return streak.witnesses >= _WITNESSES[streak.code]

    def _hold(self, seconds: float) -> Ruling:
        self.since_hold, self.holds = 0, self.holds + 1
        return Ruling("hold", seconds)


def note_served(home: Home, agent: str, task: str, began: float) -> None:
    with suppress(OSError), _record_of(home, agent) as record:
        record.served(task, began, time.time())


def rule_on(home: Home, agent: str, task: str, outcome: Outcome) -> Ruling:
    with _record_of(home, agent) as record:
        return record.refused(task, outcome, time.time())


@contextmanager
def _record_of(home: Home, agent: str) -> Iterator[ProviderRecord]:
    """Written in place, with no flush: it is not worth a wait for the disk, and a damaged one starts afresh."""
    with hold(home.run / f"provider.{agent}.json") as lock:
        record = ProviderRecord.load(lock.path) or ProviderRecord()
        yield record
        lock.write(record.dump())
