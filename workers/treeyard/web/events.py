"""Changes of state, as server-sent events."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request
from fastapi.responses import StreamingResponse

from treeyard.web.service import Chosen, Served, Service, promptly
from treeyard_queue import TreeyardError
from treeyard_queue.filters import Filter

router = APIRouter(tags=["events"])

_LOOK_UP_SECONDS = 1.0
"""How often an idle stream looks whether the server is stopping."""
_KEEP_ALIVE_SECONDS = 15


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


class EventQuery(Chosen):
    cursor: str | None = None
    """Start after this; 0 is the oldest kept."""


@router.get("/v1/events", response_class=EventStream, status_code=200)
async def follow_events(
    service: Served,
    request: Request,
    asked: Annotated[EventQuery, Query()],
    last_event_id: Annotated[str | None, Header(description="As `cursor`, and wins over it.")] = None,
) -> EventStream:
    """One event for each change of a task's state or stage, from now or from a cursor."""
    service.check_room_to_stream()
    chosen = Filter.of(asked.task, asked.label)
    start = last_event_id or asked.cursor or await promptly(service.client.cursor())
    await promptly(service.client.check_cursor(start))
    frames = _frames(service, start, chosen, request.headers["authorization"])
    return EventStream(frames, headers={"X-Accel-Buffering": "no"})


async def _frames(service: Service, cursor: str, chosen: Filter, authorization: str) -> AsyncIterator[str]:
    # Once the stream has begun, ending it is the only way to refuse. The next request is told why.
    with service.streaming(), suppress(TreeyardError):
        # With this, a reader that is cut off before its first event can still resume.
        yield f"retry: 1000\nid: {cursor}\n\n"
        last_sent = time.monotonic()
        while not service.stopping() and service.caller(authorization):
            asked = service.client.read_events(cursor, block=_LOOK_UP_SECONDS)
            if events := await promptly(asked, longer=_LOOK_UP_SECONDS):
                await promptly(service.client.check_cursor(cursor))
                cursor = events[-1].cursor
                wanted = await promptly(service.client.filtered(events, chosen))
                frames = "".join(f"id: {e.cursor}\ndata: {e.model_dump_json()}\n\n" for e in wanted)
                yield frames or f"id: {cursor}\n\n"
            elif time.monotonic() - last_sent > _KEEP_ALIVE_SECONDS:
                yield ":\n\n"
            else:
                continue
            last_sent = time.monotonic()
