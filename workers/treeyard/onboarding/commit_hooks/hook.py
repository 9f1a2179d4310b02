"""One commit hook, whichever tool runs it."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Hook:
    name: str
    """As a person would look it up, such as `.husky/pre-commit`."""
    signs: Sequence[Sequence[str]] = ()
    """The gates run it if their commands hold every text of any one of these."""
    why_no_gate: str | None = None


@dataclass(frozen=True)
class HookRunner:
    """The hooks of one tool, and the gate that runs those that can be run."""

    name: str
    hooks: list[Hook]
    command: str | None = None
    setup: list[str] = field(default_factory=list)
    staged: bool = True
    review: list[str] = field(default_factory=list)
