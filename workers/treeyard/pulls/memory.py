"""What a poller remembers of each pull request. Losing it costs only requests and time."""

import time
from dataclasses import dataclass, field
from datetime import datetime

from treeyard.forges.protocol import PullRequest

Activity = tuple[datetime, int]


def activity_of(pull: PullRequest) -> Activity:
    """What the list shows of it that changes with a new remark."""
    return pull.updated, pull.comments


@dataclass
class Memory:
    """For one spell of its task in one state, at one head. Times are on the monotonic clock."""

    since: str
    head: str
    listed: Activity
    """As it was when it was first seen so."""
    began: float = field(default_factory=time.monotonic)
    looked_at: float = float("-inf")
    busy: bool = True
    """Its checks are running, so it is worth a look sooner than others."""
    read: Activity | None = None
    """As it was when its remarks were last read."""
    read_again_at: float = 0
    merges_with: str | None = None
    """The commit of the target that it was last seen to have no conflict with."""
    red_since: float | None = None
    refused_as: object = None
    """How it stood when the forge last would not merge it."""
    refusals: int = 0
    ask_again_at: float = 0

    @property
    def age(self) -> float:
        return time.monotonic() - self.began
