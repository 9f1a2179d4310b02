"""The routes about the fleet as a whole."""

from collections.abc import Awaitable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import Field

from treeyard.web.idempotency import Deciding
from treeyard.web.metrics import exposition
from treeyard.web.service import Asked, Reply, Served, promptly
from treeyard_queue import InvalidInput, RedisUnreachable, Status
from treeyard_queue.report import DEFAULT_SINCE, Report
from treeyard_queue.task import Record

router = APIRouter(tags=["fleet"])

_NO_TOKEN: dict[str, Any] = {"security": []}
_REPORT_SECONDS = 60
_SINCE = "How far back it goes, such as 12h, or a date and time."


class Cap(Asked):
    limit: int = Field(ge=0, le=10_000)
    """Most tasks running at once across the fleet."""


class Scope(Asked):
    sweep: bool | None = None
    """Landings, in place of claims. It may also be in the query."""


class Choices(Record):
    repos: list[str]
    agents: list[str]
    default_repo: str | None
    default_agent: str | None
    """As this server's config names them."""


async def _sweep_meant(sweep: bool | None = None, scope: Scope | None = None) -> bool:
    said = {sweep, scope.sweep if scope else None} - {None}
    if len(said) > 1:
        raise InvalidInput("invalid_request", "sweep: the query and the body disagree", field="sweep")
    return True in said


SweepMeant = Annotated[bool, Depends(_sweep_meant)]


@router.get("/v1/status")
async def get_status(service: Served) -> Status:
    """Hosts, workers, slots, queues, the sweep, and all that blocks."""
    return await promptly(service.client.status())


@router.get("/v1/report")
async def get_report(
    service: Served, since: Annotated[str, Query(description=_SINCE)] = DEFAULT_SINCE
) -> Report:
    """What landed, what failed and why, what waits for a person, and the cost."""
    return await promptly(service.client.report(since), longer=_REPORT_SECONDS)


@router.get("/v1/choices")
async def get_choices(service: Served) -> Choices:
    """The repos and agents that a contract sent to this server may name."""
    settings = service.settings
    repos, agents = list(settings.repos), list(settings.agents)
    if not (repos and agents):
        status = await get_status(service)
        repos, agents = sorted(status.sweeps), status.agents
    return Choices(
        repos=repos, agents=agents, default_repo=settings.default_repo, default_agent=settings.default_agent
    )


@router.post("/v1/pause")
async def pause(service: Served, client: Deciding, sweep: SweepMeant) -> Status:
    """Stop claims or, with `sweep`, landings."""
    await promptly(client.pause(sweep=sweep))
    return await get_status(service)


@router.post("/v1/resume")
async def resume(service: Served, client: Deciding, sweep: SweepMeant) -> Status:
    await promptly(client.resume(sweep=sweep))
    return await get_status(service)


@router.post("/v1/limit")
async def limit(cap: Cap, service: Served, client: Deciding) -> Status:
    """Set the fleet's cap."""
    await promptly(client.limit(cap.limit))
    return await get_status(service)


@router.get("/healthz", openapi_extra=_NO_TOKEN)
async def get_health(service: Served) -> dict[str, str]:
    """200 while Redis answers, else 503."""
    await _publicly(service.client.cursor())
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse, openapi_extra=_NO_TOKEN)
async def get_metrics(service: Served) -> Response:
    """The whole fleet's metrics, for Prometheus."""
    text = exposition(await _publicly(service.client.metrics()), service.settings)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _publicly(asked: Awaitable[Reply]) -> Reply:
    """For a caller with no token, who is not told where Redis is."""
    try:
        return await promptly(asked)
    except RedisUnreachable as error:
        raise RedisUnreachable(error.code, "Redis does not answer. /v1/status says more.") from error
