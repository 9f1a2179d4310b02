"""`mcp`."""

from collections.abc import Iterator
from contextlib import contextmanager

from treeyard.cli import invocation


def mcp() -> None:
    """Serve tools for an agent that you drive, over MCP on standard input and output.

    With them it can enqueue work and follow it. It cannot approve, widen a scope or control the fleet.
    """
    from treeyard.mcp.server import serve
    from treeyard.mcp.tools import Fleet

    @contextmanager
    def connect() -> Iterator[Fleet]:
        settings = invocation.last_good_settings()
        with invocation.connected(settings, through="mcp") as client:
            yield Fleet(settings, client)

    serve(connect)
