"""`list`, `show` and `wait`."""

import time
from typing import Annotated, Any, cast

import typer
from typer import Option

from treeyard.cli import invocation
from treeyard.cli.arguments import TaskId, TaskIds
from treeyard.cli.deciding import states_in
from treeyard.cli.options import given
from treeyard.cli.render.output import plural, report
from treeyard_queue.errors import InvalidInput, WaitTimeout


def list_tasks(
    state: Annotated[
        list[str] | None,
        Option(
            "--state",
            metavar="STATE",
            help="queued, running, review, merging, proposed, landed, published, done, failed or cancelled. "
            "Repeat for more.",
        ),
    ] = None,
    repo: Annotated[str | None, Option(metavar="NAME", help="Only this repo's.")] = None,
    search: Annotated[
        str | None,
        Option(
            metavar="TEXT", help="Only those with this in the id, title, prompt, labels, reason or answer."
        ),
    ] = None,
    since: Annotated[
        str | None,
        Option(
            metavar="WHEN", help="Only those that run, or have moved since then: 12h, or a date and time."
        ),
    ] = None,
    label: Annotated[
        list[str] | None, Option(metavar="KEY[=VALUE]", help="Only those with this label. Repeat for more.")
    ] = None,
) -> None:
    """List tasks, oldest first, with what each has cost and why it waits."""
    from treeyard.cli.invocation import connected
    from treeyard.cli.render.tasks import task_table

    states = states_in(state)
    with connected() as client:
        pages = [
            client.list(cast(Any, each), repo=repo, search=search, since=since, label=label or ())
            for each in states or (None,)
        ]
    tasks = list({task.id: task for page in pages for task in page}.values())
    if len(states) > 1:
        tasks.sort(key=lambda task: task.created_at or 0)
    report(tasks, () if given.json else task_table(tasks) if tasks else "No tasks.")


def show(task_id: TaskId) -> None:
    """Show a task: its state and why, its workspace, its timeline."""
    from treeyard.cli.invocation import connected
    from treeyard.cli.render.details import details

    settings = invocation.last_good_settings()
    with connected(settings) as client:
        task = client.get(task_id)
        history = client.history(task_id)
    log = settings.state.logs / task.id / "task.log"
    report(task.model_dump() | {"history": history}, details(task, history, log if log.exists() else None))


def wait(
    ids: TaskIds = None,
    timeout: Annotated[
        str | None, Option(metavar="DURATION", help="Give up after this long, such as 90s or 20m.")
    ] = None,
    review: Annotated[
        bool, Option("--review", help="Also stop waiting for a task that is in review, or proposed.")
    ] = False,
) -> None:
    """Wait for tasks to end. It starts no worker.

    With no id it waits until no task is unfinished, and reports on all. Exits 1 if a task failed,
    if one that it waited for was cancelled, or if the time ran out.
    """
    from treeyard.cli.follower import Follower, unfinished
    from treeyard.cli.invocation import connected
    from treeyard.cli.render.progress import showing_progress
    from treeyard.cli.render.tasks import closing_lines

    deadline = time.monotonic() + (float("inf") if timeout is None else _seconds(timeout))
    awaited, also = set(ids or ()), ("review", "proposed") if review else ()
    with connected() as client:
        while True:
            cursor = client.cursor()
            tasks = client.get_many(list(dict.fromkeys(ids))) if ids else unfinished(client)
            pending = [task for task in tasks if not (task.ended or task.state in also)]
            if not pending:
                break
            if time.monotonic() >= deadline:
                names = ", ".join(task.id for task in pending[:5])
                message = f"Gave up waiting for {plural(len(pending), 'task')} ({names}). The work goes on."
                raise WaitTimeout("wait_timeout", message, tasks=tasks)
            awaited.update(task.id for task in pending)
            follower = Follower(client, pending, cursor)
            with showing_progress(pending) as progress:
                while (left := deadline - time.monotonic()) > 0 and any(
                    follower.tasks[name].state not in also for name in follower.open
                ):
                    progress(follower.tasks, follower.advance(min(left, 1)))
        tasks = tasks if ids else client.list()
    report(tasks, closing_lines(tasks))
    if any(task.state == "failed" or (task.state == "cancelled" and task.id in awaited) for task in tasks):
        raise typer.Exit(1)


def _seconds(duration: str) -> float:
    from treeyard_queue.units import parse_duration

    try:
        seconds = parse_duration(duration)
    except ValueError as error:
        raise InvalidInput("bad_usage", f"--timeout: {error}") from error
    if seconds < 0:
        raise InvalidInput("bad_usage", "--timeout: cannot be negative")
    return seconds
