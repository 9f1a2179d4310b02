"""The account of one run of the gates: its output, its verdict, and whose changes it held."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

from treeyard.base.faults import WorkFailed
from treeyard.base.tasklog import TaskLog
from treeyard.disk.meter import DiskLimit
from treeyard.sandbox import Output
from treeyard_queue.errors import RedisUnreachable
from treeyard_queue.gate_reports import GateReport, Place

_SOURCES: dict[Place, str] = {"workspace": "gate", "sweep": "sweep", "target": "target"}
_MOST_NAMED = 50


class GateLog:
    """It is a `run.Logs`. A run that is left before `conclude` is recorded as interrupted."""

    def __init__(self, log: TaskLog, place: Place, commit: str, target: str, held: Sequence[str]) -> None:
        self._log = log
        self._concerned = list(dict.fromkeys([log.task_id, *held]))
        self._report = GateReport(
            id=f"{time.time_ns():x}",
            place=place,
            commit=commit,
            target=target,
            held=list(held[-_MOST_NAMED:]),
            held_count=len(held),
            logged_in=log.task_id,
        )

    def __enter__(self) -> Self:
        self._send()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, WorkFailed | DiskLimit):
            self.conclude(error.message, error.gate if isinstance(error, DiskLimit) else None)
        elif self._report.verdict == "running":
            self._send(verdict="interrupted")

    def __call__(self, name: str) -> Output:
        report = self._report
        if name != "setup":
            self._report = report.model_copy(update={"gates": [*report.gates, name]})
        own_setup = name == "setup" and report.place == "workspace"
        return self._log.writer("setup" if own_setup else f"{_SOURCES[report.place]}:{name}", run=report.id)

    def conclude(self, failure: str | None, gate: str | None) -> None:
        """With no `failure`, it passed. Only the first line of one is kept, which holds no output."""
        if failure is None:
            self._send(verdict="passed")
        else:
            self._send(verdict="failed", failed_gate=gate, summary=failure.partition("\n")[0][:500])

    def _send(self, **news: Any) -> None:
        self._report = self._report.model_copy(update=news)
        with suppress(RedisUnreachable):
            self._log.store.report_gates(self._concerned, self._report, self._log.token)
