"""Decides whether a task will move by itself, which is what `run` stays for."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from treeyard_queue.reasons import Trait, codes_with
from treeyard_queue.status import Status
from treeyard_queue.task import Task


class WaitState(IntEnum):
    """A task that is after several others takes the highest of theirs."""

    ENDED = 0
    REVIEW = 1
    """It waits for a person's verdict, on itself or on a task that it is after."""
    BLOCKED = 2
    """It waits for a person to mend or resume something."""
    TROUBLED = 3
    """A fault holds it up that may pass. If it lasts, it needs a person too."""
    MOVING = 4


_NEEDS_A_PERSON = codes_with(Trait.NEEDS_PERSON)
_ENDS_BY_ITSELF = codes_with(Trait.CLEARS)
_ENOUGH_ATTEMPTS = 4
CONFIRM_SECONDS = 1.0
"""Tasks and status are read one after the other, so a block must be seen for a while."""
TROUBLE_SECONDS = 60.0


def wait_states(tasks: Mapping[str, Task], status: Status) -> dict[str, WaitState]:
    """`tasks` holds every task that one of them is still after."""
    found: dict[str, WaitState] = {}
    # Not by recursion: a chain can be as long as a batch.
    stack = list(tasks.values())
    while stack:
        task = stack[-1]
        before = [tasks[name] for name in awaited_by(task)]
        if undecided := [other for other in before if other.id not in found]:
            stack += undecided
            continue
        passed_on = (WaitState.REVIEW if t.state == "published" else found[t.id] for t in before)
        found[task.id] = (max(passed_on) or WaitState.MOVING) if before else _own(task, status)
        stack.pop()
    return found


def awaited_by(task: Task) -> list[str]:
    waits = task.reason is not None and task.reason.code == "waiting_for"
    return task.contract.after if waits and task.contract else []


def waits_on_a_fault(task: Task) -> bool:
    """It is queued until a time, or until someone says that the cause is mended."""
    reason = task.reason
    return bool(
        task.state == "queued" and reason and reason.resumes_at and reason.code not in _ENDS_BY_ITSELF
    )


def _own(task: Task, status: Status) -> WaitState:
    if task.ended:
        return WaitState.ENDED
    if task.state == "review" or (task.reason and task.reason.code == "awaiting_merge"):
        return WaitState.REVIEW
    if task.reason and task.reason.code == "forge_unreachable":
        return WaitState.TROUBLED
    if task.state == "running" or task.reason is None or task.reason.code in _ENDS_BY_ITSELF:
        return WaitState.MOVING
    code = task.reason.code
    if code in _NEEDS_A_PERSON or (code == "no_slot" and status.slots.limit == 0):
        return WaitState.BLOCKED
    if code == "no_workers" or task.state == "proposed":
        return WaitState.TROUBLED
    if (task.state == "merging" and code not in ("conflict", "no_slot")) or code == "target_red":
        return _behind_sweep(task, status)
    if code == "conflict" and not (status.ready or status.count("running", "merging")):
        # The task whose turn it is on that path is itself held up.
        return WaitState.BLOCKED
    if waits_on_a_fault(task):
        return WaitState.BLOCKED if task.attempt >= _ENOUGH_ATTEMPTS else WaitState.MOVING
    held_by_host = any(host.blocked and host.blocked.code == code for host in status.hosts.values())
    return WaitState.TROUBLED if held_by_host else WaitState.MOVING


def _behind_sweep(task: Task, status: Status) -> WaitState:
    """A sweep's block is what its last turn found, so it says nothing of a turn that is under way or due."""
    sweep = status.sweeps.get(task.repo or "")
    if sweep and sweep.train:
        return WaitState.MOVING
    starting = status.tickets["sweep"] or any(w.busy and "sweep" in w.queues for w in status.workers)
    return WaitState.TROUBLED if starting or (sweep and sweep.host) else WaitState.BLOCKED


@dataclass(frozen=True)
class ExitTimer:
    """When a task was last moving, and when one was last moving or troubled."""

    moving_at: float
    troubled_at: float

    def after(self, best: WaitState, now: float) -> "ExitTimer":
        return ExitTimer(
            now if best == WaitState.MOVING else self.moving_at,
            now if best >= WaitState.TROUBLED else self.troubled_at,
        )

    def is_spent(self, best: WaitState, now: float) -> bool:
        if best <= WaitState.REVIEW or now - self.moving_at >= TROUBLE_SECONDS:
            return True
        return now - self.troubled_at >= CONFIRM_SECONDS
