"""The tasks whose pull requests a poller follows, and the moves that it may make with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from treeyard_queue.claims import reason
from treeyard_queue.limits import MAX_FEEDBACK_CHARS
from treeyard_queue.polls import BUSY_SECONDS, PollTurn
from treeyard_queue.scripts import request
from treeyard_queue.task import Reason, Record, State

Ids = Annotated[frozenset[str], BeforeValidator(str.split)]


class Followed(Record):
    """A task from its first push to its branch, until its pull request has ended."""

    id: str
    state: State
    since: str
    code: str | None = None
    message: str = ""
    agent: str | None = None
    round: int = 0
    rank: int
    head: str
    """The commit that the sweep last gated and left the branch at."""
    pushed_rules: str = ""
    """A digest of the rules that `head` was gated by."""
    presenting: bool = False
    """It is `merging`, and its push is made. Its pull request is still to be opened, or a review answered."""
    pull_number: int | None = None
    pull_ending: Literal["closing", "closed"] | None = None
    remarks: Ids = frozenset()
    """Those that have been made into a round."""
    answering: Ids = frozenset()
    """Those of them that have no reply yet."""
    reply: str = ""
    """What the agent said at the end of their round."""
    reviewed_head: str | None = None
    """Its `head` before that round."""
    review_rounds: int = 0
    failed_checks: Ids = frozenset()
    """The runs of checks that it was last sent back for."""
    failure_told: str | None = None
    """The `since` of the last failure that its pull request was told of."""

    @property
    def branch(self) -> str:
        return f"treeyard/{self.id}"


@dataclass(frozen=True)
class Pulls:
    """Each move returns whether it was made: it is dropped if the task has changed state since it was read."""

    turn: PollTurn

    def view(self) -> tuple[list[Followed], Reason | None]:
        """The tasks in contract order, and why this host may merge nothing, if it may not."""
        found: dict[str, Followed] = {}
        cursor = "0"
        while True:
            page = self._send("pull_view", cursor=cursor)
            found |= {record["id"]: Followed.model_validate(record) for record in page["tasks"]}
            if (cursor := page["cursor"]) == "0":
                barred = Reason.model_validate(page["barred"]) if page.get("barred") else None
                return sorted(found.values(), key=lambda task: task.rank), barred

    def opened(self, task: Followed, number: int, url: str) -> bool:
        return self._move(task, "opened", number=number, url=url)

    def propose(self, task: Followed) -> bool:
        return self._move(task, "propose")

    def note(self, task: Followed, code: str, message: str) -> bool:
        """Say what it waits for."""
        same = (task.code, task.message) == (code, message)
        return same or self._move(task, "note", reason=reason(code, message))

    def checks_failed(
        self, task: Followed, checks: Sequence[str], message: str, feedback: str, *, fatal: bool = False
    ) -> bool:
        """Another round, which counts toward `max_rounds`. With none left, or if `fatal`, the task fails."""
        told = {"reason": reason("checks_failed", message), "feedback": feedback[:MAX_FEEDBACK_CHARS]}
        return self._move(task, "checks_failed", checks=list(checks), fatal=fatal, **told)

    def reviewed(self, task: Followed, remarks: Sequence[str], message: str, feedback: str) -> bool:
        told = {"reason": reason("reviewed", message), "feedback": feedback[:MAX_FEEDBACK_CHARS]}
        return self._move(task, "reviewed", remarks=list(remarks), **told)

    def to_sweep(self, task: Followed, *, catch_up: bool) -> bool:
        """To be gated again. With `catch_up`, the target is merged into its branch."""
        return self._move(task, "sweep", catch_up=catch_up)

    def asking_to_merge(self, task: Followed) -> bool:
        """From now until `merged` or `not_merged`, it is too late to cancel or tell the task."""
        return self._move(task, "asking_to_merge", seconds=BUSY_SECONDS)

    def not_merged(self, task: Followed) -> bool:
        return self._move(task, "not_merged")

    def merged(self, task: Followed, commit: str, warning: tuple[str, str] | None = None) -> bool:
        return self._move(task, "merged", commit=commit, warning=warning and reason(*warning))

    def closed(self, task: Followed, message: str) -> bool:
        """By somebody else."""
        return self._move(task, "closed", reason=reason("cancelled", message))

    def ending(self, task: Followed, how: Literal["closing", "closed"] | None) -> bool:
        """How far Treeyard has got in closing it. An ended task whose pull request is `closed` is followed no more."""
        return self._move(task, "ending", how=how)

    def failure_told(self, task: Followed) -> bool:
        return self._move(task, "failure_told")

    def _move(self, task: Followed, move: str, **args: Any) -> bool:
        seen = {"id": task.id, "state": task.state, "since": task.since, "head": task.head}
        return bool(self._send("pull_move", once=True, move=move, **seen, **args))

    def _send(self, script: str, **args: Any) -> Any:
        return self.turn.store.send(request(script, repo=self.turn.repo, host=self.turn.host, **args))
