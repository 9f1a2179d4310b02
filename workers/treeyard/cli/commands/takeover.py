"""`shell`, `checkout` and `submit`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from treeyard.cli import invocation
from treeyard.cli.arguments import TaskId
from treeyard.cli.render.output import note, plural, report
from treeyard_queue.errors import InvalidInput

if TYPE_CHECKING:
    from treeyard.settings import Settings
    from treeyard_queue import Client, Task


def shell(
    task_id: TaskId,
    command: Annotated[
        list[str] | None, Argument(metavar="[-- COMMAND...]", help="A command to run in place of a shell.")
    ] = None,
    rebuild: Annotated[
        bool,
        Option("--rebuild", help="If the workspace is on another host, make one here from its candidate."),
    ] = False,
) -> None:
    """Open a shell in a task's sandbox, with its dependencies.

    What you edit there is kept, and `retry --no-agent` gates it. Exits with the status of the shell or the command.
    """
    from treeyard.sandbox import open_sandbox
    from treeyard.takeover.shell import run_shell
    from treeyard.takeover.visit import elsewhere, no_work
    from treeyard.workspace import RepoContext

    settings = invocation.last_good_settings()
    with invocation.connected(settings) as client:
        task = client.get(task_id)
        if task.repo not in settings.repos | settings.former_names:
            advice = f"This config has no [repos.{task.repo}] table to make one from."
            raise elsewhere(task, "shell", advice) if task.workspace else no_work(task)
        context = RepoContext(settings, task.repo or "", open_sandbox(settings))
        if settings.sandbox.kind == "none" and not command:
            note("The sandbox is off, so the agent's files and git config run with all your rights.")
        visit = run_shell(context, client.store, task, command or (), note, here=rebuild)
        if visit.edited:
            note(_after_edits(client.get(task_id)))
    raise typer.Exit(visit.status)


def _after_edits(task: "Task") -> str:
    fetch = f"`treeyard checkout {task.id}` brings them to your clone."
    if task.state in ("merging", "landed", "published", "done"):
        return f"Your edits are kept, but {task.id} is {task.state} without them. {fetch}"
    if task.contract and task.contract.ask:
        return f"Your edits are kept, but nothing of a question lands. {fetch}"
    gate = f"`treeyard retry {task.id} --no-agent` gates them"
    if task.state == "proposed":
        return f"Your edits are kept, but are not in its pull request. {gate} and adds them."
    if task.state == "review":
        return f"Your edits are kept, but are not in the change that is in review. {gate}."
    if not task.ended:
        return f"Your edits are kept, and {task.id} goes on from them."
    return f"Your edits are kept. {gate}" + (
        ", and `treeyard tell` goes on with the agent." if task.agent else "."
    )


def checkout(
    task_id: TaskId,
    branch: Annotated[
        str | None, Option("--branch", "-b", metavar="NAME", help="The branch to make. Default: treeyard/ID.")
    ] = None,
) -> None:
    """Make a branch in your clone with a task's latest work, uncommitted files included.

    It runs nothing that the agent wrote, and touches none of your files. Switch to the branch when you have read it.
    """
    from treeyard.takeover.checkout import check_out_task

    settings = invocation.last_good_settings()
    with invocation.connected(settings) as client:
        task = client.get(task_id)
        made = check_out_task(settings, client.store, task, Path.cwd(), branch)
    name = shlex.quote(made.branch)
    lines = [
        f"Branch {made.branch} has the work of {made.id}, from its {made.source}: "
        f"{plural(made.files, 'file')} changed.",
        f"Next: `git diff {made.base[:10]} {name}` to read it, and `git switch {name}` to work on it.",
        *(f"      {way}" for way in _ways_back(task, protected=bool(made.protected))),
    ]
    if made.source == "pull request":
        lines.append("      Or push them to its branch on the forge, where Treeyard builds on them.")
    report(made, lines)
    for warning in made.warnings:
        note(warning)
    if made.protected:
        listed = ", ".join(made.protected[:20])
        note(f"Read these protected paths first, since switching to the branch may run them: {listed}")


def _ways_back(task: "Task", *, protected: bool) -> list[str]:
    proviso = ", once they change no protected path" * protected
    if task.state in ("landed", "published", "done") or (task.contract and task.contract.ask):
        return [f"`treeyard submit` sends your commits as a new task{proviso}."]
    by_hand = f"To change such a path, put that on the target yourself, and run `treeyard done {task.id}`."
    return [f"`treeyard submit --id {task.id}` sends your commits back{proviso}.", *[by_hand] * protected]


def submit(
    context: typer.Context,
    ref: Annotated[
        str, Argument(metavar="[REF]", help="A branch or commit of the clone that you are in.")
    ] = "HEAD",
    id: Annotated[
        str | None,
        Option(
            "--id", metavar="ID", help="The task's name. If it has not landed, the commits replace its work."
        ),
    ] = None,
    agent: Annotated[
        str | None, Option(metavar="NAME", help="An agent to take a failure or a conflict, in place of you.")
    ] = None,
    repo: Annotated[str | None, Option(metavar="NAME", help="A repo from the config.")] = None,
    allow: Annotated[
        list[str] | None,
        Option(
            metavar="GLOB", help="Paths that it may change, beside those of its contract. Repeat for more."
        ),
    ] = None,
    after: Annotated[
        list[str] | None, Option(metavar="ID", help="A task that must land first. Repeat for more.")
    ] = None,
    priority: Annotated[int | None, Option(metavar="N", help="Higher goes first. Default: 0.")] = None,
    approve: Annotated[bool | None, Option("--approve", help="Hold it for a person.")] = None,
    fixes_target: Annotated[
        bool | None, Option("--fixes-target", help="It is meant to fix a target branch that fails its gates.")
    ] = None,
    labels: Annotated[
        list[str] | None,
        Option("--label", metavar="KEY=VALUE", help="A label, returned untouched. Repeat for more."),
    ] = None,
    wait: Annotated[
        bool, Option("--wait", help="See it through as `run` does, starting workers if need be.")
    ] = False,
) -> None:
    """Send your own commits through the checks, the gates and the sweep.

    They keep their author and message. Prints the task's id. Nothing is pushed until it has passed the checks.
    """
    from treeyard.cli.render.tasks import hint_if_unserved

    fields = {name: value for name, value in context.params.items() if value not in (None, (), [])}
    del fields["ref"], fields["wait"]
    settings = invocation.settings(apply_all=wait)
    with invocation.connected(settings) as client:
        cursor = client.cursor()
        task = _submit(settings, client, ref, fields)
        if wait:
            from treeyard.cli.run_loop import see_through

            raise typer.Exit(see_through([task], cursor, settings, client))
    report(task, task.id)
    hint_if_unserved([task])


def _submit(settings: "Settings", client: "Client", ref: str, fields: dict[str, Any]) -> "Task":
    from treeyard.cli import contracts
    from treeyard.git.mirror import Mirror
    from treeyard.submit import confirm_repos
    from treeyard.takeover import submit as commits
    from treeyard.takeover.clone import Clone
    from treeyard_queue.model import nearest

    (given,) = contracts.gather(["?"], [], fields)
    asked, clone = given.contract, Clone.around(Path.cwd(), settings)
    if asked.agent and asked.agent not in settings.agents and (settings.agents or not settings.redis_url):
        problem = f'"{asked.agent}" is not in the config; {nearest(asked.agent, settings.agents)}'
        raise given.refusal("unknown_agent", "agent", problem)
    tip = commits.resolve(clone, ref)
    task_id = asked.id if "id" in fields else commits.default_id(clone, ref, tip)
    earlier = client.store.tasks([task_id]).get(task_id)
    name = commits.repo_name(settings, clone, asked.repo or (earlier.repo if earlier else None))
    found = commits.gather(clone, Mirror.of(settings.state, clone.repo_for(settings, name)), ref, tip)
    commits.refuse_secrets(found, settings)
    contract = asked.model_copy(update={"id": task_id, "repo": name, "prompt": found.prompt})
    confirm_repos([contract], settings, client.store)
    routed = bool(settings.repos) and (not asked.agent or asked.agent in settings.agents)
    try:
        task = client.submit(contract, bytes(found.bundle), routed=routed)
    except InvalidInput as error:
        if "entry" not in error.details:
            raise
        raise given.refusal(error.code, error.details["field"], error.message.split(": ", 2)[2]) from error
    count = plural(len(found.messages), "commit")
    if earlier and earlier.submission != task.submission:
        note(f"The work of {task.id} is replaced by {count}, up to {tip[:10]}.")
    else:
        note(f"{task.id} has {count}, up to {tip[:10]}, and is {task.state}.")
    if ref == "HEAD" and commits.has_uncommitted_files(clone):
        note("Your uncommitted files are not part of it.")
    return task
