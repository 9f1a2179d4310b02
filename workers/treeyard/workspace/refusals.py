"""Telling the operator of the hosts that a repo's commands were refused."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from treeyard.sandbox import Exit, Refusal
from treeyard.sandbox.refusals import explain
from treeyard.workspace.context import RepoContext
from treeyard_queue.errors import RedisUnreachable
from treeyard_queue.store import Store


def reporting_refusals(
    context: RepoContext, store: Store, task_id: str | None, note: Callable[[str], None]
) -> RepoContext:
    """The same context, whose refusals are counted and shown on the task. `note` writes to the task's log."""

    def report(role: str, refusal: Refusal) -> None:
        # Other commands have it at the end of their output. An agent's output is its report, or its answer.
        if role == "agent":
            note(" ".join(explain([refusal], context.settings.sandbox.allow_hosts)))
        with suppress(RedisUnreachable):
            store.note_refusal(context.name, refusal.entry, task_id if refusal.can_be_allowed else None)

    return replace(context, on_refusal=report)


def closing_notes(context: RepoContext, ended: Exit) -> bytes:
    """For the end of a command's output, which is the part that an agent and a task's reason get."""
    lines = [
        *(() if ended.ok else ended.unreachable),
        *explain(ended.refused, context.settings.sandbox.allow_hosts),
    ]
    return b"\n" + "".join(f"treeyard: {line}\n" for line in lines).encode() if lines else b""
