"""What a claimed task's agent spends, and its share of the agent's daily budget."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from treeyard_queue.claims import Claim
from treeyard_queue.scripts import request


@dataclass(frozen=True)
class Share:
    amount: float
    left: float
    """Of the day's budget, counting what other runs have reserved but not spent."""


def spend(claim: Claim, run: str, usage: Mapping[str, float]) -> None:
    """`usage` is all that the run has spent so far. It is counted even if the lease is lost."""
    if reply := _send(claim, "spend", run=run, usage=dict(usage)):
        claim.spent_usd = reply["spent"]


def reserve(claim: Claim, most: float | None) -> Share | None:
    """In place of the claim's last share. None if the agent has no daily budget. Raises `LeaseLost`."""
    reply = _send(claim, "reserve", most=most)
    return Share(**reply) if reply else None


def release(claim: Claim) -> None:
    _send(claim, "reserve", most=0)


def _send(claim: Claim, script: str, **args: Any) -> Any:
    return claim.store.send(
        request(script, id=claim.task.id, token=claim.token, agent=claim.task.agent, **args)
    )
