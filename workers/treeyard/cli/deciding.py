"""Applying one decision to the tasks that a command line selects, and saying what became of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from treeyard.cli.options import given
from treeyard.cli.render.output import plural, report
from treeyard_queue.errors import InvalidInput, RedisUnreachable, TreeyardError

if TYPE_CHECKING:
    from treeyard_queue.client import Client
    from treeyard_queue.task import Task

Decision = Callable[["Client", str], "Task"]
_MOST_EXPLAINED = 20


@dataclass(frozen=True)
class Selection:
    ids: Sequence[str]
    states: Sequence[str]
    repo: str | None

    @property
    def is_one(self) -> bool:
        return len(self.ids) == 1


def states_in(options: Sequence[str] | None) -> list[str]:
    """Of `--state`, repeated or with commas."""
    return list(dict.fromkeys(word.strip().lower() for words in options or () for word in words.split(",")))


def select(
    ids: Sequence[str] | None,
    states: Sequence[str] | None = None,
    repo: str | None = None,
    *,
    among: Sequence[str] = (),
) -> Selection:
    """`among` are the states in which the command can apply."""
    if bool(ids) == bool(states):
        raise InvalidInput("bad_usage", "Give either the ids of tasks, or --state.")
    if repo and ids:
        raise InvalidInput("bad_usage", "--repo narrows --state, and does not go with ids.")
    for state in states_in(states):
        if state not in among:
            message = (
                f"--state: this command does not apply to {state[:40]!r}; choose from: {', '.join(among)}"
            )
            raise InvalidInput("bad_usage", message)
    return Selection(ids or (), states_in(states), repo)


def _new_state(task: "Task") -> str:
    return f"{task.id} is now {task.state}."


def decide(
    selection: Selection, decision: Decision, describe: Callable[["Task"], str] = _new_state
) -> list["Task"]:
    """One id gives a task as JSON, and any other selection a list. A refusal does not hold up the others."""
    from treeyard.cli.invocation import connected
    from treeyard.cli.render.tasks import hint_if_unserved

    with connected() as client:
        if selection.is_one:
            tasks = [decision(client, selection.ids[0])]
            refused: dict[str, TreeyardError] = {}
        else:
            tasks, refused = _decide_each(client, selection, decision)
    if not (refused and given.json):
        lines = [describe(task) for task in tasks] or ["No task was changed."]
        report(tasks[0] if selection.is_one else tasks, lines)
    hint_if_unserved(tasks)
    if refused:
        raise _summed_up(refused, tasks)
    return tasks


def _decide_each(
    client: "Client", selection: Selection, decision: Decision
) -> tuple[list["Task"], dict[str, TreeyardError]]:
    before = client.store.tasks(list(selection.ids)) | {
        task.id: task
        for state in selection.states
        for task in client.list(cast(Any, state), repo=selection.repo)
    }
    ids = list(dict.fromkeys([*selection.ids, *before]))
    refused: dict[str, TreeyardError] = {}
    pending = ids
    while pending:
        for task_id in pending:
            refused.pop(task_id, None)
            try:
                decision(client, task_id)
            except RedisUnreachable:
                raise
            except TreeyardError as error:
                refused[task_id] = error
        # A task cannot be retried before those that it is after, which may have come later in the list.
        again = [name for name in pending if name in refused and refused[name].code == "dependency_failed"]
        pending = again if len(again) < len(pending) else []
    after = client.store.tasks(ids)
    for task_id in [name for name, error in refused.items() if error.code == "wrong_state"]:
        came_back = task_id in before and before[task_id].ended and not after[task_id].ended
        if came_back or selection.states:
            del refused[task_id]
        if selection.states and not came_back:
            del after[task_id]
    return [after[name] for name in ids if name in after and name not in refused], refused


def _summed_up(refused: dict[str, TreeyardError], tasks: Sequence["Task"]) -> TreeyardError:
    errors = list(refused.values())
    lines = [f"{plural(len(errors), 'task')} of {len(errors) + len(tasks):,} refused:"]
    lines += [f"  {error.message}" for error in errors[:_MOST_EXPLAINED]]
    if len(errors) > _MOST_EXPLAINED:
        lines.append(f"  ... and {len(errors) - _MOST_EXPLAINED:,} more.")
    each = [{"id": name, "code": error.code, "message": error.message} for name, error in refused.items()]
    return TreeyardError(errors[0].code, "\n".join(lines), tasks=tasks, refused=each)
