"""Progress of tasks: a live table on a terminal, and plain lines elsewhere."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from treeyard.cli.render.output import cell, progress_stream, say
from treeyard.cli.render.tasks import place, remark
from treeyard_queue.reasons import Trait, codes_with
from treeyard_queue.task import ENDED, Event, Task
from treeyard_queue.units import format_duration

Show = Callable[[Mapping[str, Task], Sequence[Event]], None]
_ROUTINE = codes_with(Trait.ROUTINE)
_START_SECONDS = 5


@contextmanager
def showing_progress(tasks: Sequence[Task]) -> Iterator[Show]:
    if progress_stream().isatty() and os.environ.get("TERM") != "dumb":
        from treeyard.cli.render.live import live_table

        with live_table(tasks) as show:
            yield show
    else:
        yield _PlainProgress(tasks).show


class _PlainProgress:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self._began = time.monotonic()
        self._width = min(48, max((len(task.id) for task in tasks), default=0))
        self._told: dict[str, str] = {}
        self._waits_at = 0.0

    def show(self, tasks: Mapping[str, Task], events: Sequence[Event]) -> None:
        for event in events:
            task = tasks[event.task]
            current = event.state in (*ENDED, "proposed") or (task.reason and task.reason.code == event.code)
            self._say(task, place(event), remark(task) if current else event.code or "")
        if time.monotonic() >= self._waits_at:
            self._waits_at = time.monotonic() + 1
            self._tell_waits(tasks)

    def _tell_waits(self, tasks: Mapping[str, Task]) -> None:
        """A task can come to wait with no event, as when claims are paused."""
        starting = time.monotonic() - self._began < _START_SECONDS
        for task in tasks.values():
            if (
                task.state not in ("queued", "merging", "proposed")
                or not task.reason
                or task.reason.code in _ROUTINE
            ):
                continue
            if not (starting and task.reason.code == "no_workers") and self._told.get(task.id) != remark(
                task
            ):
                self._say(task, place(task), remark(task))

    def _say(self, task: Task, where: str, why: str) -> None:
        self._told[task.id] = why
        elapsed = format_duration(time.monotonic() - self._began)
        say(f"{elapsed:>6}  {task.id:{self._width}}  {where}  {cell(why, 160)}".rstrip())
