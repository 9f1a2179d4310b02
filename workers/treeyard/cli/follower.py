"""Keeps a set of tasks up to date from the event stream."""

import time
from collections.abc import Iterable

from treeyard.cli.render.output import note
from treeyard_queue.client import Client
from treeyard_queue.errors import RedisUnreachable
from treeyard_queue.task import ENDED, STATES, Event, Task

OUTAGE_SECONDS = 60
_REFRESH_SECONDS = 1.0


def unfinished(client: Client) -> list[Task]:
    # Tasks move between states as they are listed, so any that moved meanwhile is looked at again.
    cursor = client.cursor()
    found = {task.id: task for state in STATES if state not in ENDED for task in client.list(state)}
    while events := client.read_events(cursor):
        found |= client.store.tasks(list({event.task for event in events}))
        cursor = events[-1].cursor
        if len(events) < 100:
            break
    return sorted((task for task in found.values() if not task.ended), key=lambda t: t.created_at or 0)


class Follower:
    def __init__(self, client: Client, tasks: Iterable[Task], cursor: str) -> None:
        """`cursor` is from before the tasks were read."""
        self._client = client
        self._cursor = cursor
        self._refresh_at = time.monotonic() + _REFRESH_SECONDS
        self._away_since: float | None = None
        self.tasks = {task.id: task for task in tasks}
        self.open = {task.id for task in self.tasks.values() if not task.ended}

    def refresh(self) -> bool:
        """Read the open tasks again, and say whether any has moved or waits for something else."""
        before = {name: _standing(self.tasks[name]) for name in self.open}
        self._fetch(self.open)
        return any(_standing(self.tasks[name]) != standing for name, standing in before.items())

    def advance(self, block: float) -> list[Event]:
        """Wait up to `block` seconds for news, and return the events of these tasks. Sits out a short outage."""
        try:
            events = self._read(block)
        except RedisUnreachable as error:
            self.sit_out(error)
            return []
        self._away_since = None
        return events

    def sit_out(self, error: RedisUnreachable) -> None:
        if self._away_since is None:
            self._away_since = time.monotonic()
            note(f"Lost Redis. Trying again for {OUTAGE_SECONDS} seconds.")
        if time.monotonic() - self._away_since > OUTAGE_SECONDS:
            raise error
        time.sleep(0.5)

    def _read(self, block: float) -> list[Event]:
        events = self._client.read_events(self._cursor, block=block)
        ours = [event for event in events if event.task in self.tasks]
        self._fetch({event.task for event in ours})
        self._cursor = events[-1].cursor if events else self._cursor
        if (began := time.monotonic()) >= self._refresh_at:
            # Why a task waits can change with no event. A big batch is read less often, to spare Redis.
            self._fetch(self.open)
            self._refresh_at = began + max(_REFRESH_SECONDS, 20 * (time.monotonic() - began))
        return ours

    def _fetch(self, ids: Iterable[str]) -> None:
        for task in self._client.get_many(list(ids)):
            self.tasks[task.id] = task
            (self.open.discard if task.ended else self.open.add)(task.id)


def _standing(task: Task) -> tuple[str, str | None]:
    return task.state, task.reason.code if task.reason else None
