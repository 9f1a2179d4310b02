"""The routes by which a person decides about a task."""

from fastapi import APIRouter, Request

from treeyard.web.idempotency import Deciding
from treeyard.web.roles import forbidden
from treeyard.web.service import Asked, promptly
from treeyard_queue import Task
from treeyard_queue.model import Words

router = APIRouter(prefix="/v1/tasks/{id}", tags=["decisions"])


class Approval(Asked):
    change: str | None = None
    """The `change` that was looked at. If the task has another by now, nothing is decided."""


class Rejection(Approval):
    feedback: str | None = None
    """With it the agent gets another round; without, the task fails."""


class Retry(Asked):
    no_agent: bool = False
    """Gate the work as it now is, and run no agent."""


class Telling(Asked):
    text: str
    """It reaches the agent as the feedback of its next round."""
    allow: Words = ()
    """Globs to add to the task's scope."""


@router.post("/approve")
async def approve(id: str, client: Deciding, approval: Approval | None = None) -> Task:
    return await promptly(client.approve(id, change=(approval or Approval()).change))


@router.post("/reject")
async def reject(id: str, client: Deciding, rejection: Rejection | None = None) -> Task:
    given = rejection or Rejection()
    return await promptly(client.reject(id, given.feedback, change=given.change))


@router.post("/retry")
async def retry(id: str, client: Deciding, request: Request, how: Retry | None = None) -> Task:
    keep_wait = request.state.caller.role != "admin"
    return await promptly(client.retry(id, no_agent=(how or Retry()).no_agent, keep_wait=keep_wait))


@router.post("/cancel")
async def cancel(id: str, client: Deciding) -> Task:
    return await promptly(client.cancel(id))


@router.post("/tell")
async def tell(id: str, client: Deciding, telling: Telling, request: Request) -> Task:
    """More instructions, for any task that has not landed."""
    if telling.allow and request.state.caller.role != "admin":
        raise forbidden(request.state.caller, "Widening a task's scope takes the role admin.")
    return await promptly(client.tell(id, telling.text, allow=telling.allow))


@router.post("/done")
async def done(id: str, client: Deciding) -> Task:
    """Settle it by hand: it ends, and the tasks that are after it go on."""
    return await promptly(client.done(id))
