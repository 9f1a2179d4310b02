"""`report`."""

from typing import Annotated

from typer import Option

from treeyard.cli.options import given
from treeyard.cli.render import output


def report(
    since: Annotated[
        str, Option(metavar="WHEN", help="How far to look back, such as 8h or 2d, or a date and time.")
    ] = "12h",
) -> None:
    """Say what landed, what failed and why, what needs you, and what it cost."""
    from treeyard.cli.invocation import connected
    from treeyard.cli.render.report import report_lines

    with connected() as client:
        found = client.report(since)
    output.report(found, () if given.json else report_lines(found))
