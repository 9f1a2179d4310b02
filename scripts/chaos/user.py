"""The fleet's user: enqueues, cancels, and keeps a note of every answer."""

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
        self._cancel_at: dict[str, float] = {}
        self._to_cancel = {order.contract.id: order.cancel_after for order in orders if order.cancel_after}
        self.accepted: dict[str, Order] = {}
        self.cancelled: list[str] = []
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
            started = insist(lambda: self._client.store.tasks(list(self._to_cancel)))
            self._to_cancel = {
                name: at
                for name, at in self._to_cancel.items()
                if not (name in started and started[name].attempt)
            }
            yield
            insist(lambda: self._client.enqueue_many(order.contract for order in self.accepted.values()))
            for task_id in self.cancelled:
                insist(partial(self._client.cancel, task_id))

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
        for task in insist(lambda: self._client.store.tasks(list(self._to_cancel))).values():
            if task.attempt and self._cancel_at.setdefault(task.id, now + self._to_cancel[task.id]) <= now:
                del self._to_cancel[task.id]
                self._cancel(task.id)

    def retry_the_unlucky(self) -> None:
        """A task whose workers are killed often enough is meant to fail. No other failure is excused."""
        with self._acting:
            for task in insist(partial(self._client.list, "failed")):
                if task.reason and task.reason.code == "worker_lost":
                    self.retried.append(task.id)
                    self._unless("wrong_state", partial(self._client.retry, task.id))

    def _cancel(self, task_id: str) -> None:
        if self._unless("too_late", partial(self._client.cancel, task_id)):
            self.cancelled.append(task_id)

    def _unless(self, refusal: str, ask: Callable[[], Task]) -> Task | None:
        try:
            return insist(ask)
        except TreeyardError as error:
            if error.code != refusal:
                raise
            return None
