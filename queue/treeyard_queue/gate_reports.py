"""What is recorded of each run of a repo's gates, for people to read. Nothing is decided by it."""

from datetime import datetime
from typing import Literal

from treeyard_queue.status import LuaList
from treeyard_queue.task import Record

Place = Literal["workspace", "sweep", "target"]
Outcome = Literal["running", "passed", "failed", "interrupted"]


class GateReport(Record):
    id: str
    """The `run` of the log chunks that have its output."""
    place: Place
    """The task's own workspace, the sweep, or a look at whether the target fails as the task did."""
    commit: str
    target: str
    """The commit of the target that `commit` was built on."""
    held: LuaList[str]
    """The tasks whose changes `commit` had. Of a long train, only the last 50."""
    held_count: int
    logged_in: str
    """The task whose log has the output."""
    gates: LuaList[str] = []
    """Those that have started, in order. One that was tried again is there again."""
    verdict: Outcome = "running"
    failed_gate: str | None = None
    """None where `setup` failed."""
    summary: str | None = None
    round: int = 0
    started_at: datetime | None = None
    ended_at: datetime | None = None
