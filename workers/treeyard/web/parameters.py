"""Refusing the parts of a request that its route would not read, so that none is ignored."""

from collections import Counter

from fastapi import Request

from treeyard_queue import InvalidInput
from treeyard_queue.model import nearest

_NO_BODY = (b"", b"{}", b"null")


async def refuse_unread(request: Request) -> None:
    """It goes by the OpenAPI document, so what is taken is exactly what is described."""
    if not request.scope["path"].startswith("/v1/"):
        return
    operation = request.app.state.operations[request.scope["route"].name]
    known = {
        each["name"]: each["schema"] for each in operation.get("parameters", ()) if each["in"] == "query"
    }
    for name, times in Counter(name for name, _ in request.query_params.multi_items()).items():
        if name not in known:
            hint = nearest(name[:80], known) if known else "this route has none"
            raise _refusal(name[:80], f"unknown query parameter; {hint}")
        if times > 1 and known[name].get("type") != "array":
            raise _refusal(name, "given twice")
    if "requestBody" not in operation and (await request.body()).strip() not in _NO_BODY:
        raise _refusal("body", "this route takes none")


def _refusal(field: str, problem: str) -> InvalidInput:
    return InvalidInput("invalid_request", f"{field}: {problem}", field=field)
