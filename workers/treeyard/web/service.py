"""What the routes share."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Annotated, TypeVar

from fastapi import Depends, Request
from pydantic import ConfigDict

from treeyard.settings import Settings
from treeyard.settings.live import LiveConfig
from treeyard.submit import confirm_repos
from treeyard.web.access import Caller, Callers
from treeyard_queue import AsyncClient, Contract, RedisUnreachable, TreeyardError
from treeyard_queue.model import Written
from treeyard_queue.store import Store

Reply = TypeVar("Reply")

PATIENCE = 3.0
"""Seconds that a request waits for a Redis that is frozen or cut off."""
MAX_STREAMS = 256
_CONFIRMED_SECONDS = 2


class Asked(Written):
    """A request's body or query. FastAPI cannot work with a model whose building is put off."""

    model_config = ConfigDict(defer_build=False)


class Chosen(Asked):
    task: list[str] = []
    """Only this task. Repeat it for more."""
    label: list[str] = []
    """Only tasks with this label, written KEY=VALUE, or KEY for any value. Repeat it, and all must match."""


@dataclass
class Service:
    live: LiveConfig
    client: AsyncClient
    store: Store
    stopping: Callable[[], bool]
    streams: int = 0
    """Event streams and waits that are open. Each has a connection to Redis."""
    _confirmed: dict[str | None, float] = field(default_factory=dict)
    _callers: Callers | None = None

    @property
    def settings(self) -> Settings:
        with suppress(OSError):
            if self.live.refresh():
                self._confirmed, self._callers = {}, None
        return self.live.settings

    def caller(self, authorization: str) -> Caller | None:
        settings = self.settings
        self._callers = self._callers or Callers(settings)
        return self._callers.sending(authorization)

    def check_room_to_stream(self) -> None:
        if self.streams >= MAX_STREAMS:
            raise TreeyardError(
                "too_many_streams", f"{MAX_STREAMS} streams and waits are open. Try again later."
            )

    @contextmanager
    def streaming(self) -> Iterator[None]:
        self.streams += 1
        try:
            yield
        finally:
            self.streams -= 1

    async def confirm(self, contracts: Sequence[Contract]) -> None:
        """`confirm_repos`, for those that have not just been confirmed."""
        now, settings = time.monotonic(), self.settings
        if due := [each for each in contracts if now >= self._confirmed.get(each.repo, 0)]:
            await promptly(asyncio.to_thread(confirm_repos, due, settings, self.store))
            self._confirmed |= {each.repo: now + _CONFIRMED_SECONDS for each in due}


async def _service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Served = Annotated[Service, Depends(_service_of)]


async def promptly(asked: Awaitable[Reply], *, longer: float = 0) -> Reply:
    """Redis's answer. `longer` is for a request that takes time by its nature."""
    try:
        return await asyncio.wait_for(asked, PATIENCE + longer)
    except TimeoutError as error:
        message = "Redis did not answer in time. It may yet act on the request."
        raise RedisUnreachable("redis_unreachable", message) from error
