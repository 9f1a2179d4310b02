"""Arguments that several commands take."""

from contextlib import suppress
from typing import Annotated

import typer

from treeyard.cli import invocation
from treeyard_queue.errors import TreeyardError


def _complete_id(context: typer.Context, incomplete: str) -> list[str]:
    from treeyard.cli.invocation import connected

    with suppress(TreeyardError, OSError), connected(invocation.settings()) as client:
        page = client.page(search=incomplete, limit=200, newest_first=True)
        return [task.id for task in page.tasks if task.id.startswith(incomplete)]
    return []


TaskId = Annotated[str, typer.Argument(metavar="ID", help="The task.", autocompletion=_complete_id)]
TaskIds = Annotated[
    list[str] | None, typer.Argument(metavar="[ID]...", help="The tasks.", autocompletion=_complete_id)
]
