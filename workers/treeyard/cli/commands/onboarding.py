"""`init` and `doctor`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from treeyard.cli import invocation
from treeyard.cli.options import given
from treeyard.cli.render.output import note, plural, report, say, table


def init(
    branch: Annotated[
        str | None, Option(metavar="NAME", help="The target. Default: the repo's default branch.")
    ] = None,
    pull_requests: Annotated[
        bool, Option("--pr", help="Land through pull requests on the forge that `origin` is on.")
    ] = False,
    forge: Annotated[
        Literal["github", "gitlab", "gitea"] | None,
        Option(
            metavar="KIND",
            case_sensitive=False,
            help="`github`, `gitlab` or `gitea`, if it is not recognised.",
        ),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the config instead of writing it.")] = False,
) -> None:
    """Write a treeyard.toml for this repo.

    It reads the target branch's committed files for the pinned tools, the checks and the commit hooks, and
    PATH for an agent. It says what it found and what it left out. It never overwrites a config.
    """
    from treeyard.onboarding.proposal import propose
    from treeyard.personal.config import trust_own_config

    named = given.config or os.environ.get("TREEYARD_CONFIG")
    found = propose(
        Path.cwd(), Path(named) if named else None, branch, pull_requests=pull_requests, forge=forge
    )
    setup = found.recipe.setup_command
    lines = [found.text.rstrip()]
    if not dry_run:
        found.write()
        # The config may be for a repo that this user can only read.
        with suppress(OSError):
            trust_own_config(Path.cwd(), found.file)
        rows = [("target", found.branch), *(("found", line) for line in found.recipe.found)]
        rows += [
            ("setup", step.split(" \\\n")[0] + " ..." * ("\n" in step))
            for step in found.recipe.setup or ["none"]
        ]
        rows += [(f"gate {name}", command) for name, command in found.recipe.gates.items()]
        rows += [("left out", line) for line in found.recipe.left_out]
        lines = [
            f"Wrote {found.file}",
            *(f"  {row}" for row in table([*rows, ("agent", found.agent or "none")])),
        ]
        then = '`treeyard run "what to do"` lands a change'
        first = "`treeyard doctor --gates` tries it out" if found.agent else "add an agent to it"
        lines += ["", found.destination, f"Next: {first}, and then {then}."]
    document = {"file": found.file, "repo": found.repo, "branch": found.branch, "setup": setup}
    document |= {"gates": found.recipe.gates, "review": found.recipe.review, "agent": found.agent}
    document |= {"found": found.recipe.found, "left_out": found.recipe.left_out}
    document |= {"destination": found.destination, "forge": found.forge}
    report(document | {"notes": found.notes, "config": found.text}, lines)
    for text in found.notes:
        note(f"Note: {text}")


def doctor(
    gates: Annotated[
        bool, Option("--gates", help="Also run `setup` and every gate on the target, in the sandbox.")
    ] = False,
    notify: Annotated[
        bool, Option("--notify", help="Also send a test to each destination of notifications.")
    ] = False,
) -> None:
    """Check git, Redis, sandbox, disk, repos, forges and agents.

    Prints the fix for each fault, and exits 1 if there is one. It changes nothing in a repo.
    """
    from treeyard.onboarding.doctor import examine

    checks = []
    for check in examine(invocation.settings(), gates=gates, notify=notify):
        checks.append(check)
        say(f"{check.status:5} {check.name}: {check.message}".replace("\n", "\n      "))
        if check.fix:
            say(f"      Fix: {check.fix}".replace("\n", "\n           "))
    faults = [check for check in checks if check.status == "fail"]
    verdict = f"{plural(len(faults), 'fault')}." if faults else "Ready."
    if not faults and any(check.code == "untried" for check in checks):
        verdict = "No fault so far. Run `treeyard doctor --gates` to see whether a task would pass."
    report({"ok": not faults, "checks": checks}, f"\n{verdict}")
    if faults:
        raise typer.Exit(3 if any(check.code == "redis_unreachable" for check in faults) else 1)
