"""Without a sandbox: finds and ends what a command left behind when its keeper could not."""

import os
import secrets
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from treeyard.base.locks import hold, try_hold
from treeyard.base.stored import Stored
from treeyard.sandbox.host.toolchains import under
from treeyard_queue.errors import TreeyardError

MARK = "TREEYARD_COMMAND"
_GRACE = 1.0
_PATIENCE = 10.0
_CLOCK_SLACK = 1.0
"""Start times are counted from a boot time that is known only to the second."""


class ProcessMarks(Stored):
    """How to know a command's processes."""

    expendable = True

    mark: str
    folder: str
    began: float
    group: int | None = None


@dataclass(frozen=True)
class ProcessInfo:
    pid: int
    parent: int
    group: int
    started: float
    mark: str | None
    folder: str | None
    has_terminal: bool
    orphan: bool


def belonging(marks: ProcessMarks, processes: Iterable[ProcessInfo]) -> set[int]:
    """A person may sit in the same folder, so that alone counts only for a daemon born since the start."""
    recent = [one for one in processes if one.started >= marks.began - _CLOCK_SLACK]
    parents = {one.pid: one.parent for one in recent}
    attended = {one.pid for one in recent if one.has_terminal}
    # Such as tmux or an editor: itself a daemon, but with somebody's shell beneath it.
    while more := {parents[pid] for pid in attended if pid in parents} - attended:
        attended |= more
    found = {
        one.pid
        for one in recent
        if one.mark == marks.mark
        or one.group == marks.group
        or (
            one.orphan
            and one.pid not in attended
            and one.folder
            and under(Path(one.folder), [Path(marks.folder)])
        )
    }
    while more := {one.pid for one in recent if one.parent in found} - found:
        found |= more
    return found


def end(marks: ProcessMarks) -> None:
    began = time.monotonic()
    warned: set[int] = set()
    while (found := belonging(marks, _survey())) and time.monotonic() - began < _PATIENCE:
        for pid in found:
            with suppress(ProcessLookupError, PermissionError):
                if time.monotonic() - began >= _GRACE:
                    os.kill(pid, signal.SIGKILL)
                elif pid not in warned:
                    os.kill(pid, signal.SIGTERM)
        warned |= found
        time.sleep(0.02)


@contextmanager
def noted(notes: Path, folder: Path) -> Iterator[tuple[ProcessMarks, int]]:
    """Keep a command's marks on disk, locked by its worker and its keeper, in case both are killed."""
    marks = ProcessMarks(mark=secrets.token_hex(12), folder=os.path.realpath(folder), began=time.time())
    notes.mkdir(exist_ok=True)
    with hold(notes / marks.mark) as note:
        try:
            note.write(marks.dump())
            yield marks, note.fileno()
        finally:
            (notes / marks.mark).unlink(missing_ok=True)


def end_abandoned(notes: Path) -> None:
    """End the commands whose worker and keeper are both gone."""
    for path in notes.glob("*"):
        with suppress(OSError, TreeyardError):
            if note := try_hold(path, shared=True):
                with note:
                    if marks := ProcessMarks.load(path):
                        end(marks)
                    path.unlink()


def _survey() -> Iterator[ProcessInfo]:
    spared = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}
    for pid in set(psutil.pids()) - spared:
        with suppress(psutil.Error, OSError):
            one = psutil.Process(pid)
            if one.uids().real == os.getuid() and one.status() != psutil.STATUS_ZOMBIE:
                parent = one.ppid()
                facts = one.as_dict(["environ", "cwd", "terminal"])
                yield ProcessInfo(
                    pid,
                    parent,
                    os.getpgid(pid),
                    one.create_time(),
                    (facts["environ"] or {}).get(MARK),
                    facts["cwd"],
                    has_terminal=facts["terminal"] is not None,
                    orphan=parent == 1 or (parent > 1 and psutil.Process(parent).name() == "systemd"),
                )
