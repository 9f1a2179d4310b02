"""What each role may do. A route that changes something, and is not named here, takes an admin."""

from fastapi import Request

from treeyard.web.access import Caller
from treeyard.web.service import Served, promptly
from treeyard_queue import TreeyardError

_ON_OWN_TASKS = {"tell", "retry", "cancel", "done"}


async def check_role(request: Request, service: Served) -> None:
    if request.method == "GET":
        return
    caller: Caller = request.state.caller
    route = request.scope["route"].name
    if caller.role == "admin" or (caller.role == "submit" and route == "enqueue"):
        return
    if caller.role != "submit" or route not in _ON_OWN_TASKS:
        needed = "submit" if route in (*_ON_OWN_TASKS, "enqueue") else "admin"
        raise forbidden(caller, f"This takes the role {needed}.")
    task = await promptly(service.client.get(request.path_params["id"]))
    if task.enqueued_by != caller.name:
        raise forbidden(caller, f"It may steer only the tasks that it enqueued, and {task.id} is not one.")


def forbidden(caller: Caller, why: str) -> TreeyardError:
    return TreeyardError("forbidden", f'The token "{caller.name}" has the role {caller.role}. {why}')
