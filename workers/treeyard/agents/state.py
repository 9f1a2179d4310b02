"""Which conversation a workspace's agent is in, and what of its spending has been counted."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

from treeyard.agents.report import Report
from treeyard.base.stored import Stored


class ConversationState(Stored):
    conversation: str | None = None
    totals: dict[str, float] = {}
    """The conversation's running totals, as last counted."""
    spent: dict[str, float] = {}
    """Not yet handed to the pipeline."""

    def after(self, report: Report) -> Self:
        """With one run added. A conversation in which the model never answered is not worth continuing."""
        spent = dict(self.spent)
        for name, amount in report.spent.items():
            spent[name] = spent.get(name, 0) + amount
        for name, total in report.totals.items():
            before = self.totals.get(name, 0)
            spent[name] = spent.get(name, 0) + (total - before if total >= before else total)
        return self.but(
            conversation=(report.conversation if report.worked else None) or self.conversation,
            totals={**self.totals, **report.totals},
            spent={name: round(amount, 9) for name, amount in spent.items()},
        )

    def afresh(self) -> Self:
        return self.but(conversation=None, totals={})

    @property
    def memory(self) -> dict[str, str | float]:
        totals = {name: float(total) for name, total in self.totals.items()}
        return {"conversation": self.conversation, **totals} if self.conversation else {}

    @classmethod
    def recall(cls, memory: Mapping[str, str | float], note: Path) -> Self:
        """A run that was called off or killed returned nothing, so its note is newer than `memory`."""
        if saved := cls.load(note):
            return saved
        totals = {name: float(value) for name, value in memory.items() if name != "conversation"}
        return cls(conversation=str(memory["conversation"]), totals=totals) if memory else cls()
