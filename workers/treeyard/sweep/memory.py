"""What one turn of a repo's sweep passes on to the next, which may run on another host. Losing it only costs time."""

from pydantic import BaseModel, ValidationError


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

    @classmethod
    def parse(cls, text: str) -> "SweepMemory":
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            return cls()
