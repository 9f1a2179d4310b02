"""The routes under /v1/tasks."""

import asyncio
import codecs
import io
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic_core import from_json

from treeyard.submit import admit
from treeyard.web.service import Served, promptly
from treeyard_queue import Contract, InvalidInput, LogChunk, Page, Step, Task
from treeyard_queue.formats import load_contracts
from treeyard_queue.model import AnyCase, Written
from treeyard_queue.requests import MAX_PAGE
from treeyard_queue.streams import BLOCK
from treeyard_queue.task import Record, State

router = APIRouter(prefix="/v1/tasks", tags=["tasks"])

_CONTRACT = {"$ref": "#/components/schemas/Contract"}
_ONE_OR_MANY = {"anyOf": [_CONTRACT, {"type": "array", "items": _CONTRACT}]}
_CONTRACTS_BODY = {"required": True, "content": {"application/json": {"schema": _ONE_OR_MANY}}}
_SECONDS_PER_CONTRACT = 0.002
_SMALL_BODY = 64 * 1024


class ListQuery(Written):
    state: Annotated[State, AnyCase] | None = None
    repo: str | None = None
    search: str | None = None
    """Text to find in the id, title, prompt or labels."""
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100
    cursor: str | None = None
    """The `next` of the page before."""
    newest_first: bool = False


class Approval(Written):
    change: str | None = None
    """The `change` that was looked at. If the task has another by now, nothing is decided."""


class Rejection(Approval):
    feedback: str | None = None
    """With it the agent gets another round; without, the task fails."""


class Log(Record):
    chunks: list[LogChunk]
    next: str
    """The cursor to go on from."""
    ended: bool
    """The task has ended and no chunk is left."""


class Diff(Record):
    diff: str
    change: str | None
    """What to approve, while the task is in review."""


@router.post("", status_code=201, openapi_extra={"requestBody": _CONTRACTS_BODY})
async def enqueue(request: Request, service: Served) -> Task | list[Task]:
    """Take one contract or an array, all or none, and answer in the same shape."""
    body = await request.body()
    contracts, bare = _read(body) if len(body) < _SMALL_BODY else await asyncio.to_thread(_read, body)
    admitted = admit(contracts, service.settings)
    await service.confirm(admitted["contracts"])
    asked = service.client.enqueue_many(**admitted)
    tasks = await promptly(asked, longer=len(contracts) * _SECONDS_PER_CONTRACT)
    return tasks[0] if bare and len(tasks) == 1 else tasks


def _read(body: bytes) -> tuple[list[Contract], bool]:
    """The contracts, and whether one came by itself."""
    try:
        # Stricter than a file's reader: an escape that is half of a character could not be sent back.
        document = from_json(body.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        raise InvalidInput("invalid_contract", f"The body is not valid JSON: {error}.") from error
    bare = isinstance(document, dict) and "contracts" not in document
    return load_contracts(io.BytesIO(body), "request.json"), bare


@router.get("")
async def list_tasks(listing: Annotated[ListQuery, Query()], service: Served) -> Page:
    """A page of tasks, in enqueue order."""
    return await promptly(service.client.page(**listing.model_dump()))


@router.get("/{id}")
async def get_task(id: str, service: Served) -> Task:
    return await promptly(service.client.get(id))


@router.get("/{id}/logs")
async def get_logs(
    id: str,
    service: Served,
    cursor: str = "0",
    raw: Annotated[bool, Query(description="Read the agent's own event stream.")] = False,
    wait: Annotated[float, Query(ge=0, le=BLOCK, description="Seconds to wait for a chunk.")] = 0,
) -> Log:
    """The next chunks of the task's log. Their text is untrusted."""
    # The task comes first: all that led to its end was logged before it ended.
    ended = (await promptly(service.client.get(id))).ended
    asked = service.client.logs(id, cursor, raw=raw, block=0 if ended else wait)
    chunks = await promptly(asked, longer=wait)
    return Log(chunks=chunks, next=chunks[-1].cursor if chunks else cursor, ended=ended and not chunks)


@router.get("/{id}/diff")
async def get_diff(id: str, service: Served) -> Diff:
    """The change as last collected from the task's workspace."""
    before = await promptly(service.client.get(id))
    diff = await promptly(service.client.diff(id))
    after = await promptly(service.client.get(id))
    steady = before.state == after.state == "review" and before.candidate == after.candidate
    return Diff(diff=diff, change=after.change if steady else None)


@router.get("/{id}/history")
async def get_history(id: str, service: Served) -> list[Step]:
    """The task's timeline."""
    return await promptly(service.client.history(id))


@router.post("/{id}/approve")
async def approve(id: str, service: Served, approval: Approval | None = None) -> Task:
    return await promptly(service.client.approve(id, change=(approval or Approval()).change))


@router.post("/{id}/reject")
async def reject(id: str, service: Served, rejection: Rejection | None = None) -> Task:
    given = rejection or Rejection()
    return await promptly(service.client.reject(id, given.feedback, change=given.change))


@router.post("/{id}/retry")
async def retry(id: str, service: Served) -> Task:
    return await promptly(service.client.retry(id))


@router.post("/{id}/cancel")
async def cancel(id: str, service: Served) -> Task:
    return await promptly(service.client.cancel(id))
