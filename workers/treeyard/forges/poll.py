"""One look at a repo's forge, as those who watch something there are given it."""

from dataclasses import dataclass
from typing import Protocol

from treeyard.forges.protocol import Forge
from treeyard.settings import RepoSettings, Settings
from treeyard_queue import Client
from treeyard_queue.polls import PollTurn


@dataclass(frozen=True)
class Poll:
    settings: Settings
    name: str
    """The repo's name in the queue. It may be a former one."""
    forge: Forge
    client: Client
    turn: PollTurn
    """Call its `keep` before each piece of work."""

    @property
    def repo(self) -> RepoSettings:
        return self.settings.repo_named(self.name)


class Watcher(Protocol):
    """Lives as long as its poller, so it may remember what it has seen. It may be killed at any point."""

    def look(self, poll: Poll) -> None:
        """A `ForgeFault` that it raises becomes the repo's block, until a poll meets none."""
