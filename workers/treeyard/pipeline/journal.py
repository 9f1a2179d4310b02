"""How far a task has got in one workspace. It is on disk, so it holds even if Redis never heard.

After a power cut, files that had not reached the disk come back empty or missing, which would be collected as
the agent's change. Flushing every checkout would halve the pace of quick tasks, so a workspace is flushed only
once it holds work worth keeping. Until then its journal names the boot in which it can be trusted.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from treeyard.agents import Outcome
from treeyard.base import process
from treeyard.base.boot import this_boot
from treeyard.base.stored import Stored
from treeyard.workspace.workspace import RECORD, is_owned_by
from treeyard_queue import Task

JOURNAL = "journal.json"


class AgentRun(BaseModel):
    id: str
    round: int
    outcome: Outcome
    out_of_room: bool = False
    """It failed on a full disk, so its round is still to be had."""


class Journal(Stored):
    model_config = ConfigDict(frozen=False)

    onto: str
    """The target commit that the work is on."""
    rebases: int
    """How many of the task's requests to move to the newest target have been met."""
    moving: tuple[str, str] | tuple[str, str, str] | None = None
    """The base and tip of work that is yet to be replayed: on `onto`, or else on a third commit, made on that."""
    conflicts: list[str] = []
    """Paths that the last move left in conflict, until the agent has had a turn at them."""
    conflicted: dict[str, str] = {}
    """A digest of each of those files as the move left it."""
    submission: str | None = None
    """The `Task.submission` that the work started from."""
    run: AgentRun | None = None
    """The agent's last run to come to an end."""
    heard: str | None = None
    """The id of the last `tell` that the work here takes account of."""
    passed: str | None = None
    """A fingerprint of the last tree to pass the gates, and of those gates."""
    unflushed_in: str | None = None
    """The boot in which files were written that may not be on the disk yet."""
    blank: bool = False
    """It began with no work, and nobody has yet looked whether the task's branch has some."""
    built_on: str | None = None
    """The commit of its pull request's branch that the work here takes account of."""
    built_on_record: str | None = None
    """`Task.built_on` as it was last seen. When that changes, it is the newer of the two."""
    pushed_by_others: str = ""
    """A list of the commits that were taken in from that branch, until the agent has been told."""
    offered_tree: str | None = None
    """That of the last candidate that was made here."""
    candidates: list[str] = []
    """Candidates that this workspace made, or started from."""


WORTH_KEEPING = 5
"""Seconds of an agent's time."""


def current_journal(root: Path, task: Task) -> Journal | None:
    """None unless the workspace holds this very task's work, is whole, and is not behind its record."""
    journal = Journal.load(root / JOURNAL) if (root / RECORD).exists() else None
    current = (
        journal
        and is_owned_by(root, task)
        and task.candidate in (None, *journal.candidates)
        and task.submission == journal.submission
        and journal.unflushed_in in (None, this_boot())
    )
    return journal if current else None


def flush(root: Path, journal: Journal) -> None:
    with suppress(OSError):
        if process.run(["sync", "-f", root]).ok:
            journal.unflushed_in = None
            journal.save(root / JOURNAL)


def flush_kept(root: Path) -> None:
    """For a workspace whose work is nowhere else."""
    if (journal := Journal.load(root / JOURNAL)) and journal.unflushed_in == this_boot():
        flush(root, journal)


@contextmanager
def flushing(root: Path, journal: Journal) -> Iterator[threading.Event]:
    """Around an agent's run: if it lasts, flush what it started from and set the event."""
    lasted = threading.Event()

    def flush_checkout() -> None:
        lasted.set()
        flush(root, journal)

    timer = threading.Timer(WORTH_KEEPING, flush_checkout)
    timer.start()
    try:
        yield lasted
    finally:
        timer.cancel()
        timer.join()
    journal.unflushed_in = this_boot()
