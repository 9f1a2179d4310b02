"""The routes that enqueue tasks and read them."""

import asyncio
import codecs
import io
import time
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic_core import from_json

from treeyard.submit import admit
from treeyard.web.idempotency import GivenKey
from treeyard.web.service import Chosen, Served, promptly
from treeyard_queue import AsyncClient, Contract, InvalidInput, LogChunk, Page, Step, Task
from treeyard_queue.diffs import Diff
from treeyard_queue.formats import load_contracts
from treeyard_queue.gate_reports import GateReport
from treeyard_queue.model import AnyCase
from treeyard_queue.next_steps import NextStep, Patience, next_steps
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
    client, patience, deadline = service.client, Patience(), time.monotonic() + wait
    if not wait:
        return await promptly(client.get(id))

    def is_settled(task: Task) -> bool:
        return task.ended or patience.is_out(task, time.monotonic())

    # The cursor comes first, so that no change falls between the two.
    cursor, task = await promptly(client.cursor()), await promptly(client.get(id))
    if is_settled(task):
        return task
    service.check_room_to_stream()
    with service.streaming():
        # A reason that comes from the state of the fleet, such as `no_workers`, has no event.
        while not is_settled(task) and (left := min(deadline - time.monotonic(), _LOOK_EVERY)) > 0:
            revoked = not service.caller(request.headers["authorization"])
            if revoked or service.stopping() or await request.is_disconnected():
                break
            cursor = await promptly(_sleep_until_event(client, id, cursor, left), longer=left)
            task = await promptly(client.get(id))
    return task


async def _sleep_until_event(client: AsyncClient, task_id: str, cursor: str, seconds: float) -> str:
    """Returns the cursor to go on from."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        events = await client.read_events(cursor, block=left)
        cursor = events[-1].cursor if events else cursor
        if any(event.task == task_id for event in events):
            break
    return cursor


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
