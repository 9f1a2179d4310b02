"""Changes of state, as server-sent events."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Query
from fastapi.responses import StreamingResponse

from treeyard.web.service import Served, Service, promptly
from treeyard_queue import TreeyardError

router = APIRouter(tags=["events"])

MAX_STREAMS = 256
_LOOK_UP_SECONDS = 1.0
"""How often an idle stream looks whether the server is stopping."""
_KEEP_ALIVE_SECONDS = 15


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get("/v1/events", response_class=EventStream, status_code=200)
async def follow_events(
    service: Served,
    cursor: Annotated[str | None, Query(description="Start after this; 0 is the oldest kept.")] = None,
    task: Annotated[str | None, Query(description="Only the events of this task.")] = None,
    last_event_id: Annotated[str | None, Header(description="As `cursor`, and wins over it.")] = None,
) -> EventStream:
    """One event for each change of a task's state or stage, from now or from a cursor."""
    if service.streams >= MAX_STREAMS:
        raise TreeyardError("too_many_streams", f"{MAX_STREAMS} event streams are open. Try again later.")
    start = last_event_id or cursor or await promptly(service.client.cursor())
    await promptly(service.client.check_cursor(start))
    return EventStream(_frames(service, start, task), headers={"X-Accel-Buffering": "no"})


async def _frames(service: Service, cursor: str, task: str | None) -> AsyncIterator[str]:
    service.streams += 1
    try:
        # With this, a reader that is cut off before its first event can still resume.
        yield f"retry: 1000\nid: {cursor}\n\n"
        last_sent = time.monotonic()
        # Once the stream has begun, ending it is the only way to refuse. The next request is told why.
        with suppress(TreeyardError):
            while not service.stopping():
                asked = service.client.read_events(cursor, block=_LOOK_UP_SECONDS)
                if events := await promptly(asked, longer=_LOOK_UP_SECONDS):
                    await promptly(service.client.check_cursor(cursor))
                    cursor = events[-1].cursor
                    wanted = [event for event in events if task in (None, event.task)]
                    frames = "".join(f"id: {e.cursor}\ndata: {e.model_dump_json()}\n\n" for e in wanted)
                    yield frames or f"id: {cursor}\n\n"
                elif time.monotonic() - last_sent > _KEEP_ALIVE_SECONDS:
                    yield ":\n\n"
                else:
                    continue
                last_sent = time.monotonic()
    finally:
        service.streams -= 1
