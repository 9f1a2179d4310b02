"""The tools. Each takes a model of its arguments, and its docstring is what the calling agent reads.

None approves, widens a scope or controls the fleet: those stay with a person.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from treeyard.mcp.replies import brief, untrusted
from treeyard.settings import Settings
from treeyard.submit import admit, confirm_repos
from treeyard_queue import Client, Contract, InvalidInput, Task, WaitTimeout
from treeyard_queue.model import AnyCase, OneOrMany, Words, Written
from treeyard_queue.next_steps import Patience, needs_person, next_steps
from treeyard_queue.report import DEFAULT_SINCE, Cause
from treeyard_queue.task import State

Reply = dict[str, Any]
_MOST_TASKS = 100
_PAGE_CHARS = 16_000
_LOOK_EVERY = 3
_NO_WORKERS = "No worker is running. Ask the person to run `treeyard up --detach`; the tasks are kept."


@dataclass(frozen=True)
class Fleet:
    settings: Settings
    client: Client


class OneTask(Written):
    id: str


class Plan(Written):
    contracts: list[Contract] = Field(min_length=1, max_length=_MOST_TASKS)


class Listing(Written):
    state: Annotated[State, AnyCase] | None = None
    search: str | None = None
    """Text to find in a task's id, title, prompt, labels or reason."""
    since: str | None = None
    """Only tasks that have moved within this time, such as "12h"."""
    label: Words = ()
    """Only tasks with all of these labels, each KEY=VALUE or KEY."""
    limit: int = Field(20, ge=1, le=50)
    cursor: str | None = None
    """The `next` of an earlier reply."""


class Logs(OneTask):
    offset: int | None = Field(None, ge=0)
    """Characters from the start of the log. Default: show its end."""


class Diff(OneTask):
    path: str | None = None
    """Only this file."""
    offset: int = Field(0, ge=0)
    """The `next_offset` of an earlier reply."""


class Wait(Written):
    ids: Annotated[list[str], OneOrMany] = Field(min_length=1, max_length=_MOST_TASKS)
    seconds: float = Field(50, ge=0, le=600)
    """How long to wait at most. Many clients give a tool one minute."""


class Tell(OneTask):
    text: str


class Report(Written):
    since: str = DEFAULT_SINCE
    """How far to look back."""


def enqueue(contract: Contract, fleet: Fleet) -> Reply:
    """Give one piece of work to a fleet of coding agents. One of them does it in a sandboxed copy of the repo,
    and its change lands on the target branch once it passes the repo's checks. That agent sees only the prompt
    and the committed repo, not this conversation. Give an `id`, so that calling again is safe."""
    return enqueue_plan(Plan(contracts=[contract]), fleet)


def enqueue_plan(plan: Plan, fleet: Fleet) -> Reply:
    """Enqueue several contracts, all or none. They run side by side, except that a contract waits for the ids
    in its `after` to land, and then starts from their result."""
    admitted = admit(plan.contracts, fleet.settings)
    confirm_repos(admitted["contracts"], fleet.settings, fleet.client.store)
    return _tasks(fleet.client.enqueue_many(**admitted))


def list_tasks(asked: Listing, fleet: Fleet) -> Reply:
    """List tasks, newest first. A page may be short, or empty, and still have a `next`."""
    page = fleet.client.page(**asked.model_dump(), newest_first=True)
    return _tasks(page.tasks) | {"next": page.next}


def show(asked: OneTask, fleet: Fleet) -> Reply:
    """Show a task: its state and the reason for it, its cost, and its answer or the agent's last words."""
    task = fleet.client.get(asked.id)
    facts = task.model_dump(mode="json", include={"repo", "agent", "stage", "round", "gates", "usage"})
    words = untrusted(
        title=task.title,
        prompt=task.contract and task.contract.prompt,
        labels=task.labels,
        why=task.reason and task.reason.message,
        answer=task.answer,
        agent_said=None if task.answer else task.last_message,
    )
    return brief(task) | facts | {"a_person_can": [step.command for step in next_steps(task)]} | words


def logs(asked: Logs, fleet: Fleet) -> Reply:
    """Read a task's log: what its agent and its checks printed."""
    fleet.client.get(asked.id)
    parts, cursor, section = [], "0", None
    while chunks := fleet.client.logs(asked.id, cursor):
        for chunk in chunks:
            if section != (section := (chunk.round, chunk.source)):
                parts.append(f"\n--- round {chunk.round}, {chunk.source}\n")
            parts.append(chunk.text)
        cursor = chunks[-1].cursor
    text = "".join(parts)
    return _page("log", text, max(0, len(text) - _PAGE_CHARS) if asked.offset is None else asked.offset)


