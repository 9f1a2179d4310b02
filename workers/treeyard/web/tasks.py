"""The routes that enqueue tasks and read them."""

import asyncio
import codecs
import io
import time
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic_core import from_json

from treeyard.submit import admit
from treeyard.web.idempotency import GivenKey
from treeyard.web.service import Chosen, Served, promptly
from treeyard_queue import AsyncClient, Contract, InvalidInput, LogChunk, Page, Step, Task, WaitTimeout
from treeyard_queue.diffs import Diff
from treeyard_queue.formats import load_contracts
from treeyard_queue.gate_reports import GateReport
from treeyard_queue.model import AnyCase
from treeyard_queue.next_steps import NextStep, next_steps
from treeyard_queue.reasons import Trait, codes_with
from treeyard_queue.requests import MAX_PAGE
from treeyard_queue.streams import BLOCK
from treeyard_queue.task import Record, State
from treeyard_queue.units import Duration

router = APIRouter(prefix="/v1/tasks", tags=["tasks"])

_CONTRACT = {"$ref": "#/components/schemas/Contract"}
_ONE_OR_MANY = {"anyOf": [_CONTRACT, {"type": "array", "items": _CONTRACT}]}
_CONTRACTS_BODY = {"required": True, "content": {"application/json": {"schema": _ONE_OR_MANY}}}
_SECONDS_PER_CONTRACT = 0.002
_SMALL_BODY = 64 * 1024
_LONGEST_WAIT, _LOOK_EVERY = 3600, 1.5
_WAIT = "Seconds, or a time such as 5m, to wait for the task to end or to need a person."
_WITH_A_PERSON: tuple[State, ...] = ("review",)
_FOR_A_PERSON = {*codes_with(Trait.NEEDS_PERSON), "awaiting_merge"} - {"paused"}
"""A pause does not count, since whoever paused knows."""


class ListQuery(Chosen):
    state: Annotated[State, AnyCase] | None = None
    repo: str | None = None
    search: str | None = None
    """Text to find in the id, title, prompt, labels, reason or answer."""
    since: str | None = None
    """Only tasks that run, or that changed state in this time, such as 12h, or after this date and time."""
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100
    cursor: str | None = None
    """The `next` of the page before."""
    newest_first: bool = False


class Log(Record):
    chunks: list[LogChunk]
    next: str
    """The cursor to go on from."""
    ended: bool
    """The task has ended and no chunk is left."""


@router.post("", status_code=201, openapi_extra={"requestBody": _CONTRACTS_BODY})
async def enqueue(request: Request, service: Served, key: GivenKey) -> Task | list[Task]:
    """Take one contract or an array, all or none, and answer in the same shape."""
    body = await request.body()
    contracts, bare = _read(body) if len(body) < _SMALL_BODY else await asyncio.to_thread(_read, body)
    admitted = admit(key.with_ids(contracts) if key else contracts, service.settings)
    await service.confirm(admitted["contracts"])
    asked = service.client.named(request.state.caller.name).enqueue_many(**admitted)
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
async def get_task(
    id: str,
    service: Served,
    request: Request,
    wait: Annotated[Duration, Query(le=_LONGEST_WAIT, description=_WAIT)] = 0,
) -> Task:
    """If the wait runs out, the task is returned as it then is."""
    client, deadline = service.client, time.monotonic() + wait
    task = await promptly(client.get(id))
    if not wait or _is_settled(task):
        return task
    service.check_room_to_stream()
    with service.streaming():
        while not _is_settled(task) and (left := min(deadline - time.monotonic(), _LOOK_EVERY)) > 0:
            revoked = not service.caller(request.headers["authorization"])
            if revoked or service.stopping() or await request.is_disconnected():
                break
            await promptly(_sleep_until_settled(client, id, left), longer=left)
            task = await promptly(client.get(id))
    return task


async def _sleep_until_settled(client: AsyncClient, task_id: str, seconds: float) -> None:
    with suppress(WaitTimeout):
        await client.wait(task_id, seconds, also=_WITH_A_PERSON)


def _is_settled(task: Task) -> bool:
    stuck = task.reason and task.reason.code in _FOR_A_PERSON
    return task.ended or task.state in _WITH_A_PERSON or bool(stuck)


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
    return await promptly(service.client.change(id))


@router.get("/{id}/gates")
async def get_gate_runs(id: str, service: Served) -> list[GateReport]:
    """Each run of the gates that had the task's change, with its verdict."""
    return await promptly(service.client.gate_runs(id))


@router.get("/{id}/next")
async def get_next_steps(id: str, service: Served) -> list[NextStep]:
    """What a person can do about the task, best first."""
    return next_steps(await promptly(service.client.get(id)))


@router.get("/{id}/history")
async def get_history(id: str, service: Served) -> list[Step]:
    """The task's timeline."""
    return await promptly(service.client.history(id))
