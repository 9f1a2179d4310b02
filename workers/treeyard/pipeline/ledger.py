"""The budgets of one round: the task's own, and its agent's for the day."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from treeyard.base.faults import Fatal, MustWait
from treeyard.pipeline.provider import RATE_LIMIT_WAIT, AgentHeld
from treeyard_queue import spending
from treeyard_queue.claims import Claim
from treeyard_queue.errors import TreeyardError

_SHARES_WAIT = 15
"""Seconds. A run that gives its share back ends the wait sooner."""


class FleetLedger:
    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        self._share: spending.Share | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A share that is not given back lapses with the lease.
        with suppress(TreeyardError):
            if self._share:
                spending.release(self._claim)

    def count(self, run: str, usage: Mapping[str, float]) -> None:
        # The next report holds this one too, so trouble with Redis need not end the run.
        with suppress(TreeyardError):
            spending.spend(self._claim, run, usage)

    def allowance(self) -> float | None:
        if (own := self._own_left) is not None and own <= 0:
            return 0
        self._share = spending.reserve(self._claim, own)
        return self._share.amount if self._share else own

    def exhausted(self) -> Fatal | MustWait:
        """What follows when a run has ended for want of money."""
        own, agent = self._own_left, self._claim.task.agent
        if not self._share or (own is not None and own <= 0):
            return Fatal("budget", f"It has spent ${self._claim.spent_usd:.2f}, and reached its budget.")
        if self._share.left > 0:
            message = f"Other runs of agent {agent} have reserved what is left of its daily budget."
            return AgentHeld("budget", message, _SHARES_WAIT)
        # Once the day's budget is spent, the queue itself holds the agent until midnight.
        return AgentHeld("budget", f"Agent {agent} has spent its daily budget.", RATE_LIMIT_WAIT)

    @property
    def _own_left(self) -> float | None:
        budget = self._claim.contract.budget_usd
        return round(budget - self._claim.spent_usd, 6) if budget else None