def diff(asked: Diff, fleet: Fleet) -> Reply:
    """Read a task's change, as a patch and a list of its files."""
    change = fleet.client.change(asked.id)
    text, files = change.diff, {file.path: file for file in change.files}
    if asked.path is not None:
        if asked.path not in files:
            raise InvalidInput(
                "invalid_request", "path: the change has no such file. Leave it out to list them."
            )
        text = "\n".join(text.split("\n")[slice(*files[asked.path].lines)])
    reply: Reply = _page("diff", text, asked.offset) | {"notices": change.notices, "files": len(files)}
    if asked.path is None and not asked.offset:
        listed = [f"{file.path} +{file.added} -{file.removed}" for file in change.files[:_MOST_TASKS]]
        reply |= untrusted(files=listed, **reply.get("untrusted", {}))
    return reply


def wait(asked: Wait, fleet: Fleet) -> Reply:
    """Wait until all these tasks have ended, or one needs a person. If `waiting` is then still true, the time ran
    out and the work goes on: call again."""
    client, patience, deadline = fleet.client, Patience(), time.monotonic() + asked.seconds
    while True:
        with suppress(WaitTimeout):
            client.wait_many(asked.ids, min(_LOOK_EVERY, deadline - time.monotonic()), also=["review"])
        tasks, now = client.get_many(asked.ids), time.monotonic()
        given_up = [task for task in tasks if patience.is_out(task, now)]
        if (ended := all(task.ended for task in tasks)) or given_up or now >= deadline:
            stuck = [task.id for task in tasks if needs_person(task)]
            return {"waiting": not (stuck or ended), "need_a_person": stuck} | _tasks(tasks)


def tell(asked: Tell, fleet: Fleet) -> Reply:
    """Give more instructions to a task that has not landed. One that failed or waits for approval starts again,
    with its files and its conversation."""
    return _tasks([fleet.client.tell(asked.id, asked.text)])


def cancel(asked: OneTask, fleet: Fleet) -> Reply:
    """Cancel a task. Its work is kept for a while, and the tasks that are after it fail."""
    return _tasks([fleet.client.cancel(asked.id)])


def report(asked: Report, fleet: Fleet) -> Reply:
    """Say what landed, what failed and why, what needs a person, and what it cost."""
    found = fleet.client.report(asked.since)
    return found.model_dump(
        mode="json", include={"since": True, "counts": True, "cost": {"total", "by_agent"}}
    ) | {
        "landed": [entry.id for entry in found.landed],
        "done": [entry.id for entry in found.done],
        "failed": [_cause(cause) for cause in found.failed],
        "need_a_person": [_cause(cause) for cause in found.waiting],
    }


def _cause(cause: Cause) -> Reply:
    first = cause.tasks[0]
    facts = {"code": cause.code, "count": cause.count, "ids": [entry.id for entry in cause.tasks]}
    return (
        facts | {"a_person_can": [step.command for step in first.next]} | untrusted(why_the_first=first.note)
    )


def _tasks(tasks: list[Task]) -> Reply:
    unserved = any(task.reason and task.reason.code == "no_workers" for task in tasks)
    return {"tasks": [brief(task) for task in tasks]} | ({"hint": _NO_WORKERS} if unserved else {})


def _page(name: str, text: str, offset: int) -> Reply:
    end = offset + _PAGE_CHARS
    place = {"offset": offset, "next_offset": end if end < len(text) else None, "length": len(text)}
    return place | untrusted(**{name: text[offset:end]})


@dataclass(frozen=True)
class Tool:
    arguments: type[Written]
    run: Callable[[Any, Fleet], Reply]
    read_only: bool


TOOLS = {
    "enqueue": Tool(Contract, enqueue, False),
    "enqueue_plan": Tool(Plan, enqueue_plan, False),
    "list": Tool(Listing, list_tasks, True),
    "show": Tool(OneTask, show, True),
    "logs": Tool(Logs, logs, True),
    "diff": Tool(Diff, diff, True),
    "wait": Tool(Wait, wait, True),
    "tell": Tool(Tell, tell, False),
    "cancel": Tool(OneTask, cancel, False),
    "report": Tool(Report, report, True),
}
