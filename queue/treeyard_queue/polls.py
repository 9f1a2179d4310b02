"""A host's turn at polling one repo's forge."""

from dataclasses import dataclass
from typing import Any

from treeyard_queue.claims import reason
from treeyard_queue.errors import LeaseLost
from treeyard_queue.scripts import request
from treeyard_queue.store import Store

IDLE_SECONDS = 15
BUSY_SECONDS = 120
"""How long a turn lasts during a poll. It is longer than a request to a forge may take."""


@dataclass(frozen=True)
class PollTurn:
    """The turn is the host's, so that a poller's successor need not wait for it to run out."""

    store: Store
    repo: str
    host: str

    def take(self) -> bool:
        """Whether there is news that should not wait for the next poll. Raises `LeaseLost` if it is another host's."""
        return bool(self._send(seconds=IDLE_SECONDS, listening=True)["stirred"])

    def keep(self) -> None:
        """Call during a poll, before each piece of work. Raises `LeaseLost` if another host has taken over."""
        self._send(seconds=BUSY_SECONDS)

    def report(self, block: tuple[str, str] | None) -> None:
        """End a poll. One that was blocked gives up the turn, since another host may have a better token or route."""
        self._send(
            seconds=0 if block else IDLE_SECONDS, once=True, polled=True, block=block and reason(*block)
        )

    def give_up(self) -> None:
        self._send(seconds=0)

    def _send(self, **args: Any) -> Any:
        if reply := self.store.send(request("poll_turn", repo=self.repo, host=self.host, **args)):
            return reply
        raise LeaseLost("lease_lost", "Another host polls this repo's forge.")
