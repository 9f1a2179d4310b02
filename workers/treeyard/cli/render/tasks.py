"""How a task is put into words, the same in every command."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from treeyard.cli.render.output import cell, note, plural, table
from treeyard_queue.next_steps import NextStep, next_steps
from treeyard_queue.task import STATES, Event, Reason, State, Step, Task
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
    if task.state == "proposed" and task.pull_request:
        return " ".join([task.pull_request.url, *([why(task.reason)] if task.reason else [])])
    return why(task.reason) if task.reason else task.answer or ""


def abridged(text: str) -> list[str]:
    """The first line, which sums it up, and the last ones, where a test runner says what failed."""
    lines = [line[:500] for line in text.splitlines()]
    left_out = len(lines) - 1 - _LAST_LINES
    return [lines[0], f"[{left_out} lines left out]", *lines[-_LAST_LINES:]] if left_out > 1 else lines


def dollars(cost: float | None) -> str:
    """Nothing for an agent that reports no cost, which is not the same as $0.00."""
    if cost is None:
        return ""
    return f"${cost:.4f}" if 0 < cost < 0.01 else f"${cost:,.2f}"


def tally(tasks: Sequence[Task]) -> str:
    return counted(Counter(task.state for task in tasks))


def counted(counts: Mapping[State, int]) -> str:
    parts = [f"{counts[s]:,} {s}".replace("review", "in review") for s in STATES if counts.get(s)]
    return f"{plural(sum(counts.values()), 'task')}: {', '.join(parts)}" if parts else "No tasks."


def task_table(tasks: Sequence[Task]) -> list[str]:
    several = len({task.repo for task in tasks}) > 1
    header = ("ID", *["REPO"] * several, "STATE", "FOR", "COST", "TITLE", "NOTE")
    rows = (
        (
            task.id,
            *[task.repo] * several,
            place(task),
            age(task.updated_at),
            dollars(task.usage.get("cost_usd")) or "-",
            cell(task.title, 40),
            cell(remark(task), 120),
        )
        for task in tasks
    )
    return table(rows, header)


def step_lines(steps: Sequence[NextStep], label: str = "Next: ") -> list[str]:
    lines = table((f"`{step.command}`", step.purpose) for step in steps)
    return [(" " * len(label) if number else label) + line for number, line in enumerate(lines)]


def closing_lines(tasks: Sequence[Task]) -> Iterator[str]:
    """The end of `run` and `wait`: what became of the tasks, and what to do about those that did not land."""
    through = [task for task in tasks if task.state in ("landed", "published") and not task.reason]
    rest = [task for task in tasks if task.state not in ("landed", "published") or task.reason]
    if len(rest) > _MOST_EXPLAINED:
        rest.sort(key=lambda task: task.state == "done")
    yield ""
    if len(through) <= _MOST_EXPLAINED:
        yield from table((task.id, task.state, remark(task), cell(task.title, 60)) for task in through)
    first_with: dict[str, str] = {}
    for task in rest[:_MOST_EXPLAINED]:
        yield f"{task.id}  {place(task)}"
        lines = abridged(remark(task)) if task.answer is None else _answer_lines(task.answer)
        if len(lines) > 1 and (first := first_with.setdefault(remark(task), task.id)) != task.id:
            lines = [f"The same as {first}."]
        yield from (f"    {line}".rstrip() for line in lines)
        yield from (f"    {line}" for line in step_lines(next_steps(task)))
    if len(rest) > _MOST_EXPLAINED:
        yield f"... and {len(rest) - _MOST_EXPLAINED:,} more; see `treeyard list`."
    yield tally(tasks)
    if any(task.state in ("queued", "merging") for task in rest):
        yield "Nothing is lost. Once the cause is dealt with, `treeyard run` goes on."
    if any(task.state == "proposed" for task in rest):
        yield "Checks and reviews are followed while `treeyard up` runs. `treeyard run` catches up with them once."


def _answer_lines(answer: str) -> list[str]:
    return answer.splitlines() or ["The agent gave no answer."]


def hint_if_unserved(tasks: Sequence[Task]) -> None:
    if any(task.reason and task.reason.code == "no_workers" for task in tasks):
        note(
            "No worker is running. `treeyard run` sees the tasks through; `treeyard up` keeps workers going."
        )
