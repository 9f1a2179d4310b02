"""`run` and `enqueue`, which take the same arguments."""

from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer import Argument, Option

from treeyard.cli import invocation
from treeyard.cli.render.output import note, report

Submit = Callable[[list[str], list[str], dict[str, Any]], None]


def _taking_contracts(action: Submit) -> Callable[..., None]:
    def command(
        context: typer.Context,
        prompt: Annotated[
            list[str] | None, Argument(metavar="[PROMPT]", help="The work; `-` reads standard input.")
        ] = None,
        files: Annotated[
            list[str] | None,
            Option(
                "--file",
                "-f",
                metavar="FILE...",
                help="Contracts in Markdown, TOML, YAML, JSON or JSON Lines, as one batch; `-` reads standard "
                "input. The other options win over what the files say.",
            ),
        ] = None,
        id: Annotated[
            str | None,
            Option(
                "--id",
                metavar="ID",
                help="The task's name. Sending the same contract with it again returns the same task.",
            ),
        ] = None,
        title: Annotated[str | None, Option(metavar="TEXT", help="The commit's subject.")] = None,
        repo: Annotated[str | None, Option(metavar="NAME", help="A repo from the config.")] = None,
        agent: Annotated[str | None, Option(metavar="NAME", help="An agent from the config.")] = None,
        allow: Annotated[
            list[str] | None, Option(metavar="GLOB", help="Paths that it may change. Repeat for more.")
        ] = None,
        after: Annotated[
            list[str] | None, Option(metavar="ID", help="A task that must land first. Repeat for more.")
        ] = None,
        priority: Annotated[int | None, Option(metavar="N", help="Higher goes first. Default: 0.")] = None,
        max_rounds: Annotated[int | None, Option(metavar="N", help="Most rounds. Default: 3.")] = None,
        timeout: Annotated[
            str | None, Option(metavar="DURATION", help="How long one round may take. Default: 1h.")
        ] = None,
        budget_usd: Annotated[
            float | None, Option(metavar="DOLLARS", help="Most that the agent may spend on it.")
        ] = None,
        approve: Annotated[bool | None, Option("--approve", help="Hold it for a person.")] = None,
        fixes_target: Annotated[
            bool | None,
            Option("--fixes-target", help="It is meant to fix a target branch that fails its gates."),
        ] = None,
        ask: Annotated[
            bool | None,
            Option("--ask", help="The prompt is a question: one round, an answer, and nothing lands."),
        ] = None,
        labels: Annotated[
            list[str] | None,
            Option("--label", metavar="KEY=VALUE", help="A label, returned untouched. Repeat for more."),
        ] = None,
    ) -> None:
        fields = {
            name: value
            for name, value in context.params.items()
            if name not in ("prompt", "files") and value not in (None, (), [])
        }
        action(prompt or [], files or [], fields)

    command.__doc__ = action.__doc__
    return command


@_taking_contracts
def enqueue(words: list[str], files: list[str], fields: dict[str, Any]) -> None:
    """Enqueue contracts and return.

    Prints the id of each task. A batch is accepted whole or not at all. No worker need be running.
    """
    from treeyard.cli import contracts
    from treeyard.cli.invocation import connected
    from treeyard.cli.render.tasks import hint_if_unserved

    settings = invocation.settings()
    entries = contracts.gather(words, files, fields)
    with connected(settings) as client:
        tasks = contracts.submit(entries, settings, client)
    report(tasks, [task.id for task in tasks])
    hint_if_unserved(tasks)


@_taking_contracts
def run(words: list[str], files: list[str], fields: dict[str, Any]) -> None:
    """Enqueue contracts and wait for the result.

    Starts what is not running, shows progress, and returns when each task has ended or waits for a person.
    With no prompt and no file, it goes on with every unfinished task. The last `run` to leave stops what
    was started, and Ctrl-C loses nothing.

    Exits 1 if a task failed, was cancelled or is blocked. A task that is in review or proposed is none
    of these. With the forge's `merge = true`, it stays while a pull request's checks run.
    """
    from treeyard.cli import contracts
    from treeyard.cli.follower import unfinished
    from treeyard.cli.invocation import connected
    from treeyard.cli.run_loop import see_through
    from treeyard.onboarding.destination import destination_of

    settings = invocation.settings(apply_all=True)
    resuming = not (words or files or fields)
    entries = [] if resuming else contracts.gather(words, files, fields)
    with connected(settings) as client:
        cursor = client.cursor()
        tasks = unfinished(client) if resuming else contracts.submit(entries, settings, client)
        if not tasks:
            report([], 'No task is unfinished. Give a prompt, as in `treeyard run "Add a --json flag"`.')
            return
        landing = {task.repo for task in tasks if task.repo and not (task.contract and task.contract.ask)}
        for name in sorted(landing & settings.repos.keys()):
            note(destination_of(settings.repos[name]).text)
        raise typer.Exit(see_through(tasks, cursor, settings, client))
