"""`approve`, `reject`, `retry` and `cancel`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from typer import Option

from treeyard.cli.arguments import TaskId
from treeyard.cli.render.output import report

if TYPE_CHECKING:
    from treeyard_queue.client import Client
    from treeyard_queue.task import Task

Change = Annotated[
    str | None,
    Option(metavar="FINGERPRINT", help="Refuse unless the change is still this one, as `show` named it."),
]


def approve(task_id: TaskId, change: Change = None) -> None:
    """Let a task in review go on to land."""
    _decide(lambda client: client.approve(task_id, change=change))


def reject(
    task_id: TaskId,
    feedback: Annotated[
        str | None, Option(metavar="TEXT", help="Send it back to the agent with this, for a new round.")
    ] = None,
    change: Change = None,
) -> None:
    """Refuse a task in review. Without feedback, it fails."""
    _decide(lambda client: client.reject(task_id, feedback, change=change))


def retry(task_id: TaskId) -> None:
    """Try a failed or cancelled task again, or end a queued task's wait.

    It gets fresh budgets and keeps its work. Tasks that failed because they were after it come back too.
    """
    _decide(lambda client: client.retry(task_id))


def cancel(task_id: TaskId) -> None:
    """Stop a task. Its workspace is kept."""
    _decide(lambda client: client.cancel(task_id))


def _decide(decision: Callable[["Client"], "Task"]) -> None:
    from treeyard.cli.invocation import connected
    from treeyard.cli.render.tasks import hint_if_unserved

    with connected() as client:
        task = decision(client)
    report(task, f"{task.id} is now {task.state}.")
    hint_if_unserved([task])
