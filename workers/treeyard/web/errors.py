"""One shape for every refusal, and the HTTP status that each gets."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from treeyard_queue.errors import InvalidInput, RedisUnreachable, TreeyardError
from treeyard_queue.task import Record

_STATUS_OF = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "id_conflict": 409,
    "key_reused": 422,
    "config_mismatch": 409,
    "cursor_expired": 410,
    "too_large": 413,
    "queue_full": 429,
    "redis_full": 429,
    "too_many_streams": 429,
    "newer_format": 503,
}
_LATER = {"Retry-After": "5"}
_HEADERS_OF = {401: {"WWW-Authenticate": "Bearer"}, 429: _LATER, 503: _LATER}


class Problem(Record):
    code: str
    """Stable, for programs."""
    message: str
    """What happened and what to do next, for people."""
    field: str | None = None
    """The field at fault, where there is one."""
    entry: int | None = None
    """The contract at fault, counted from 1."""


class Refusal(Record):
    error: Problem


def refusal(error: TreeyardError) -> JSONResponse:
    usual = 503 if isinstance(error, RedisUnreachable) else 422 if isinstance(error, InvalidInput) else 409
    status = _STATUS_OF.get(error.code, usual)
    # A message may quote a lone surrogate from the request, which has no UTF-8 form.
    message = error.message.encode(errors="replace").decode()
    body = {name: value for name, value in error.as_json()["error"].items() if value != ""}
    return JSONResponse({"error": body | {"message": message}}, status, _HEADERS_OF.get(status))


def _advice(request: Request) -> str:
    if request.method == "GET" or "idempotency-key" in request.headers:
        return "It is safe to send again as it is."
    return (
        "Sent again, it could act twice, unless it enqueues contracts that all have an id. "
        "Look first. With an Idempotency-Key header, any request can be repeated."
    )


def answer_errors(app: FastAPI) -> None:
    @app.exception_handler(TreeyardError)
    async def refused(request: Request, error: TreeyardError) -> JSONResponse:
        if error.code == "redis_unreachable":
            error = RedisUnreachable(error.code, f"{error.message} {_advice(request)}")
        return refusal(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        field = ".".join(part for part in first["loc"][1:] if isinstance(part, str))
        problem = first["msg"]
        if first["type"] == "bad_key":
            field = first["ctx"]["key"]
        elif isinstance(error.body, bytes):
            problem = "must be JSON, sent with `Content-Type: application/json`"
        return refusal(InvalidInput("invalid_request", f"{field or 'body'}: {problem}", field=field))

    @app.exception_handler(HTTPException)
    async def unrouted(_: Request, error: HTTPException) -> JSONResponse:
        if error.status_code == 413:
            return refusal(TreeyardError("too_large", error.detail))
        code = {404: "not_found", 405: "method_not_allowed"}.get(error.status_code, "invalid_request")
        problem = TreeyardError(code, f"{error.detail}. /openapi.json lists what can be asked.")
        return JSONResponse(problem.as_json(), error.status_code, error.headers)

    @app.exception_handler(Exception)
    async def broken(_: Request, error: Exception) -> JSONResponse:
        problem = TreeyardError("internal_error", "The server failed. Its log has the cause.")
        return JSONResponse(problem.as_json(), 500)
