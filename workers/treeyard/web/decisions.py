"""The routes by which a person decides about a task."""

from fastapi import APIRouter

from treeyard.web.idempotency import Deciding
from treeyard.web.service import promptly
from treeyard_queue import Task
from treeyard_queue.model import Written

router = APIRouter(prefix="/v1/tasks/{id}", tags=["decisions"])


class Approval(Written):
    change: str | None = None
    """The `change` that was looked at. If the task has another by now, nothing is decided."""


class Rejection(Approval):
    feedback: str | None = None
    """With it the agent gets another round; without, the task fails."""


@router.post("/approve")
async def approve(id: str, client: Deciding, approval: Approval | None = None) -> Task:
    return await promptly(client.approve(id, change=(approval or Approval()).change))


@router.post("/reject")
async def reject(id: str, client: Deciding, rejection: Rejection | None = None) -> Task:
    given = rejection or Rejection()
    return await promptly(client.reject(id, given.feedback, change=given.change))


@router.post("/retry")
async def retry(id: str, client: Deciding) -> Task:
    return await promptly(client.retry(id))


@router.post("/cancel")
async def cancel(id: str, client: Deciding) -> Task:
    return await promptly(client.cancel(id))
