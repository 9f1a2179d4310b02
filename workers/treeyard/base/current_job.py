"""The job that this thread works for, as far as code deep inside it needs to know while it waits.

Git is run, and the mirror is locked, from too many places to hand each of them the job's stop signal.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from treeyard_queue.errors import TreeyardError

Reason = tuple[str, str]
"""A code and a message."""


@dataclass(frozen=True)
class CurrentJob:
    """One made with no arguments is for work that nobody calls off or watches, such as `doctor`."""

    stop: threading.Event = field(default_factory=threading.Event)
    record_wait: Callable[[Reason | None], None] = lambda _: None

    def show_wait(self, reason: Reason | None) -> None:
        """Tell the operator why the job is not moving or, with None, that it moves again."""
        # The job hears of a lost lease, or of trouble with Redis, in other ways.
        with suppress(TreeyardError):
            self.record_wait(reason)


_CURRENT: ContextVar[CurrentJob] = ContextVar("current_job")


def current_job() -> CurrentJob:
    return _CURRENT.get(None) or CurrentJob()


@contextmanager
def working_for(job: CurrentJob) -> Iterator[None]:
    before = _CURRENT.set(job)
    try:
        yield
    finally:
        _CURRENT.reset(before)
