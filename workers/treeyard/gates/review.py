"""Which changes wait for a person."""

from collections.abc import Sequence

from treeyard.git.globs import Globs
from treeyard.git.objects import PathChange
from treeyard.settings import RepoSettings
from treeyard_queue import Contract


def why_review(
    repo: RepoSettings,
    contract: Contract | None,
    changes: Sequence[PathChange],
    links: Sequence[str],
    privileged: Sequence[str] = (),
) -> str | None:
    """`links` are those that the change makes lead out of the repo. `privileged` are reasons that are always told."""
    watched = Globs(repo.review, ignore_case=True)
    touched = [change.path for change in changes if change.path in watched]
    reasons = {
        f"It has links that lead out of the repo: {', '.join(links[:10])}.": links,
        'The repo has land = "approve".': repo.land == "approve",
        "Its contract asks for approval.": changes and contract and contract.approve,
        f"It changes paths that need review: {', '.join(touched[:10])}.": touched,
    }
    return " ".join([*privileged, *[reason for reason, applies in reasons.items() if applies][:1]]) or None
