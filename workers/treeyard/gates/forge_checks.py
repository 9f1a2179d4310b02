"""A gate that is the forge's own CI, and what the checks on a commit come to."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from treeyard.forges.protocol import Check
from treeyard.settings import Checks


@dataclass(frozen=True)
class ChecksGate:
    """It needs no workspace. `sweep/ci_run.py` runs it."""

    name: str
    gate: Checks

    @property
    def description(self) -> str:
        return f"(the repo's CI, which you cannot run) {', '.join(self.gate.checks)}"

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr(("checks", sorted(self.gate.checks))).encode()).hexdigest()[:16]

    @property
    def retries(self) -> int:
        return self.gate.retries


@dataclass(frozen=True)
class Standing:
    state: Literal["passed", "failed", "pending", "missing", "cancelled", "skipped"]
    """`skipped`: every one was, so nothing has judged the commit."""
    names: tuple[str, ...] = ()
    """The checks that are in that state. For a pass, those that were skipped."""
    failures: tuple[Check, ...] = ()


def standing(names: Sequence[str], checks: Sequence[Check]) -> Standing:
    """Where two workflows have a check of one name, both count."""
    named = [check for check in checks if check.name in names]

    def those(state: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(check.name for check in named if check.state == state))

    if those("failed"):
        return Standing("failed", those("failed"), tuple(c for c in named if c.state == "failed"))
    # CI skips or cancels a job when one that it needs, or one beside it in a matrix, has failed.
    causes = tuple(c for c in checks if c.state == "failed" and not c.optional)
    if causes and (unrun := those("skipped") + those("cancelled")):
        return Standing("failed", unrun, causes)
    if those("pending"):
        return Standing("pending", those("pending"))
    if missing := tuple(name for name in names if all(check.name != name for check in named)):
        return Standing("missing", missing)
    if those("cancelled"):
        return Standing("cancelled", those("cancelled"))
    return Standing("passed" if those("passed") else "skipped", those("skipped"))


def current(checks: Sequence[Check], earlier: Collection[str], counting: Collection[str]) -> list[Check]:
    """Results belong to a commit, so those of an `earlier` run of it, known by id, are still there.

    One of them counts only if this run has no check of that name, and its state is among `counting`.
    """
    renewed = {check.name for check in checks if check.id not in earlier}
    return [c for c in checks if c.id not in earlier or (c.name not in renewed and c.state in counting)]
