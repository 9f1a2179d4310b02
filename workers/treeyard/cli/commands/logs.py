"""`logs` and `diff`."""

import re
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from treeyard.cli.arguments import TaskId
from treeyard.cli.options import given
from treeyard.cli.render.output import note, report, safe

if TYPE_CHECKING:
    from treeyard_queue.client import Client
    from treeyard_queue.task import LogChunk

_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")
# Characters that print nothing or pass for a space, and carriage returns.
_INVISIBLE = re.compile(
    "[\xa0\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2000-\u200f\u2028-\u202f\u205f-\u206f\u2800"
    "\u3000\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffc\U0001d173-\U0001d17a\U000e0000-\U000e0fff]|\r"
)


def logs(
    task_id: TaskId,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the task ends.")] = False,
    raw: Annotated[bool, Option("--raw", help="The agent's own event stream, where it has one.")] = False,
) -> None:
    """Print a task's log: set-up, agent, gates and sweep.

    Any host can read the last 2 MiB. `show` names the full log on the host that has it.
    """
    from treeyard.cli.invocation import connected

    with connected() as client:
        client.get(task_id)
        raw = raw and _has_raw_log(client, task_id, follow)
        chunks = _chunks(client, task_id, raw, follow)
        if given.json:
            report(list(chunks))
        else:
            _print(chunks, headings=not raw)


def _has_raw_log(client: "Client", task_id: str, follow: bool) -> bool:
    """When following, the answer comes with the agent's first output of either kind."""
    cursor = "0"
    while True:
        settled = not follow or client.get(task_id).ended
        chunks = [] if settled else client.logs(task_id, cursor, block=0.5)
        # The plain log is sent first, so the raw one gets a moment to follow.
        spoke = any(chunk.source == "agent" for chunk in chunks)
        if client.logs(task_id, raw=True, block=1 if spoke else 0):
            return True
        if settled or spoke:
            return False
        cursor = chunks[-1].cursor if chunks else cursor


def _chunks(client: "Client", task_id: str, raw: bool, follow: bool) -> Iterator["LogChunk"]:
    cursor = "0"
    while True:
        # Asked first: all that was logged before the end is then in the read that follows.
        last = not follow or client.get(task_id).ended
        chunks = client.logs(task_id, cursor, raw=raw, block=0 if last else 0.5)
        if last and not chunks:
            return
        yield from chunks
        cursor = chunks[-1].cursor if chunks else cursor


def _print(chunks: Iterable["LogChunk"], *, headings: bool) -> None:
    section, at_line_start = None, True
    for chunk in chunks:
        text = safe(re.sub(r"\r+\n?", "\n", _COLOURS.sub("", chunk.text)))
        if chunk.source == "treeyard" and not headings:
            note(text.strip())  # What reads the raw stream expects only the agent's events.
            continue
        if headings and section != (chunk.round, chunk.source):
            section = (chunk.round, chunk.source)
            heading = "" if chunk.source == "treeyard" else f"--- round {chunk.round}, {safe(chunk.source)}\n"
            text = ("" if at_line_start else "\n") + heading + text
        print(text, end="", flush=True)
        at_line_start = text.endswith("\n") if text else at_line_start
    if not at_line_start:
        print(flush=True)


def diff(
    task_id: TaskId,
    raw: Annotated[bool, Option("--raw", help="Leave control characters as they are.")] = False,
) -> None:
    """Print a task's change, as last collected from its workspace."""
    from treeyard.cli.invocation import connected

    with connected() as client:
        task = client.get(task_id)
        change = client.change(task_id)
    text = change.diff
    if given.json:
        return report({"id": task.id, **change.model_dump(), "change": change.change or task.change})
    # In a pipe, line ends stay as they are, so that the patch still applies.
    shown = text if raw else "\r\n".join(map(safe, text.split("\r\n")))
    if sys.stdout.isatty() and not raw:
        shown = _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], shown)
    print(shown, end="" if shown.endswith("\n") or not shown else "\n", flush=True)
    for notice in change.notices:
        note(notice)
    if not text:
        note(f"{task.id} has no change to show.")
    elif shown != text:
        note(
            "The change holds control or invisible characters, which are spelled out here. --raw leaves them."
        )
    return None
