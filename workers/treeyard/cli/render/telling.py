"""What `tell` and `done` say."""

from collections.abc import Iterator, Sequence

from treeyard.settings import Settings
from treeyard_queue.task import Task


def what_follows(task: Task) -> str:
    if task.state == "running":
        return f"{task.id} is running. Its agent gets this in its next round, before anything lands."
    if task.state == "failed" and task.reason:
        return f"{task.id} keeps this for its agent, but cannot start yet. {task.reason.message}"
    return f"{task.id} is now {task.state}. Its agent gets this in its next round."


def settled(task: Task) -> str:
    if task.state == "published":
        return f"{task.id} stays published, and no task waits for its branch any longer."
    return f"{task.id} is now done."


def protection_warnings(task: Task, globs: Sequence[str], settings: Settings) -> Iterator[str]:
    """Only a courtesy: the worker's checks decide, by its own config."""
    from treeyard.gates.scope import DEFAULT_PROTECTED
    from treeyard.git.globs import Globs

    repo = settings.repos.get(task.repo or "")
    protected = Globs((*DEFAULT_PROTECTED, *(repo.protected if repo else ())), ignore_case=True)
    for glob in globs:
        if glob.strip().removeprefix("./").strip("/") in protected:
            yield (
                f"{glob} is protected, and --allow does not lift that. Make that change yourself, or put "
                "an exception in the repo's `protected`."
            )
