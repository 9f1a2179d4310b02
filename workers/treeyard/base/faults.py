"""The ways a stage can fail. Each kind spends a different budget."""

import re

from treeyard_queue.errors import TreeyardError


class Transient(TreeyardError):
    """Likely to go away: the stage is retried, and if it lasts the task waits with this reason."""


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


def says_disk_full(said: object) -> bool:
    """Whether an error, or a command's output, speaks of a full disk, in the system's words, npm's or git's."""
    return bool(re.search("No space left|Disk quota exceeded|ENOSPC|Out of diskspace", str(said)))


def transient(code: str, message: str) -> Transient:
    """Under `disk_budget` instead of `code`, if the message shows that the disk is the cause."""
    return Transient("disk_budget" if says_disk_full(message) else code, message)
