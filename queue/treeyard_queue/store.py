"""The connection through which every request reaches Redis."""

import copy
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import redis

from treeyard_queue import connection, requests
from treeyard_queue.errors import RedisUnreachable
from treeyard_queue.exchanges import Exchange
from treeyard_queue.gate_reports import GateReport
from treeyard_queue.metrics import series_name
from treeyard_queue.scripts import Request, request, source
from treeyard_queue.task import Task

Reply = TypeVar("Reply")


class LogPiece(NamedTuple):
    source: str
    text: str
    run: str = ""
    """The run of the gates that printed it."""


class Store:
    """Safe to share between threads, and to use after a fork."""

    def __init__(
        self, url: str, *, timeout: float = connection.TIMEOUT, retries: int = connection.RETRIES
    ) -> None:
        self.url = url
        self.sentinels = connection.sentinels_of(url)
        self.redis = connection.open_client(url, self.sentinels, timeout, retries)
        self.caller: str | None = None
        self._give_up: threading.Event | None = None

    def patient(self, give_up: threading.Event) -> "Store":
        """This store, but sitting out an outage of any length, until `give_up` is set."""
        patient = copy.copy(self)
        patient._give_up = give_up
        return patient

    def send(self, asked: Request[Reply] | Exchange[Reply]) -> Reply:
        if isinstance(asked, Request):
            return self._run(asked)
        reply = None
        while True:
            try:
                step = asked.send(reply)
            except StopIteration as end:
                return cast(Reply, end.value)
            if isinstance(step, Request):
                reply = self._run(step)
            else:
                time.sleep(step)

    def _run(self, asked: Request[Reply]) -> Reply:
        text, sha = source(asked.script)
        asked = asked.by(self.caller)

        def evaluate() -> Any:
            try:
                return self.redis.execute_command("EVALSHA", sha, 0, *asked.argv)
            except redis.exceptions.NoScriptError:
                return self.redis.execute_command("EVAL", text, 0, *asked.argv)

        return asked.read(self._persist(evaluate))

    def command(self, *words: str | int) -> Any:
        return self._persist(lambda: self.redis.execute_command(*words))

    def _persist(self, call: Callable[[], Any]) -> Any:
        while True:
            try:
                with connection.reaching(self.url):
                    return call()
            except RedisUnreachable:
                if self._give_up is None or self._give_up.wait(0.5):
                    raise

    def close(self) -> None:
        self.redis.close()
        if self.sentinels:
            self.sentinels.close()

    def tasks(self, ids: Sequence[str]) -> dict[str, Task]:
        """The tasks that exist, of those named."""
        return {task.id: task for task in self.send(requests.get(ids, missing_ok=True))}

    def forget_workspace(self, task_id: str, host: str) -> None:
        """Record that this host no longer keeps the task's workspace."""
        self.send(request("forget_workspace", id=task_id, host=host))

    def note_refusal(self, repo: str, host: str, task_id: str | None) -> None:
        """Record that the sandbox kept a command from this host."""
        self.send(request("refused", once=True, repo=repo, host=host, id=task_id))

    def count(self, metric: str, amount: float = 1, **labels: str) -> None:
        """Add to the counter `treeyard_<metric>_total`. Label values come from a small, fixed set."""
        self.send(request("measure", once=True, series=series_name(metric, labels), amount=amount))

    def observe(self, metric: str, value: float, **labels: str) -> None:
        """Put a value in the histogram `treeyard_<metric>`."""
        self.send(
            request("measure", once=True, series=series_name(metric, labels), amount=value, histogram=True)
        )

    def append_log(
        self, task_id: str, chunks: Sequence[LogPiece], *, raw: bool = False, token: str | None = None
    ) -> None:
        """Add to a task's log. With a stale token, nothing is added."""
        pieces = [LogPiece(*chunk)._asdict() for chunk in chunks if chunk[1]]
        self.send(
            request("log", once=True, id=task_id, stream="raw" if raw else "log", chunks=pieces, token=token)
        )

    def report_gates(self, ids: Sequence[str], report: GateReport, token: str | None) -> None:
        """`token` is the lease of the task whose worker runs them. The sweep gives none."""
        given = report.model_dump(exclude_none=True)
        self.send(request("gate_report", ids=list(ids), report=given, token=token))

    def verdict(self, repo: str, commit: str, gate: str) -> tuple[bool, str | None]:
        """Whether a target commit is known to pass a gate, and its failure if it is known to fail."""
        reply = self.send(request("verdict", repo=repo, commit=commit, gate=gate))
        return reply["green"], reply.get("failure")

    def record_green(self, repo: str, commit: str, gates: Sequence[str]) -> None:
        self.send(request("verdict", repo=repo, commit=commit, passed=list(gates)))

    def record_red(self, repo: str, commit: str, gate: str, failure: str, *, of_target: bool = False) -> None:
        red = {"gate": gate, "failure": failure, "of_target": of_target}
        self.send(request("verdict", once=True, repo=repo, commit=commit, **red))
