"""The second stage of a round that has no agent: the work is a person's, or is gated as it stands."""

from treeyard.base.faults import WorkFailed
from treeyard.pipeline.agent import LostRace
from treeyard.pipeline.attempt import Attempt
from treeyard.pipeline.conflicts import unresolved


def skip_agent(attempt: Attempt) -> None:
    attempt.claim.heard = attempt.journal.heard
    attempt.log.note(f"Round {attempt.claim.task.round}: no agent. The work is gated as it stands.")
    require_no_conflicts(attempt)


def require_no_conflicts(attempt: Attempt) -> None:
    journal, branch = attempt.journal, attempt.context.mirror.branch
    if paths := unresolved(attempt.workspace, journal):
        message = f"It conflicts with {branch} in {', '.join(paths[:5])}{' and more' * (len(paths) > 5)}."
        if not attempt.claim.no_agent:
            raise LostRace("conflict", message)
        ways = (
            f"Rebase your branch on {branch} and submit it again. "
            "Or resolve the conflicts in its shell, and `git add` each file."
        )
        raise WorkFailed("conflict", f"{message}\n{ways}", message)
    if journal.conflicts:
        journal.conflicts, journal.conflicted = [], {}
        attempt.save()
