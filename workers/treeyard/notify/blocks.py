"""When a block counts as having started or ended. One that comes and goes is not told of each time."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel

from treeyard_queue.status import Blocker

_SETTLES = 5
"""Seconds that a block must last, or stay away, before that is told."""
_REMEMBERED = 900
"""A block that is back within this many seconds of its end must then stay away for as long."""
_MOST_UNSENT = 200


class BlockNews(BaseModel):
    subject: str
    code: str
    message: str
    ended: bool
    at: datetime


class _Block(BaseModel):
    blocker: Blocker
    present: bool = True
    changed_at: float
    told: bool = False
    starts: int = 0


class Blocks(BaseModel):
    known: dict[str, _Block] = {}
    unsent: list[BlockNews] = []

    def see(self, blockers: Sequence[Blocker], now: float, wall: datetime) -> None:
        present = {f"{each.subject} {each.code}": each for each in blockers}
        for name, blocker in present.items():
            block = self.known.setdefault(name, _Block(blocker=blocker, changed_at=now))
            if not block.told:
                block.blocker = blocker
        for name, block in list(self.known.items()):
            if block.present != (name in present):
                block.present, block.changed_at = name in present, now
            steady = now - block.changed_at
            settled = steady >= (_REMEMBERED if block.told and block.starts > 1 else _SETTLES)
            if block.told != block.present and settled:
                block.told, block.starts = block.present, block.starts + block.present
                facts = block.blocker.model_dump(include={"subject", "code", "message"})
                self.unsent.append(BlockNews(**facts, ended=not block.present, at=wall))
            elif not (block.told or block.present) and (steady >= _REMEMBERED or not block.starts):
                del self.known[name]
        # The first may be under way, and the latest say what is true now.
        del self.unsent[1:-_MOST_UNSENT]
