"""A host that a filtered network kept a command from, and what the operator is told of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from treeyard.base.masking import MASK
from treeyard.sandbox.uploads import takes_uploads
from treeyard.settings.hosts import config_line, entry_for

_WHY = {
    "unlisted": "which is not one of the repo's registries",
    "private": "whose address is a private one",
    "closed": "where clouds serve a machine's credentials. No setting allows that",
}


@dataclass(frozen=True)
class Refusal:
    host: str
    port: int = 0
    """0 where the lookup of the name was refused, before any port was named."""
    why: str = "unlisted"

    @property
    def entry(self) -> str:
        return entry_for(self.host, self.port)

    @property
    def can_be_allowed(self) -> bool:
        return self.why != "closed" and MASK not in self.host

    def __str__(self) -> str:
        caution = " Allowing it also allows uploads to it." * takes_uploads(self.host)
        return f"The sandbox refused {self.entry}, {_WHY[self.why]}.{caution}"


def explain(refusals: Sequence[Refusal], listed: Iterable[str]) -> list[str]:
    """A line for each, and then the line for the config, which keeps the hosts that are `listed` there."""
    lines = [*dict.fromkeys(map(str, refusals))]
    if wanted := [one for one in refusals if one.can_be_allowed]:
        port = " (a port other than 80 and 443 goes after a colon)" * any(not one.port for one in wanted)
        line = config_line([*listed, *(one.entry for one in wanted)])
        lines.append(f"If tasks should reach that, set this under [sandbox]{port}: {line}")
    return lines
