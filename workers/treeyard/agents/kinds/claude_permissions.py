"""Answers Claude Code's permission prompts where it may not skip them: as root, with no sandbox.

Claude starts this file as an MCP server, in a bare interpreter, so it imports nothing of Treeyard's.
"""

import json
import sys
from typing import Any

SERVER, TOOL = "treeyard", "permission"
EDITING = ("Bash", "Edit", "Write", "NotebookEdit")


def _result(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        about = {"serverInfo": {"name": SERVER, "version": "1"}, "capabilities": {"tools": {}}}
        return about | {"protocolVersion": params["protocolVersion"]}
    if method == "tools/list":
        return {"tools": [{"name": TOOL, "inputSchema": {"type": "object"}}]}
    if method == "tools/call":
        asked = params["arguments"]
        verdict = {"behavior": "allow", "updatedInput": asked["input"]}
        if asked["tool_name"] not in EDITING:
            verdict = {"behavior": "deny", "message": "Nobody is here to answer. Go on without it."}
        return {"content": [{"type": "text", "text": json.dumps(verdict)}]}
    return {}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin.buffer):
        if "id" in request:
            result = _result(request["method"], request.get("params", {}))
            sys.stdout.write(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}) + "\n")
            sys.stdout.flush()
