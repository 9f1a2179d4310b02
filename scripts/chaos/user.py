"""The fleet's user: enqueues, decides about tasks, and keeps a note of every answer."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from scripts.chaos.plan import Order
from treeyard_queue import Client, Task
from treeyard_queue.errors import RedisUnreachable, TreeyardError

Answer = TypeVar("Answer")


def insist(ask: Callable[[], Answer]) -> Answer:
    """Send a request again until it is answered, which the client's error says is safe."""
    while True:
        try:
            return ask()
        except RedisUnreachable:
            time.sleep(0.2)


class User:
    def __init__(self, client: Client, orders: Sequence[Order]) -> None:
        self._client, self._waiting = client, list(orders)
        self._decide_at: dict[str, float] = {}
        self._undecided = {order.contract.id: order.decision for order in orders if order.decision}
        self.accepted: dict[str, Order] = {}
        self.decided: dict[str, str] = {}
        """The verb that the queue accepted for each task."""
        self.retried: list[str] = []
        self._acting = threading.Lock()

    @property
    def has_more(self) -> bool:
        return bool(self._waiting)

    def tasks(self) -> list[Task]:
        return list(insist(lambda: self._client.store.tasks(list(self.accepted))).values())

    @contextmanager
    def starting_over(self) -> Iterator[None]:
        """Around a restore of Redis, which forgets the latest contracts and decisions."""
        with self._acting:
            started = insist(lambda: self._client.store.tasks(list(self._undecided)))
            self._undecided = {
                name: decision
                for name, decision in self._undecided.items()
                if not (name in started and started[name].attempt)
            }
            yield
            insist(lambda: self._client.enqueue_many(order.contract for order in self.accepted.values()))
            decided, self.decided = self.decided, {}
            for task_id, verb in decided.items():
                self._decide(task_id, verb)
                if verb != "tell":
                    self.decided[task_id] = verb

    def act(self, planned: float) -> None:
        with self._acting:
            self._act(planned)

    def _act(self, planned: float) -> None:
        now = time.monotonic()
        if due := [order for order in self._waiting if order.at <= planned]:
            # With the last wave again: that must change nothing.
            again = list(self.accepted.values())[-len(due) :]
            insist(lambda: self._client.enqueue_many(order.contract for order in [*again, *due]))
            self.accepted |= {order.contract.id: order for order in due}
            del self._waiting[: len(due)]
        for task in insist(lambda: self._client.store.tasks(list(self._undecided))).values():
            due_at = now + self._undecided[task.id].after
            if task.attempt and self._decide_at.setdefault(task.id, due_at) <= now:
                self._decide(task.id, self._undecided.pop(task.id).verb)

    def retry_the_unlucky(self) -> None:
        """A task whose workers are killed often enough is meant to fail. No other failure is excused."""
        with self._acting:
            for task in insist(partial(self._client.list, "failed")):
                if task.reason and task.reason.code == "worker_lost":
                    self.retried.append(task.id)
                    self._unless("wrong_state", partial(self._client.retry, task.id))

    def _decide(self, task_id: str, verb: str) -> None:
        words = ["More words."] if verb == "tell" else []
        if self._unless("too_late", partial(getattr(self._client, verb), task_id, *words)):
            self.decided[task_id] = verb

    def _unless(self, refusal: str, ask: Callable[[], Task]) -> Task | None:
        try:
            return insist(ask)
        except TreeyardError as error:
            if error.code != refusal:
                raise
            return None
