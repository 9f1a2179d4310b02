"""The words that an agent is given."""

from collections.abc import Iterable, Sequence

from treeyard.agents.round import Round

INTERRUPTED = "You were interrupted. The work done so far is in this folder: carry on from there."
_FILTERED = (
    "The network reaches only this project's package registries and a few chosen hosts. Other names are not found. "
    "Do not look for a way round that: if the work needs another host, name it in your last message."
)
_ANSWERING = (
    "## How to answer\n\n"
    "You are working unattended in a git worktree of your own, so nobody can answer a question of yours. "
    "Read and run what you need. Your last message is the answer, and all that will be read, so make it "
    "complete. No change to a file will be used."
)


def briefing(round: Round, *, interrupted: bool = False) -> str:
    """The whole context, for an agent that starts with none."""
    # The heading keeps a CLI from taking a prompt that starts with "/" for one of its own commands.
    parts = ["## The question" if round.ask else "## The task", round.prompt.strip()]
    if round.heard or round.told:
        parts.append(_added(round.heard + round.told))
    parts.append(_ANSWERING if round.ask else _rules(round))
    if round.filtered:
        parts.append(_FILTERED)
    if round.feedback:
        parts.append(_sent_back(round.feedback))
    elif interrupted:
        parts.append(INTERRUPTED)
    elif round.number > 1 and not round.ask:
        parts.append("The changes made so far are in this folder.")
    return "\n\n".join(parts) + "\n"


def follow_up(round: Round) -> str:
    """The next message of a conversation that has begun."""
    parts = [_sent_back(round.feedback)] if round.feedback else []
    if round.told:
        parts.append(_added(round.told))
    return "\n\n".join(parts) + "\n" if parts else briefing(round, interrupted=True)


def news(round: Round) -> str:
    """All that is new since the last round, with no headings: the text of the feedback file."""
    return "\n\n".join(filter(None, (round.feedback, *round.told)))


def instruction(text: str, globs: Sequence[str]) -> str:
    """One `tell`, with the globs that it added to the task's scope."""
    heading = (
        "You may now also change files that match these globs, so keep such changes even if you were asked to "
        "undo them as out of scope. Protected paths stay protected:"
    )
    return f"{text}\n\n{_listed(heading, globs)}" if globs else text


def _added(told: Sequence[str]) -> str:
    return (
        "## More from the person who set this\n\n"
        "Oldest first. Where they differ from the first request or from each other, the latest holds.\n\n"
        + "\n\n".join(told)
    )


def _rules(round: Round) -> str:
    parts = [
        "## How this work is checked",
        "You are working unattended in a git worktree of your own, so nobody can answer a question. "
        "Make the change in this folder and then stop. You need not commit, and you cannot push. "
        "If you commit, your message becomes the body of the commit that lands. Otherwise the start of your "
        "last message does, so always open it with what the whole change does, and why.",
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
