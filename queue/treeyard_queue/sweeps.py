"""A sweeper's hold on one repo's target, and the moves that it may make with it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from treeyard_queue.claims import reason
from treeyard_queue.limits import MAX_FEEDBACK_CHARS
from treeyard_queue.scripts import request
from treeyard_queue.status import Car, LuaList
from treeyard_queue.store import Store
from treeyard_queue.task import Record, Task


class PushEntry(Record):
    id: str
    candidate: str
    commit: str
    """The task's commit on the first-parent line of the pushed tip."""


class Push(Record):
    """A compare-and-swap of `ref` from `expected` (empty: the ref must not exist) to `tip`."""

    ref: str
    expected: str
    tip: str
    base: str
    """The target commit that `tip` was built on."""
    entries: list[PushEntry]
    publishes: bool = False
    """Its tasks end as `published`, not `landed`."""
    proposes: bool = False
    """Its ref is the branch of a pull request, so its task does not end."""
    way: str = ""
    """The repo's `land` at the time. The first release did not record it."""
    rules: str = ""
    """A digest of the rules that it was gated by."""
    id: str = ""
    open: bool = True
    """Whether it could still succeed. While it could, its tasks cannot be cancelled."""
    age: float = 0
    """Seconds since it was recorded."""


class Resolver(Record):
    id: str
    races: int


class SweepView(Record):
    ready: list[Task]
    """Candidates in contract order; none while the sweep is paused."""
    pushes: LuaList[Push]
    """Recorded pushes not known to have landed."""
    awaited: list[Task]
    """Published tasks that others wait for the target to have."""
    resolving: dict[str, Resolver]
    """Who is resolving a conflict on each path."""
    spent_refs: LuaList[str]
    """Tasks whose candidate ref is due for deletion."""
    risk: float
    """The share of recent tasks that turned the sweep's gates red."""
    memory: str = "{}"
    """What the last sweeper left for the next. Only in a view of no tasks."""


class SweepClaim:
    """Every method raises `LeaseLost`, having recorded nothing, once the token is stale."""

    def __init__(self, store: Store, repo: str, token: str) -> None:
        self.store = store
        self.repo = repo
        self.token = token

    @classmethod
    def take(cls, store: Store, repo: str, *, holder: str, host: str) -> "SweepClaim | None":
        """Become the repo's sweeper, if it has none and has something for one to do."""
        reply = store.send(request("sweep_claim", once=True, repo=repo, holder=holder, host=host))
        return cls(store, repo, reply["token"]) if reply else None

    def _send(self, script: str, *, once: bool = False, **args: Any) -> Any:
        return self.store.send(request(script, once=once, repo=self.repo, token=self.token, **args))

    def renew(self, store: Store) -> None:
        store.send(request("renew", repo=self.repo, token=self.token))

    def view(self, most: int, *, skip: Collection[str] = (), menders_of: str | None = None) -> SweepView:
        """With `menders_of`, a red target commit, `fixes_target` tasks lead, then those made on it."""
        reply = self._send("sweep_view", most=most, skip=list(skip), menders_of=menders_of)
        tasks = {part: [Task.from_record(record) for record in reply[part]] for part in ("ready", "awaited")}
        return SweepView.model_validate(reply | tasks)

    def report(
        self,
        *,
        tip: str | None = None,
        train: Sequence[Car] | None = None,
        reached: Sequence[str] = (),
        deleted_refs: Sequence[str] = (),
        risk: float | None = None,
        memory: str | None = None,
    ) -> None:
        """A new `tip` wakes tasks that wait on a red target. `reached`: published tasks that it now has."""
        cars = None if train is None else [car.model_dump() for car in train]
        self._send(
            "sweep_report",
            tip=tip,
            train=cars,
            reached=list(reached),
            deleted_refs=list(deleted_refs),
            risk=risk,
            memory=memory,
        )

    def show_giving_way(self, rivals: Mapping[str, str]) -> None:
        """Which tasks wait for which other to land first."""
        self._send("sweep_report", giving_way=dict(rivals))

    def lift_block(self, codes: Sequence[str]) -> None:
        """Stop showing the block, if it has one of these codes."""
        self._send("sweep_report", lift=list(codes))

    def show_wait(self, why: tuple[str, str] | None) -> None:
        """Say what blocks this turn of the sweep, as a code and a message, or that nothing does."""
        self._send("show_wait", reason=why and reason(*why))

    def send_back(
        self,
        task: Task,
        code: str,
        message: str,
        feedback: str | None,
        *,
        race: bool = False,
        paths: Sequence[str] = (),
        fatal: bool = False,
    ) -> None:
        """Return a candidate to its agent, unless the task has moved on.

        With no `feedback` it is only rebased and gated again. A `race` spends none of its `max_rounds`.
        Tasks sent back for the same conflicting `paths` take turns. `fatal` fails it instead.
        """
        self._send(
            "send_back",
            once=True,
            id=task.id,
            candidate=task.candidate,
            reason=reason(code, message),
            feedback=feedback and feedback[:MAX_FEEDBACK_CHARS],
            race=race,
            paths=list(paths[:100]) or None,
            fatal=fatal,
        )

    def hold_for_review(self, task: Task, why: str) -> None:
        self._send("hold_for_review", id=task.id, candidate=task.candidate, review=why)

    def found_landed(self, task: Task, commit: str, published_base: str | None = None) -> None:
        """End a task whose change the target has already or, with `published_base`, its own branch has."""
        self._send("found_landed", id=task.id, commit=commit, published_base=published_base)

    def record_push(self, push: Push) -> Push | None:
        """None, and the push must not be made, if the sweep is paused or one of its tasks has moved on."""
        reply = self._send("push_record", once=True, push=push.model_dump(exclude={"id", "open", "age"}))
        return push.model_copy(update={"id": reply["id"]}) if reply else None

    def settle(
        self,
        push: Push,
        outcome: Literal["landed", "refused", "void"],
        *,
        warning: tuple[str, str] | None = None,
    ) -> None:
        """Only the entries that `push` still has are landed. `warning` becomes their reason."""
        self._send(
            "push_settle",
            push=push.id,
            outcome=outcome,
            entries=len(push.entries),
            warning=warning and reason(*warning),
        )

    def release(self, *, rest: float = 0, block: tuple[str, str] | None = None) -> None:
        """No sweep starts for `rest` seconds unless there is news. `block` is a code and a message."""
        self._send("sweep_release", once=True, rest=rest, block=block and reason(*block))
