"""What happened in a stretch of time: what landed, what failed and why, what needs a person, and the cost."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from treeyard_queue.contract import one_line
from treeyard_queue.exchanges import Exchange, settled
from treeyard_queue.next_steps import NextStep, needs_person, next_steps
from treeyard_queue.task import PullRequest, Record, State, Task
from treeyard_queue.units import Since, parse_since

DEFAULT_SINCE = "12h"
_EXAMPLES = 20
"""Of the tasks that have not started and wait for one reason, this many are named."""


class Entry(Record):
    """A task, as a report names it."""

    id: str
    title: str
    state: State
    repo: str | None
    agent: str | None
    commit: str | None
    note: str
    """The first line of its reason, or of its answer."""
    pull_request: PullRequest | None = None
    usage: dict[str, float]
    next: list[NextStep]


class Cause(Record):
    """The tasks that failed, or that wait, for one reason."""

    code: str
    gate: str | None = None
    """For `gate_failed`, which one."""
    count: int
    tasks: list[Entry]
    """All of them, except that of those that never started only the first 20 are named."""


class Spending(Record):
    tasks: int
    """That ran an agent."""
    cost_usd: float | None
    """None if no agent among them reports a cost."""
    input_tokens: int
    output_tokens: int


class Cost(Record):
    total: Spending
    by_agent: dict[str, Spending]
    by_task: dict[str, Spending]
    """Dearest first. A task's whole cost counts, even if it began before the report's time."""


class Report(Record):
    since: datetime
    until: datetime
    counts: dict[State, int]
    """The tasks that ended in that time, and those that have not ended."""
    landed: list[Entry]
    """And those that were published."""
    done: list[Entry]
    cancelled: list[Entry]
    failed: list[Cause]
    waiting: list[Cause]
    """For a person, however long ago they stopped. Tasks in review are under `needs_approval`."""
    earlier_failed: int
    """Tasks that failed before `since`, and are still not settled."""
    cost: Cost


def report(since: Since) -> Exchange[Report]:
    start = parse_since(since)
    tasks: list[Task] = []
    unstarted: Counter[str] = Counter()
    left_out: Counter[str] = Counter()
    earlier_failed, cursor = 0, None
    while True:
        part = yield from settled("report", dict, since=start.timestamp(), examples=_EXAMPLES, cursor=cursor)
        for task in map(Task.from_record, part["tasks"]):
            if task.state == "queued" and not task.attempt:
                code = task.reason.code if task.reason else ""
                unstarted[code] += 1
                if unstarted[code] > _EXAMPLES:
                    left_out[code] += 1
                    continue
            tasks.append(task)
        left_out.update(part["left_out"])
        earlier_failed += part["earlier_failed"]
        if not (cursor := part.get("next")):
            return _summed_up(tasks, left_out, earlier_failed, start)


def _summed_up(tasks: Sequence[Task], left_out: Counter[str], earlier_failed: int, since: datetime) -> Report:
    def entries(*states: str) -> list[Entry]:
        return [_entry(task) for task in tasks if task.state in states]

    counts = Counter(task.state for task in tasks)
    counts["queued"] += left_out.total()
    return Report(
        since=since,
        until=datetime.now(UTC),
        counts=+counts,
        landed=entries("landed", "published"),
        done=entries("done"),
        cancelled=entries("cancelled"),
        failed=_by_cause((task for task in tasks if task.state == "failed"), {}),
        waiting=_by_cause(filter(needs_person, tasks), left_out),
        earlier_failed=earlier_failed,
        cost=_cost([task for task in tasks if task.usage or "agent" in task.timings]),
    )


def _entry(task: Task) -> Entry:
    return Entry(
        **task.model_dump(
            include={"id", "title", "state", "repo", "agent", "commit", "pull_request", "usage"}
        ),
        note=one_line(task.reason.message if task.reason else task.answer or "", 300),
        next=next_steps(task),
    )


def _by_cause(tasks: Iterable[Task], left_out: Mapping[str, int]) -> list[Cause]:
    """The commonest first, but tasks that only fell with another come last."""
    groups: dict[tuple[str, str | None], list[Entry]] = defaultdict(list)
    for task in tasks:
        code = task.reason.code if task.reason and task.state != "review" else "needs_approval"
        entry = _entry(task)
        gate = re.search(r"\b[Gg]ate (\S+) ", entry.note) if code == "gate_failed" else None
        groups[code, gate[1] if gate else None].append(entry)
    causes = [
        Cause(code=code, gate=gate, count=len(entries) + left_out.get(code, 0), tasks=entries)
        for (code, gate), entries in groups.items()
    ]
    return sorted(causes, key=lambda cause: (cause.code == "dependency_failed", -cause.count))


def _cost(tasks: Sequence[Task]) -> Cost:
    dearest = sorted(tasks, key=lambda t: (-t.usage.get("cost_usd", 0), -t.usage.get("output_tokens", 0)))
    agents = sorted({task.agent or "" for task in tasks})
    return Cost(
        total=_spending(tasks),
        by_agent={agent: _spending([t for t in tasks if (t.agent or "") == agent]) for agent in agents},
        by_task={task.id: _spending([task]) for task in dearest},
    )


def _spending(tasks: Sequence[Task]) -> Spending:
    costs = [task.usage["cost_usd"] for task in tasks if "cost_usd" in task.usage]
    return Spending(
        tasks=len(tasks),
        cost_usd=round(sum(costs), 6) if costs else None,
        input_tokens=round(sum(task.usage.get("input_tokens", 0) for task in tasks)),
        output_tokens=round(sum(task.usage.get("output_tokens", 0) for task in tasks)),
    )
