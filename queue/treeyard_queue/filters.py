"""Choosing tasks, or their events, by id and by label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from treeyard_queue.errors import InvalidInput
from treeyard_queue.exchanges import Exchange, settled
from treeyard_queue.task import Event

Names = str | Sequence[str]
MOST_IDS, MOST_LABELS = 1000, 20


@dataclass(frozen=True)
class Filter:
    ids: tuple[str, ...]
    """Any of these, or any task if there are none."""
    labels: tuple[str, ...]
    """All of these. Each is `KEY=VALUE`, or `KEY` for any value."""

    @classmethod
    def of(cls, task: Names, label: Names) -> Self:
        ids, labels = (
            tuple(dict.fromkeys([each] if isinstance(each, str) else each)) for each in (task, label)
        )
        for field, given, most in (("task", ids, MOST_IDS), ("label", labels, MOST_LABELS)):
            if len(given) > most or not all(each.partition("=")[0].strip() for each in given):
                problem = f"give at most {most:,}, and no empty one"
                raise InvalidInput("invalid_request", f"{field}: {problem}", field=field)
        return cls(ids, labels)

    @property
    def arguments(self) -> dict[str, Any]:
        """For the script that lists tasks."""
        pairs = [label.split("=", 1) for label in self.labels]
        return {"ids": self.ids or None, "labels": [[key.strip(), *value] for key, *value in pairs] or None}

    def among(self, events: list[Event]) -> Exchange[list[Event]]:
        wanted = {event.task for event in events}.intersection(self.ids or (event.task for event in events))
        if self.labels and wanted:
            asked = Filter(tuple(wanted), self.labels).arguments | {"limit": MOST_IDS}
            wanted = set()
            page: dict[str, Any] = {}
            while not page or page.get("next"):
                page = yield from settled("list", dict, **asked, cursor=page.get("next"))
                wanted.update(task["id"] for task in page["tasks"])
        return [event for event in events if event.task in wanted]
