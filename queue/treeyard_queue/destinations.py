"""A host's turn at sending one destination's notifications."""

from dataclasses import dataclass
from typing import Any, Literal

from treeyard_queue.scripts import request
from treeyard_queue.store import Store


@dataclass(frozen=True)
class Turn:
    now: float
    start: str
    """The cursor of the last event before the destination was added."""
    progress: str | None = None
    """What the last sender saved."""


@dataclass(frozen=True)
class Destination:
    store: Store
    name: str
    host: str

    def take(self, seconds: float) -> Turn | None:
        """None while another host has the turn. With 0 seconds, this gives it up."""
        return self._send(seconds=seconds)

    def save(
        self, progress: str, seconds: float, failure: str | None, result: Literal["sent", "failed"] | None
    ) -> Turn | None:
        """None, with nothing saved, if another host has taken the turn."""
        return self._send(progress=progress, seconds=seconds, failure=failure, result=result)

    def _send(self, **args: Any) -> Turn | None:
        reply = self.store.send(request("notify_turn", name=self.name, host=self.host, **args))
        return Turn(**reply) if reply else None
