"""The words that an agent is given."""

from collections.abc import Iterable

from treeyard.agents.round import Round

_INTERRUPTED = "You were interrupted. The work done so far is in this folder: carry on from there."


def briefing(round: Round, *, interrupted: bool = False) -> str:
    """The whole context, for an agent that starts with none."""
    # The heading keeps a CLI from taking a prompt that starts with "/" for one of its own commands.
    parts = ["## The task", round.prompt.strip(), _rules(round)]
    if round.feedback:
        parts.append(_sent_back(round.feedback))
    elif interrupted:
        parts.append(_INTERRUPTED)
    return "\n\n".join(parts) + "\n"


def follow_up(round: Round) -> str:
    """The next message of a conversation that has begun."""
    return _sent_back(round.feedback) + "\n" if round.feedback else briefing(round, interrupted=True)


def _rules(round: Round) -> str:
    parts = [
        "## How this work is checked",
        "You are working unattended in a git worktree of your own, so nobody can answer a question. "
        "Make the change in this folder and then stop. You need not commit, and you cannot push.",
    ]
    if round.allow:
        parts.append(_listed("Change only files that match these globs:", round.allow))
    if round.protected:
        heading = "These paths are protected and must not change (a leading ! marks an exception):"
        parts.append(_listed(heading, round.protected))
    if round.gates:
        gates = (f"{name}: {command}" for name, command in round.gates.items())
        parts.append(_listed("These commands will judge the work, and each must pass:", gates))
    return "\n\n".join(parts)


def _sent_back(feedback: str) -> str:
    return (
        "## The work came back\n\n"
        "The changes made so far are in this folder, and were not accepted. Put this right:\n\n"
        + feedback.rstrip()
    )


def _listed(heading: str, items: Iterable[str]) -> str:
    return "\n".join([heading, *(f"- {item}" for item in items)])
