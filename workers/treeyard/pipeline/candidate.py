"""Making the commit that a task hands to the sweep."""

from treeyard.gates.checks import history_is_clean
from treeyard.git.authorship import author_env
from treeyard.pipeline.attempt import Attempt

_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Treeyard"), ("EMAIL", "treeyard@localhost"))
}


def candidate_of(attempt: Attempt, collected: str, tree: str) -> str:
    """The agent's own commits where they are to be kept, and otherwise one commit in their place."""
    git, onto, task = attempt.quarantine.git, attempt.journal.onto, attempt.claim.task
    if attempt.context.repo.merge == "no-ff" and history_is_clean(git, onto, collected, attempt.rules):
        return collected
    return squashed(attempt, tree, task.commit_message or task.title)


def squashed(attempt: Attempt, tree: str, message: str) -> str:
    return attempt.quarantine.git(
        *("commit-tree", tree, "-p", attempt.journal.onto),
        stdin=f"{message}\n".encode(errors="surrogateescape"),
        env=_IDENTITY | author_env(attempt.claim.task.author),
    ).text
