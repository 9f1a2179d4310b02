"""Keeping each issue's comment in step with its task, whatever has become of the issue's label."""

import hashlib
import time

from treeyard.forges.faults import Gone, Refused
from treeyard.forges.poll import Poll
from treeyard.issues import comment
from treeyard_queue import Task
from treeyard_queue.issues import FollowedIssue, FollowedIssues

_MOST_IN_A_POLL = 20
"""Writes are spaced, and pull requests wait for their part of the poll."""
_UNMADE_SECONDS = 600
"""For how long an issue is followed although it has no task. Another host may be about to make it."""


def is_final(task: Task) -> bool:
    """A task that has failed can still be retried, until it expires."""
    return task.state == "landed" or task.contract is None


class Updates:
    def __init__(self) -> None:
        self._tried: dict[int, float] = {}
        self._unmade_since: dict[str, float] = {}

    def look(self, poll: Poll) -> None:
        records = FollowedIssues(poll.client.store, poll.name)
        followed, now = records.read(), time.monotonic()
        tasks = poll.client.store.tasks([each.task for each in followed.values()])
        self._unmade_since = {
            each.task: self._unmade_since.get(each.task, now)
            for each in followed.values()
            if each.task not in tasks
        }
        stale = []
        for number, record in followed.items():
            if not (task := tasks.get(record.task)):
                if now - self._unmade_since[record.task] > _UNMADE_SECONDS:
                    records.put(number, None)
            # An expired task no longer knows why it ended, so what was said of its end stays.
            elif record.said == _digest(task) or (
                task.contract is None and record.said.startswith(task.state)
            ):
                if is_final(task):
                    records.put(number, None)
            else:
                stale.append((number, task))
        # Outcomes come first, and an issue that cannot be written to goes to the back.
        stale.sort(key=lambda each: (self._tried.get(each[0], 0), not each[1].ended, each[0]))
        self._write(poll, records, stale[:_MOST_IN_A_POLL])

    def _write(self, poll: Poll, records: FollowedIssues, stale: list[tuple[int, Task]]) -> None:
        refusal = None
        for number, task in stale:
            poll.turn.keep()
            self._tried[number] = time.monotonic()
            # Until the write is known to have ended, the comment may say either thing.
            records.put(number, FollowedIssue(task=task.id))
            try:
                poll.forge.put_comment("issue", number, comment.KEY, comment.status_of(task))
                records.put(number, FollowedIssue(task=task.id, said=_digest(task)))
                del self._tried[number]
            except Gone:
                records.put(number, None)
            except Refused as error:
                refusal = error
        if refusal:
            raise refusal


def _digest(task: Task) -> str:
    return f"{task.state} {hashlib.sha256(comment.status_of(task).encode()).hexdigest()[:16]}"
