"""The live table. Cells are `Text`, so nothing that an agent wrote is read as markup."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from treeyard.cli.render.output import cell, progress_stream
from treeyard.cli.render.tasks import age, remark, tally
from treeyard_queue.task import Event, Task

# In the order that tasks keep their rows when the screen is too short for all.
_STYLES = {
    "running": "cyan",
    "merging": "blue",
    "failed": "red",
    "review": "yellow",
    "proposed": "magenta",
    "queued": "dim",
    "done": "green",
    "cancelled": "dim",
    "published": "green",
    "landed": "green",
}
_RANKS = {state: rank for rank, state in enumerate(_STYLES)}


@contextmanager
def live_table(tasks: Sequence[Task]) -> Iterator[Callable[[Mapping[str, Task], Sequence[Event]], None]]:
    console = Console(file=progress_stream())
    shown = list(tasks)

    def show(latest: Mapping[str, Task], _: Sequence[Event]) -> None:
        nonlocal shown
        shown = list(latest.values())

    with Live(
        console=console,
        get_renderable=lambda: render(shown, console.width, console.height),
        refresh_per_second=4,
        transient=True,
    ):
        yield show


def render(tasks: Sequence[Task], width: int, height: int) -> Group:
    kept = heapq.nsmallest(max(1, height - 4), range(len(tasks)), key=lambda i: _RANKS[tasks[i].state])
    rows = [tasks[index] for index in sorted(kept)]
    table = Table(box=None, pad_edge=False, header_style="bold", expand=True)
    table.add_column("TASK", no_wrap=True, max_width=max(12, width // 3))
    table.add_column("STATE", no_wrap=True, min_width=9)
    table.add_column("ROUND", no_wrap=True, justify="right")
    table.add_column("FOR", no_wrap=True, justify="right", min_width=6)
    table.add_column("", no_wrap=True, ratio=1)
    for task in rows:
        table.add_row(
            Text(task.id),
            Text(task.stage or task.state, style=_STYLES[task.state]),
            Text(str(task.round or "")),
            Text("" if task.ended else age(task.updated_at)),
            Text(cell(task.title if task.reason is None or task.reason.code == "no_slot" else remark(task))),
        )
    more = f" ({len(tasks) - len(rows):,} not shown)" if len(rows) < len(tasks) else ""
    return Group(table, Text(tally(tasks) + more, style="dim"))
