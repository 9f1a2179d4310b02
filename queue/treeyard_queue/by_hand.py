"""The requests behind `submit` and `shell`."""

import secrets

from treeyard_queue import batches, requests
from treeyard_queue.bundles import Bundle, stage
from treeyard_queue.contract import Contract
from treeyard_queue.errors import InvalidInput
from treeyard_queue.exchanges import Exchange, settled
from treeyard_queue.scripts import request
from treeyard_queue.store import Store
from treeyard_queue.task import Task
from treeyard_queue.telling import widening

_MAY_DIFFER = {"id", "prompt", "title", "repo", "agent", "allow"}
"""The fields in which a contract may differ from that of the task whose work it replaces."""


def submit(contract: Contract, bundle: bytes, *, routed: bool) -> Exchange[Task]:
    commits, name = Bundle.parse(bundle), secrets.token_hex(12)
    if contract.ask or contract.id in contract.after:
        field, problem = (
            ("ask", "a question lands nothing") if contract.ask else ("after", "names the task itself")
        )
        raise _refusal("invalid_contract", field, problem)
    earlier = [task.contract for task in (yield from requests.get([contract.id], missing_ok=True))]
    allow = _more_allowed(contract, earlier[0]) if earlier and earlier[0] else []
    entry = batches.entries_for([contract])[0] | {"no_agent": contract.agent is None}
    parts = yield from stage(name, commits)
    work = {"bundle": name, "parts": parts, "commit": commits.tip, "allow": allow or None}
    return (yield from settled("submit", Task.from_record, once=True, contract=entry, routed=routed, **work))


def _more_allowed(given: Contract, kept: Contract) -> list[str]:
    """A task keeps its contract. To drop what was asked for, such as `approve`, in silence would be wrong."""
    for field, value in given.model_dump(exclude_defaults=True, exclude=_MAY_DIFFER).items():
        if value != getattr(kept, field):
            problem = f"cannot be changed, as {given.id} keeps its contract; leave it out, or use a new id"
            raise _refusal("id_conflict", field, problem)
    return widening(glob for glob in given.allow if glob not in kept.allow)


def _refusal(code: str, field: str, problem: str) -> InvalidInput:
    return InvalidInput(code, f"entry 1: {field}: {problem}", entry=1, field=field)


def keep_on_host(store: Store, task: Task, host: str, workspace: str) -> bool:
    """Until its next candidate, the task runs only on this host. Returns whether it was held to one already."""
    seen = {"id": task.id, "attempt": task.attempt, "submission": task.submission}
    return bool(store.send(request("stay", once=True, host=host, workspace=workspace, **seen))["stayed"])


def let_go(store: Store, task: Task) -> None:
    store.send(request("stay", id=task.id, submission=task.submission))
