"""What a task's commit on the target is made from. The same task and parent always give the same commit."""

import re

from treeyard.git.authorship import with_trailers
from treeyard.git.landed import CONTRACT_TRAILER, TASK_TRAILER
from treeyard.git.merge import Layer
from treeyard_queue import Task

# What could pass for one of our trailers, or for the line at which git stops looking for them.
_MISLEADING = re.compile(r"treeyard-\w+\s*:|---|# -", re.IGNORECASE)


def layer_of(task: Task) -> Layer:
    assert task.candidate
    assert task.updated_at
    return Layer(task.candidate, _message(task), task.dated or int(task.updated_at.timestamp()), task.author)


def _message(task: Task) -> str:
    """The prompt stays out: it may hold what should not be published, or lines that a forge acts on."""
    subject = " ".join(task.title.split())
    if _MISLEADING.match(subject):
        subject = f'"{subject}"'
    trailers = [
        f"{TASK_TRAILER}: {task.id}",
        f"{CONTRACT_TRAILER}: {task.digest}",
        f"Treeyard-Gates: {', '.join(task.gates) or 'none'}",
        f"Treeyard-Leaks: {task.leaks}",
    ]
    return with_trailers(task.commit_message or subject, trailers)
