"""Making the commit that a task hands to the sweep."""

from dataclasses import replace

from treeyard.gates.checks import history_is_clean
from treeyard.git.authorship import AGENTS, author_env
from treeyard.git.commit_message import subject_of
from treeyard.git.commit_objects import Commit, Stamp, commits_between, make_again
from treeyard.git.commit_text import inert
from treeyard.pipeline.attempt import Attempt
from treeyard_queue import Task

IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Treeyard"), ("EMAIL", "treeyard@localhost"))
}


def candidate_of(attempt: Attempt, collected: str, tree: str) -> str:
    """The agent's own commits where they are to be kept, and otherwise one commit in their place."""
    git, onto = attempt.quarantine.git, attempt.journal.onto
    if attempt.context.repo.merge == "no-ff" and history_is_clean(git, onto, collected, attempt.rules):
        return _without_forgeries(attempt, collected)
    return squashed(attempt, tree)


def squashed(attempt: Attempt, tree: str, message: str | None = None) -> str:
    task = attempt.claim.task
    message = message or task.commit_message or subject_of(task, attempt.context.repo)
    return attempt.quarantine.git(
        *("commit-tree", tree, "-p", attempt.journal.onto),
        stdin=f"{message}\n".encode(errors="surrogateescape"),
        env=IDENTITY | author_env(task.author),
    ).text


def _without_forgeries(attempt: Attempt, tip: str) -> str:
    """An agent can put any name on its commits, and a forge that squashes them makes each a co-author."""
    git, task = attempt.quarantine.git, attempt.claim.task
    if task.commit_message and not task.had_agent:
        return tip
    subject = subject_of(task, attempt.context.repo)

    def make(old: Commit, new: Commit) -> str | None:
        if not _was_submitted(old, task):
            # Treeyard gives the title to what the agent left uncommitted.
            message = (old.message.strip() != task.title and inert(old.message)) or subject
            author = Stamp.of(IDENTITY, "AUTHOR", old.author.date)
            committer = Stamp.of(IDENTITY, "COMMITTER", old.committer.date)
            new = replace(new, author=author, committer=committer, message=f"{message}\n", more_headers=())
        return None if new == old else new.write(git)

    return make_again(git, commits_between(git, attempt.journal.onto, tip), make)[tip]


def _was_submitted(commit: Commit, task: Task) -> bool:
    """A rebase changes a commit's hash. So it is known by saying only what the person's commits said."""
    said = f"{task.author}\n{task.commit_message}"
    lines = {line.strip().removeprefix("* ") for line in said.splitlines()} | {""}
    person = commit.author.person
    named = person != AGENTS and (person == task.author or f"Co-authored-by: {person}" in lines)
    return named and all(line.strip().removeprefix("* ") in lines for line in commit.message.splitlines())
