"""What clients can ask, apart from how it is sent, so that the sync and async clients share all of it."""

import json
import re
from collections.abc import Sequence
from typing import Any

from treeyard_queue.diffs import Diff, read_diff
from treeyard_queue.errors import InvalidInput
from treeyard_queue.exchanges import Exchange, settled
from treeyard_queue.filters import Filter
from treeyard_queue.gate_reports import GateReport
from treeyard_queue.limits import MAX_FEEDBACK_CHARS
from treeyard_queue.metrics import Metrics
from treeyard_queue.model import nearest
from treeyard_queue.scripts import Request, request
from treeyard_queue.search import search_terms
from treeyard_queue.status import Status
from treeyard_queue.task import STATES, Page, Step, Task
from treeyard_queue.units import Since, parse_since

MAX_PAGE = 1000


def records(ids: Sequence[str], *, missing_ok: bool = False, brief: bool = False) -> Exchange[list[Any]]:
    """`brief` leaves the contracts out. A script reads only as many as it can without stalling Redis."""
    found: list[Any] = []
    start = 0
    while start < len(ids):
        some = list(ids[start : start + MAX_PAGE])
        reply = yield from settled("get", dict, ids=some, missing_ok=missing_ok, brief=brief)
        found += reply["tasks"]
        start += reply["read"]
    return found


def get(ids: Sequence[str], *, missing_ok: bool = False) -> Exchange[list[Task]]:
    return [Task.from_record(record) for record in (yield from records(ids, missing_ok=missing_ok))]


def cursor() -> Request[str]:
    return request("get", ids=[]).into(lambda reply: str(reply["cursor"]))


def page(
    state: str | None,
    repo: str | None,
    search: str | None,
    limit: int,
    cursor: str | None,
    newest_first: bool,
    since: Since | None,
    chosen: Filter,
) -> Exchange[Page]:
    if state is not None and state not in STATES:
        raise InvalidInput(
            "invalid_request", f"state: {state!r} is not a state; {nearest(state, STATES)}", field="state"
        )
    if not 1 <= limit <= MAX_PAGE:
        raise InvalidInput("invalid_request", f"limit: must be from 1 to {MAX_PAGE}", field="limit")
    if cursor is not None and not re.fullmatch(r"[0-9]{1,15}", cursor):
        raise InvalidInput("invalid_request", "cursor: must be the `next` of an earlier page", field="cursor")
    return settled(
        "list",
        lambda reply: Page(tasks=list(map(Task.from_record, reply["tasks"])), next=reply.get("next")),
        state=state,
        repo=repo,
        search=search_terms(search) if search else None,
        limit=limit,
        cursor=cursor,
        newest_first=newest_first,
        since=None if since is None else parse_since(since).timestamp(),
        **chosen.arguments,
    )


def decide(script: str, task_id: str, **args: Any) -> Exchange[Task]:
    return settled(script, Task.from_record, once=True, id=task_id, **args)


def reject(task_id: str, feedback: str | None, change: str | None) -> Exchange[Task]:
    feedback = (feedback or "").strip()
    if len(feedback) > MAX_FEEDBACK_CHARS:
        message = f"feedback: is longer than {MAX_FEEDBACK_CHARS:,} characters"
        raise InvalidInput("invalid_request", message, field="feedback")
    return decide("review", task_id, feedback=feedback or None, change=change)


def history(task_id: str) -> Request[list[Step]]:
    return request("detail", id=task_id, part="history").into(
        lambda steps: [Step.model_validate(json.loads(step)) for step in steps]
    )


def diff(task_id: str) -> Request[str]:
    return request("detail", id=task_id, part="diff").into(lambda reply: str(reply["diff"]))


def change(task_id: str) -> Request[Diff]:
    return request("detail", id=task_id, part="diff").into(read_diff)


def gate_reports(task_id: str) -> Request[list[GateReport]]:
    return request("detail", id=task_id, part="gates").into(
        lambda reports: sorted(map(GateReport.model_validate, reports), key=lambda report: report.id)
    )


def remember_key(key: str, fingerprint: str) -> Request[float]:
    return request("remember_key", key=key, request=fingerprint).into(lambda reply: float(reply["at"]))


def status() -> Request[Status]:
    return request("status").into(Status.model_validate)


def metrics() -> Request[Metrics]:
    return request("status", metrics=True).into(Metrics.from_reply)


def pause(paused: bool, sweep: bool) -> Request[Any]:
    return request(
        "control", once=True, name="sweep_paused" if sweep else "paused", value="1" if paused else None
    )


def limit(slots: int) -> Request[Any]:
    if not 0 <= slots <= 10_000:
        raise InvalidInput("invalid_request", "The cap must be from 0 to 10,000.")
    return request("control", once=True, name="limit", value=str(slots))
