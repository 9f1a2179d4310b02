"""Sends one destination its messages, in order, and records each only once it has been taken."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from treeyard.notify import messages
from treeyard.notify.blocks import Blocks
from treeyard.notify.delivery import TIMEOUT, Undelivered, deliver
from treeyard.notify.floods import Flood
from treeyard.settings.notify import NotifySettings
from treeyard_queue import Client, Event, TreeyardError
from treeyard_queue.destinations import Destination

TURN = TIMEOUT + 10
_LONGEST_BACKOFF = 60
_MOST_BYTES = 200_000
"""A message of many failures ends with the one that takes it past this."""
_STEP_SECONDS = 2
"""Blocks are looked at this often, however many events wait."""
_NOT_BLOCKS = ("backlog", "waiting_for")


class Progress(BaseModel):
    cursor: str
    floods: dict[str, Flood] = {}
    blocks: Blocks = Blocks()
    missed_after: str | None = None
    failure: str | None = None
    tries: int = 0
    retry_at: float = 0


class _TurnLost(Exception):
    pass


@dataclass
class Sender:
    """Lives for one step. All that it knows is in Redis, so any host can go on after a kill."""

    client: Client
    destination: Destination
    to: NotifySettings
    folder: Path
    find_dashboard: Callable[[], str]
    leaving: bool
    """Then nothing is held back for later."""

    def step(self) -> bool:
        """Returns whether more is ready to be sent."""
        if not (turn := self.destination.take(TURN)):
            return False
        self._now, self._saved = turn.now, turn.progress
        self._progress = Progress.model_validate_json(turn.progress or json.dumps({"cursor": turn.start}))
        try:
            self._watch_blocks()
            more = (self.leaving or self._now >= self._progress.retry_at) and self._try_sending()
            self._save()
        except _TurnLost:
            return False
        return more

    @cached_property
    def dashboard(self) -> str:
        """Finding it takes file locks, and most steps send nothing."""
        return self.find_dashboard()

    def _watch_blocks(self) -> None:
        # Stopping a host blocks things too, which is no news to whoever stopped it.
        if "blocked" in self.to.on and not self.leaving:
            status, own = self.client.status(), f"notify {self.destination.name}"
            blockers = [
                each for each in status.blockers if each.code not in _NOT_BLOCKS and each.subject != own
            ]
            self._progress.blocks.see(blockers, self._now, status.now)

    def _try_sending(self) -> bool:
        progress = self._progress
        try:
            self._send_news()
            more = self._send_events()
            for code, flood in list(progress.floods.items()):
                if flood.after and (self._now >= flood.next_at or (self.leaving and not more)):
                    more |= self._send_held(code, flood)
                elif flood.is_over(self._now):
                    del progress.floods[code]
        except Undelivered as error:
            wait = max(min(2 ** min(progress.tries, 10), _LONGEST_BACKOFF), error.retry_after)
            progress.failure, progress.tries = error.message, progress.tries + 1
            self._save("failed")
            progress.retry_at = self._now + wait
            return False
        progress.failure = None
        return more

    def _send_news(self) -> None:
        progress = self._progress
        progress.cursor = self._kept(progress.cursor)
        if progress.missed_after:
            self._deliver(messages.about_missed_events(progress.missed_after, self.dashboard))
            progress.missed_after = None
            self._save("sent")
        while progress.blocks.unsent:
            news = progress.blocks.unsent[0]
            facts = (news.subject, news.code, news.message)
            self._deliver(
                messages.about_block(*facts, ended=news.ended, at=news.at, dashboard=self.dashboard)
            )
            del progress.blocks.unsent[0]
            self._save("sent")

    def _send_events(self) -> bool:
        progress, until = self._progress, time.monotonic() + _STEP_SECONDS
        events = self.client.read_events(progress.cursor)
        for event in events:
            flood = None
            if event.state == "failed" and "failed" in self.to.on and self.to.bundle:
                flood = progress.floods.setdefault(event.code or "", Flood())
            if flood and flood.holds_back:
                flood.after = flood.after or progress.cursor
            elif event.state in self.to.on and (task := self._task_of(event)):
                self._deliver(messages.about_tasks([task], self.dashboard))
                if flood:
                    flood.note_message(self._now)
                progress.cursor = event.cursor
                self._save("sent")
            progress.cursor = event.cursor
            if time.monotonic() > until:
                break
        return bool(events)

    def _send_held(self, code: str, flood: Flood) -> bool:
        assert flood.after
        end, tasks, size = flood.through or self._progress.cursor, [], 0
        for event in self._events_between(self._kept(flood.after), end):
            if event.state == "failed" and (event.code or "") == code and (task := self._task_of(event)):
                tasks.append(task)
                size += len(json.dumps(task))
                if size > _MOST_BYTES and not flood.through:
                    end = event.cursor
                    break
        flood.through = end
        self._save()
        if tasks:
            self._deliver(messages.about_tasks(tasks, self.dashboard))
        flood.after, flood.through = None if end == self._progress.cursor else end, None
        if not flood.after:
            flood.note_message(self._now)
        self._save("sent" if tasks else None)
        return bool(flood.after)

    def _events_between(self, after: str, through: str) -> Iterator[Event]:
        while events := self.client.read_events(after):
            for event in events:
                if _order(event.cursor) > _order(through):
                    return
                yield event
            after = events[-1].cursor

    def _kept(self, cursor: str) -> str:
        """The cursor, or that of the oldest event if those after it are no longer all kept."""
        try:
            self.client.check_cursor(cursor)
        except TreeyardError as error:
            if error.code != "cursor_expired":
                raise
            self._progress.missed_after = self._progress.missed_after or cursor
            return "0"
        return cursor

    def _task_of(self, event: Event) -> dict[str, Any] | None:
        task = self.client.store.tasks([event.task]).get(event.task)
        history = self.client.history(task.id) if task and task.contract and event.code else []
        return messages.task_as_it_was(event, task, history, self.dashboard) if task else None

    def _deliver(self, message: messages.Message) -> None:
        deliver(message, self.to, self.folder)
        self._progress.failure, self._progress.tries, self._progress.retry_at = None, 0, 0

    def _save(self, result: Literal["sent", "failed"] | None = None) -> None:
        text = self._progress.model_dump_json(exclude_defaults=True)
        if text == self._saved and not result:
            return
        if not (turn := self.destination.save(text, TURN, self._progress.failure, result)):
            raise _TurnLost
        self._now, self._saved = turn.now, text


def _order(cursor: str) -> list[int]:
    return [int(part) for part in cursor.split("-")]
