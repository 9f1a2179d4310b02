"""Taking turns at a mirror, so that a silent remote holds up one job of a host and not all of them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from treeyard.base.current_job import current_job
from treeyard.base.faults import Stopped, Transient
from treeyard.base.locks import Lock, try_hold
from treeyard.git import watch

REST = 30.0
"""Seconds after a stall in which the remote is not asked, so that tasks of other repos get the slot."""


def wait_for_turn(path: Path, *, needs_remote: bool = False) -> Lock:
    """Raises `Stopped` if the job is called off meanwhile."""
    job, began, shown = current_job(), time.monotonic(), False
    try:
        while not (lock := try_hold(path)):
            waited = time.monotonic() - began
            if needs_remote and _stall_note(path).exists():
                raise _still_silent()
            if waited >= watch.WORTH_SHOWING and not shown:
                shown = True
                job.show_wait(
                    ("mirror_busy", "It waits for another job of this host to finish fetching the repo.")
                )
            if waited >= watch.GRACE and job.stop.is_set():
                raise Stopped
            time.sleep(min(0.002 + waited / 20, 0.1))
    finally:
        if shown:
            job.show_wait(None)
    return lock


@contextmanager
def turn_to_fetch(path: Path) -> Iterator[None]:
    """Once a fetch has stalled, one job at a time tries again. The others give up their slots at once."""
    note = _stall_note(path)
    with wait_for_turn(path, needs_remote=True):
        with suppress(FileNotFoundError):
            if abs(time.time() - note.stat().st_mtime) < REST:
                raise _still_silent()
        try:
            yield
        except watch.RemoteSilent:
            note.touch()
            raise
        except Transient:
            note.unlink(missing_ok=True)
            raise
        note.unlink(missing_ok=True)


def _stall_note(path: Path) -> Path:
    return path.with_suffix(".stalled")


def _still_silent() -> watch.RemoteSilent:
    return watch.RemoteSilent("this host's last fetch from it stalled")
