"""How a task is put into words, the same in every command."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from treeyard.cli.render.output import cell, note, plural, table
from treeyard_queue.task import STATES, Event, Reason, Step, Task
from treeyard_queue.units import format_duration

_MOST_EXPLAINED = 20
_LAST_LINES = 20


def place(at: Task | Event | Step) -> str:
    """Such as `running (gates, round 2)`."""
    if at.state != "running":
        return at.state
    return f"running ({at.stage}, round {at.round})" if at.round > 1 else f"running ({at.stage})"


def age(moment: datetime | None, now: datetime | None = None) -> str:
    return format_duration(max(0, ((now or datetime.now(UTC)) - moment).total_seconds())) if moment else ""


def clock(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def why(reason: Reason) -> str:
    until = f" (until {clock(reason.resumes_at)})" if reason.resumes_at else ""
    return f"{reason.code}: {reason.message}{until}"


def remark(task: Task) -> str:
    """Why it waits or failed, or what it became."""
    if task.state in ("landed", "published") and task.commit and not task.reason:
        return f"{task.commit[:10]} on {task.branch}" if task.state == "published" else task.commit[:10]
    return why(task.reason) if task.reason else ""


def abridged(text: str) -> list[str]:
    """The first line, which sums it up, and the last ones, where a test runner says what failed."""
    lines = [line[:500] for line in text.splitlines()]
    left_out = len(lines) - 1 - _LAST_LINES
    return [lines[0], f"[{left_out} lines left out]", *lines[-_LAST_LINES:]] if left_out > 1 else lines


def tally(tasks: Sequence[Task]) -> str:
    counts = Counter(task.state for task in tasks)
    parts = [f"{counts[state]:,} {state}".replace("review", "in review") for state in STATES if counts[state]]
    return f"{plural(len(tasks), 'task')}: {', '.join(parts)}" if tasks else "No tasks."


def task_table(tasks: Sequence[Task]) -> list[str]:
    several = len({task.repo for task in tasks}) > 1
    header = ("ID", *["REPO"] * several, "STATE", "FOR", "TITLE", "NOTE")
    rows = (
        (t.id, *[t.repo] * several, place(t), age(t.updated_at), cell(t.title, 40), cell(remark(t), 120))
        for t in tasks
    )
    return table(rows, header)


def next_steps(task: Task) -> str | None:
    if task.state == "review":
        return f"`treeyard diff {task.id}`, then `treeyard approve {task.id}` or `treeyard reject {task.id}`"
    if task.state == "failed" and task.reason and task.reason.code != "dependency_failed":
        return f"`treeyard logs {task.id}`, `treeyard retry {task.id}`"
    return None


def closing_lines(tasks: Sequence[Task]) -> Iterator[str]:
    """The end of `run` and `wait`: what became of the tasks, and what to do about those that did not land."""
    through = [task for task in tasks if task.state in ("landed", "published") and not task.reason]
    rest = [task for task in tasks if task.state not in ("landed", "published") or task.reason]
    yield ""
    if len(through) <= _MOST_EXPLAINED:
        yield from table((task.id, task.state, remark(task), cell(task.title, 60)) for task in through)
    first_with: dict[str, str] = {}
    for task in rest[:_MOST_EXPLAINED]:
        yield f"{task.id}  {place(task)}"
        lines = abridged(remark(task))
        if len(lines) > 1 and (first := first_with.setdefault(remark(task), task.id)) != task.id:
            lines = [f"The same as {first}."]
        yield from (f"    {line}".rstrip() for line in lines)
        if steps := next_steps(task):
            yield f"    Next: {steps}"
    if len(rest) > _MOST_EXPLAINED:
        yield f"... and {len(rest) - _MOST_EXPLAINED:,} more; see `treeyard list`."
    yield tally(tasks)
    if any(task.state in ("queued", "merging") for task in rest):
        yield "Nothing is lost. Once the cause is dealt with, `treeyard run` goes on."


def hint_if_unserved(tasks: Sequence[Task]) -> None:
    if any(task.reason and task.reason.code == "no_workers" for task in tasks):
        note(
            "No worker is running. `treeyard run` sees the tasks through; `treeyard up` keeps workers going."
        )
