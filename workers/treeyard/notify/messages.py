"""What a notification says."""

import hashlib
import html
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from treeyard_queue.contract import one_line
from treeyard_queue.task import Event, Step, Task

_FIELDS = {"id", "title", "repo", "agent", "branch", "commit", "pull_request", "labels", "usage", "answer"}
_HAPPENED = {
    "landed": "landed",
    "published": "was published",
    "failed": "failed",
    "review": "waits for approval",
    "proposed": "has a pull request",
    "done": "is done",
    "cancelled": "was cancelled",
}
_MOST_NAMED = 10
_CALLS_EVERYONE = re.compile(r"@(?=(channel|here|all|everyone)\b)", re.IGNORECASE)


@dataclass(frozen=True)
class Message:
    id: str
    """The same each time that it is tried."""
    type: str
    text: str
    link: str
    at: datetime
    data: dict[str, Any]

    def body(self) -> bytes:
        # Chat services read markup in `text`, and fetch the addresses in it. An agent may have written it.
        text = _CALLS_EVERYONE.sub("@\N{ZERO WIDTH SPACE}", html.escape(self.text, quote=False))
        plain = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        head = {"type": self.type, "timestamp": self.at.isoformat(), "text": f"{text}\n{self.link}"}
        return json.dumps(head | {"link": self.link, "data": self.data} | plain).encode()


def task_as_it_was(event: Event, task: Task, history: Sequence[Step], dashboard: str) -> dict[str, Any]:
    """The task may have moved on since the event, so its state and reason are the event's."""
    steps = [step for step in history if step.state == event.state]
    step = min(steps, key=lambda step: abs(step.at - event.at), default=None)
    message = step.reason.message if step and step.reason else ""
    return task.model_dump(mode="json", include=_FIELDS) | {
        "state": event.state,
        "reason": {"code": event.code, "message": message[:1000]} if event.code else None,
        "link": f"{dashboard}#{urlencode({'task': task.id})}",
        "event": event.cursor,
        "at": event.at.isoformat(),
    }


def about_tasks(tasks: Sequence[dict[str, Any]], dashboard: str) -> Message:
    """All have the same state and cause."""
    first, last = tasks[0], tasks[-1]
    reason = first["reason"] or {"code": "", "message": ""}
    why = one_line(reason["message"] or first.get("answer") or "", 300)
    if len(tasks) == 1:
        pull = first.get("pull_request") or {}
        lines, link = (
            [f"Task {first['id']} {_HAPPENED[first['state']]}: {first['title']}", why, pull.get("url")],
            first["link"],
        )
    else:
        names = ", ".join(task["id"] for task in tasks[:_MOST_NAMED]) + ", ..." * (len(tasks) > _MOST_NAMED)
        lines = [f"{len(tasks):,} more tasks failed with {reason['code']}: {names}", f"The first: {why}"]
        link = f"{dashboard}#{urlencode({'state': first['state']})}"
    name, at = message_id(first["event"], last["event"], first["id"]), datetime.fromisoformat(last["at"])
    return Message(name, f"task.{first['state']}", "\n".join(filter(None, lines)), link, at, {"tasks": tasks})


def about_block(subject: str, code: str, why: str, *, ended: bool, at: datetime, dashboard: str) -> Message:
    text = f"No longer blocked ({subject}): {code}" if ended else f"Blocked ({subject}): {one_line(why, 500)}"
    data = {"block": {"subject": subject, "code": code, "message": why}}
    kind = "block.ended" if ended else "block.started"
    return Message(message_id(kind, subject, code, at), kind, text, dashboard, at, data)


def about_missed_events(after: str, dashboard: str) -> Message:
    text = "Some notifications were lost: they waited longer than events are kept. See `treeyard report`."
    return Message(
        message_id("missed", after), "missed", text, dashboard, datetime.now(UTC), {"after": after}
    )


def trial(dashboard: str) -> Message:
    now = datetime.now(UTC)
    return Message(message_id("test", now), "test", "This is a test from Treeyard.", dashboard, now, {})


def message_id(*facts: object) -> str:
    return "msg_" + hashlib.sha256("\n".join(map(str, facts)).encode()).hexdigest()[:32]
