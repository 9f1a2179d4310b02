"""What a person can decide about tasks: `approve`, `reject`, `tell`, `retry`, `done` and `cancel`."""

from typing import Annotated

from typer import Argument, Option

from treeyard.cli import invocation
from treeyard.cli.arguments import TaskId, TaskIds
from treeyard.cli.deciding import decide, select
from treeyard.cli.render.output import note
from treeyard_queue.errors import InvalidInput

Change = Annotated[
    str | None,
    Option(metavar="FINGERPRINT", help="Refuse unless the change is still this one, as `show` named it."),
]
States = Annotated[
    list[str] | None,
    Option("--state", metavar="STATE", help="In place of ids: every task in this state. Repeat for more."),
]
Repo = Annotated[str | None, Option(metavar="NAME", help="With --state: only this repo's tasks.")]


def approve(ids: TaskIds = None, state: States = None, repo: Repo = None, change: Change = None) -> None:
    """Let tasks in review go on to land."""
    selection = select(ids, state, repo, among=("review",))
    if change and not selection.is_one:
        raise InvalidInput("bad_usage", "--change is the fingerprint of one task's change, so give one id.")
    decide(selection, lambda client, task_id: client.approve(task_id, change=change))


def reject(
    task_id: TaskId,
    feedback: Annotated[
        str | None, Option(metavar="TEXT", help="Send it back to the agent with this, for a new round.")
    ] = None,
    change: Change = None,
) -> None:
    """Refuse a task in review. Without feedback, it fails."""
    decide(select([task_id]), lambda client, _: client.reject(task_id, feedback, change=change))


def tell(
    task_id: TaskId,
    text: Annotated[str, Argument(metavar="TEXT", help="The instructions; `-` reads standard input.")],
    allow: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Paths that it may now change too, unless protected. Repeat for more."),
    ] = None,
) -> None:
    """Give a task more instructions.

    Its agent gets them before anything lands, with a fresh allowance of rounds. A task that has ended starts
    again with its files, and one that was approved needs approval again.
    """
    from treeyard.cli.contracts import read_text
    from treeyard.cli.render.telling import protection_warnings, what_follows

    words = read_text("invalid_request", "text") if text == "-" else text
    [task] = decide(
        select([task_id]), lambda client, _: client.tell(task_id, words, allow=allow or ()), what_follows
    )
    for warning in protection_warnings(task, allow, invocation.last_good_settings()) if allow else ():
        note(warning)


def retry(
    ids: TaskIds = None,
    state: States = None,
    repo: Repo = None,
    no_agent: Annotated[
        bool,
        Option(
            "--no-agent",
            help="Gate its work as it stands, as after `shell`. Also for a task in review or proposed.",
        ),
    ] = False,
) -> None:
    """Try failed or cancelled tasks again, or end a queued task's wait.

    Each gets fresh budgets and keeps its work. Tasks that failed because they were after it come back too.
    For a proposed task, the forge is polled at once.
    """
    selection = select(
        ids, state, repo, among=("failed", "cancelled", "queued", "proposed", *["review"] * no_agent)
    )
    decide(selection, lambda client, task_id: client.retry(task_id, no_agent=no_agent))


def done(task_id: TaskId) -> None:
    """Mark a task as settled by hand.

    Nothing of it lands, and the tasks that are after it go on. Its workspace is kept.
    """
    from treeyard.cli.render.telling import settled

    decide(select([task_id]), lambda client, _: client.done(task_id), settled)


def cancel(ids: TaskIds = None, state: States = None, repo: Repo = None) -> None:
    """Stop tasks, and close their pull requests. Their workspaces are kept."""
    selection = select(
        ids, state, repo, among=("queued", "running", "review", "merging", "proposed", "failed")
    )
    decide(selection, lambda client, task_id: client.cancel(task_id))
