"""What a repo's config asks of a change before it may land, in a form that can be compared."""

import hashlib
from dataclasses import dataclass
from typing import Self

from treeyard.settings.schema import RepoSettings
from treeyard.settings.values import shown


@dataclass(frozen=True)
class LandingRules:
    """Each entry is a phrase that can be shown to a person. The queue compares hosts' rules in the same way."""

    demands: frozenset[str]
    exceptions: frozenset[str]

    @classmethod
    def of(cls, repo: RepoSettings) -> Self:
        gates = repo.command_gates.items()
        demands = {
            f"the {'staged ' * gate.staged}gate {name} ({_digest(shown(gate.command))})"
            for name, gate in gates
        }
        demands |= {f"the check {name}" for gate in repo.checks_gates.values() for name in gate.checks}
        demands |= {f'land = "{repo.land}"'} - {'land = "auto"'}
        demands |= {f"commit.{key}" for key in ("sign", "sign_off") if getattr(repo.commit, key)}
        exceptions = {f"optional_filters {name}" for name in repo.optional_filters}
        exceptions |= {"forge.merge"} if repo.forge and repo.forge.merge else set()
        for key, globs in (("protected", repo.protected), ("review", repo.review)):
            for at, glob in enumerate(globs):
                if glob.startswith("!"):
                    # It lifts only the globs before it.
                    lifted = sorted(other for other in globs[:at] if not other.startswith("!"))
                    exceptions.add(f"{key} {glob} ({_digest(repr(lifted))})")
                else:
                    demands.add(f"{key} {glob}")
        return cls(frozenset(demands), frozenset(exceptions))

    def covers(self, other: Self) -> bool:
        """Whether all that these rules let land, `other` does too."""
        return self.demands >= other.demands and self.exceptions <= other.exceptions

    @property
    def digest(self) -> str:
        return _digest(repr((sorted(self.demands), sorted(self.exceptions))))


def _digest(text: str) -> str:
    """Commands are not sent to Redis as they are, since one may hold a password."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
