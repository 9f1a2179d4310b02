"""What one turn of a repo's sweep passes on to the next, which may run on another host. Losing it only costs time."""

from collections.abc import Sequence

from pydantic import BaseModel, ValidationError

from treeyard.sweep.progress import Progress, Result
from treeyard_queue import Task

MOST_HINTS = 256


class Suspect(BaseModel):
    """A task that was in a push which the remote refused."""

    candidate: str
    alone: bool = False
    """One such push held no other task."""
    others_landed: bool = False
    """The remote has taken a push without it since."""


class Culprit(BaseModel):
    """A task that was sent back because the remote refuses its commit."""

    change: str | None
    words: str
    """A digest of the refusal."""


class SweepMemory(BaseModel):
    suspects: dict[str, Suspect] = {}
    """By task id, the one that was tried longest ago first."""
    searched: list[str] = []
    """What has not landed of the last refused push of several tasks."""
    culprits: dict[str, Culprit] = {}
    complaint: str = ""
    """What to tell the operator of the last refusal."""
    outrun: int = 0
    """Trains in a row that were lost because somebody else moved the target."""
    looked_to: str | None = None
    """A commit of the target, all of whose landings Redis knows of. A restored Redis has an earlier one."""
    aboard: list[str] = []
    """The tasks of the last train."""
    hints: tuple[Result, ...] = ()
    """What its gate runs said of those that are left."""

    def keep_hints(self, tasks: Sequence[Task], progress: Progress | None) -> None:
        hints = progress.hints_for({place: place for place in progress.waiting}) if progress else ()
        self.aboard, self.hints = [_handed_over(task) for task in tasks if hints], hints[-MOST_HINTS:]

    def hints_for(self, tasks: Sequence[Task]) -> tuple[Result, ...]:
        now = {_handed_over(task): place for place, task in enumerate(tasks, 1)}
        places = {old: now[name] for old, name in enumerate(self.aboard, 1) if name in now}
        return Progress(len(self.aboard), hints=self.hints).hints_for(places)

    @classmethod
    def parse(cls, text: str) -> "SweepMemory":
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            return cls()


def _handed_over(task: Task) -> str:
    """A task that is handed over again is judged afresh."""
    return f"{task.id} {task.updated_at}"
