"""What an issue's comment says. Anyone may read it, so it tells nothing of hosts, keys or costs."""

import re
from dataclasses import dataclass

from treeyard.forges.protocol import Labelling
from treeyard.forges.text import as_text
from treeyard_queue import Task
from treeyard_queue.contract import one_line
from treeyard_queue.reasons import REASONS, Trait

KEY = "issue"
_NOTE = re.compile(r"<!-- task ([\w.-]+) (open|ended) -->", re.ASCII)
_SENTENCES = {
    "queued": "It is queued.",
    "running": "An agent is working on it.",
    "review": "Its change has passed the gates, and waits for a person's approval.",
    "merging": "Its change has passed the gates, and is on its way to the target.",
    "proposed": "Its pull request is open.",
    "landed": "It has landed",
    "published": "Its change is published as the branch",
    "done": "It is done, with nothing to land.",
    "failed": "It has failed",
    "cancelled": "It was cancelled.",
}
CONFIDENTIAL = (
    "Treeyard has not started on this issue, since it is confidential. "
    "Its title and text would show in a commit or a merge request."
)


@dataclass(frozen=True)
class TaskNote:
    """The forge's own record of an issue's task, which outlives any Redis."""

    task: str
    ended: bool


def note_in(comment: str | None) -> TaskNote | None:
    found = _NOTE.match(comment or "")
    return TaskNote(found[1], found[2] == "ended") if found else None


def edited(labelling: Labelling) -> str:
    """It names the labelling, as on Gitea this very comment may hide the edit from the next look."""
    return (
        f"<!-- labelling {labelling.id} -->\n\n"
        "Treeyard has not started on this issue, since it may have been edited after it was labelled. "
        "Someone with write access can read it once more, take the label off and put it back."
    )


def id_taken(task: str) -> str:
    return (
        f"Treeyard has not started on this issue, since another task has the id `{task}`. Open a new issue."
    )


def unfit(problem: str) -> str:
    return f"Treeyard cannot make a task of this issue: {as_text(problem, 'line', 300)}. Edit it, and label it again."


def status_of(task: Task) -> str:
    sentence, more = _SENTENCES[task.state], []
    if task.state == "landed":
        sentence += f" as {task.commit}." if task.commit else "."
    elif task.state == "published":
        sentence += f" `{task.branch}`."
    elif task.state == "failed":
        sentence += f" with `{task.reason.code}`." if task.reason else "."
        if task.reason and Trait.ROUND in REASONS.get(task.reason.code, Trait.NOTE):
            more.append(as_text(one_line(task.reason.message, 300)))
        more.append(f"`treeyard show {task.id}` has the details, and `treeyard retry {task.id}` tries again.")
    if task.pull_request:
        more.insert(0, f"Pull request: {task.pull_request.url}")
    note = f"<!-- task {task.id} {'ended' if task.ended else 'open'} -->"
    return "\n\n".join([note, f"Treeyard has this issue as the task `{task.id}`. {sentence}", *more])
