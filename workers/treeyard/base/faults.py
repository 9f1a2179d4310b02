"""The ways a stage can fail. Each kind spends a different budget."""

import traceback
from pathlib import Path

from treeyard_queue.errors import TreeyardError


class Transient(TreeyardError):
    """Likely to go away: the stage is retried, and if it lasts the task waits with this reason."""


class Lasting(Transient):
    """It will not have gone in a few seconds, so the task waits without trying the stage again first."""


class WorkFailed(TreeyardError):
    """The change is at fault: the agent gets another round. `feedback` is what it reads."""

    def __init__(self, code: str, message: str, feedback: str | None = None) -> None:
        super().__init__(code, message)
        self.feedback = feedback or message


class MustWait(TreeyardError):
    """Nobody is at fault: the task gives up its slot for `seconds` and spends nothing."""

    def __init__(self, code: str, message: str, seconds: float) -> None:
        super().__init__(code, message)
        self.seconds = seconds


class Fatal(TreeyardError):
    """No further round can help: the task fails."""


class Stopped(Exception):
    """The work was called off: the task was cancelled, the lease was lost or the worker is leaving."""


def unexpected(error: Exception) -> str:
    """What to tell the operator of an exception that no code was written for."""
    if isinstance(error, TreeyardError):
        return error.message
    frames = traceback.extract_tb(error.__traceback__)
    ours = [
        frame for frame in frames if {"treeyard", "treeyard_queue"} & set(Path(frame.filename).parts[-4:])
    ]
    last = (ours or frames)[-1]
    said = "".join(traceback.format_exception_only(error)).strip()[:2000].encode(errors="replace").decode()
    where = f"{Path(last.filename).name}, line {last.lineno}"
    return (
        f"Treeyard met an error that it did not expect: {said} ({where}). The worker's log has the traceback."
    )


def says_disk_full(said: object) -> bool:
    """Whether an error, or a command's output, speaks of a full disk, in the system's words, npm's or git's."""
    return any(
        words in str(said) for words in ("No space left", "Disk quota exceeded", "ENOSPC", "Out of diskspace")
    )


def transient(code: str, message: str) -> Transient:
    """Under `disk_budget` instead of `code`, if the message shows that the disk is the cause."""
    return Transient("disk_budget" if says_disk_full(message) else code, message)
