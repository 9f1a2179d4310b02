"""Serves the tools on standard input and output.

It uses the SDK's low-level server, because the high-level one ignores an argument that it does not know. A mistyped
`allow` would then give a task the whole repo.
"""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import ValidationError

from treeyard.mcp.replies import rendered
from treeyard.mcp.tools import TOOLS, Fleet
from treeyard_queue import InvalidInput, TreeyardError
from treeyard_queue.model import first_problem, nearest

Connect = Callable[[], AbstractContextManager[Fleet]]
_INSTRUCTIONS = (
    "Treeyard runs coding agents on this repo, each in a sandbox, and lands the changes that pass its checks. "
    "Enqueue work that stands on its own, then wait for it. Only a person can approve a change or widen its scope."
)


def serve(connect: Connect) -> None:
    async def run() -> None:
        server = server_for(connect)
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(run)


def server_for(connect: Connect) -> Server[Any]:
    """Each call connects anew, so that a mended config or a restarted Redis needs no restart of the agent."""

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(name) for name in TOOLS])

    async def call_tool(_: object, asked: types.CallToolRequestParams) -> types.CallToolResult:
        call = (connect, asked.name, asked.arguments or {})
        text, failed = await anyio.to_thread.run_sync(_answer, *call, abandon_on_cancel=True)
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)

    return Server(
        "treeyard",
        version=version("treeyard"),
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _described(name: str) -> types.Tool:
    tool = TOOLS[name]
    return types.Tool(
        name=name,
        description=" ".join((inspect.getdoc(tool.run) or "").split()),
        input_schema=tool.arguments.model_json_schema(),
        annotations=types.ToolAnnotations(read_only_hint=tool.read_only),
    )


def _answer(connect: Connect, name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
    try:
        if name not in TOOLS:
            raise InvalidInput("invalid_request", f"There is no such tool; {nearest(name[:80], TOOLS)}")
        try:
            asked = TOOLS[name].arguments.model_validate(arguments)
        except ValidationError as error:
            raise InvalidInput("invalid_request", ": ".join(first_problem(error))) from error
        with connect() as fleet:
            return rendered(TOOLS[name].run(asked, fleet)), False
    except TreeyardError as error:
        return rendered(error.as_json()), True
