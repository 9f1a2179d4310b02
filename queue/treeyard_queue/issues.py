"""The issues of a repo whose comment may still have to change."""

from dataclasses import dataclass

from treeyard_queue.scripts import request
from treeyard_queue.store import Store
from treeyard_queue.task import Record


class FollowedIssue(Record):
    task: str
    said: str = ""
    """A digest of what its comment is known to say."""


@dataclass(frozen=True)
class FollowedIssues:
    store: Store
    repo: str

    def read(self) -> dict[int, FollowedIssue]:
        found = self.store.send(request("issues", repo=self.repo)) or {}
        return {int(number): FollowedIssue.model_validate_json(text) for number, text in found.items()}

    def number_of(self, task: str) -> int | None:
        """The issue that a poller made this task of."""
        return next((number for number, issue in self.read().items() if issue.task == task), None)

    def put(self, number: int, issue: FollowedIssue | None) -> None:
        record = issue.model_dump_json() if issue else None
        self.store.send(request("issues", repo=self.repo, number=str(number), record=record))
