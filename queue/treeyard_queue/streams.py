"""Reading the event stream and task logs, apart from how the read is sent."""

import re
import time
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from treeyard_queue import keys
from treeyard_queue.errors import InvalidInput, TreeyardError, WaitTimeout
from treeyard_queue.task import Event, LogChunk, Task

Entry = TypeVar("Entry", Event, LogChunk)

PAGE = 1000
BLOCK = 5.0
"""Longest that one read blocks. It stays under the socket's timeout, so a dead connection is noticed."""


def _checked(cursor: str) -> str:
    if not re.fullmatch(r"0|[0-9]{1,15}-[0-9]{1,15}", cursor):
        raise InvalidInput("invalid_request", f"cursor: {cursor[:40]!r} is not a cursor", field="cursor")
    return cursor


def read_command(key: str, cursor: str, block: float) -> tuple[str | int, ...]:
    blocking = ("BLOCK", max(1, int(min(block, BLOCK) * 1000))) if block > 0 else ()
    return ("XREAD", "COUNT", PAGE, *blocking, "STREAMS", key, _checked(cursor))


def entries(kind: type[Entry], reply: Any) -> list[Entry]:
    return [
        kind.model_validate(
            {name.decode(): value.decode(errors="replace") for name, value in fields.items() if value}
            | {"cursor": cursor.decode(), "at": int(cursor.partition(b"-")[0]) / 1000}
        )
        for _, stream in reply or ()
        for cursor, fields in stream
    ]


def log_chunks(task_id: str, cursor: str, reply: Any) -> list[LogChunk]:
    """If what followed `cursor` is no longer kept, the first chunk is a note that says so."""
    chunks = entries(LogChunk, reply)
    before = reply[0][1][0][1].get(b"follows", b"").decode() if chunks else ""
    if not before or _position(before) <= _position(cursor):
        return chunks
    text = gap_note(task_id).removeprefix("\n" * (cursor == "0"))
    note = {"cursor": before, "source": "treeyard", "text": text, "run": None}
    return [chunks[0].model_copy(update=note), *chunks]


def gap_note(task_id: str) -> str:
    return (
        f"\n[Part of the log is left out here, since Redis keeps its last 2 MiB. The rest is in logs/{task_id}/ "
        "in the home folder of the host that ran the task.]\n"
    )


def _position(cursor: str) -> list[int]:
    return [int(number) for number in cursor.split("-")]


def find_command(cursor: str) -> tuple[str | int, ...]:
    return ("XREVRANGE", keys.EVENTS, _checked(cursor), "-", "COUNT", 1)


def check_kept(cursor: str, found: Any) -> None:
    if cursor != "0" and not found:
        message = f"Events after {cursor} are no longer all kept. List the tasks, then follow from now."
        raise TreeyardError("cursor_expired", message)


class Watch:
    """The state of a wait: which tasks are still to settle, and how much time is left."""

    def __init__(self, ids: Sequence[str], timeout: float | None, also: Iterable[str]) -> None:
        self._ids = ids
        self._also = set(also)
        self._deadline = float("inf") if timeout is None else time.monotonic() + timeout
        self._settled: dict[str, Task] = {}
        self.pending = dict.fromkeys(ids)

    def see(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            if task.ended or task.state in self._also:
                self._settled[task.id] = task
                self.pending.pop(task.id, None)

    def worth_reading(self, events: list[Event], missed: bool) -> list[str]:
        """Tasks that these events may have settled, or any if earlier events were dropped unread."""
        if missed:
            return list(self.pending)
        quiet = {"queued", "running", "merging", "review", "proposed"} - self._also
        return list({e.task for e in events if e.task in self.pending and e.state not in quiet})

    def time_left(self) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0:
            names = ", ".join(list(self.pending)[:5])
            raise WaitTimeout("wait_timeout", f"Gave up waiting for {names}. The work goes on.")
        return left

    def result(self) -> list[Task]:
        return [self._settled[task_id] for task_id in self._ids]
