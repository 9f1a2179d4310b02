"""`treeyard workspace install` and `hook`: Claude Code's worktrees, made by Treeyard."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from treeyard.cli.options import given
from treeyard.cli.render.output import note, report
from treeyard_queue.errors import InvalidInput

install = typer.Typer(help="Have an agent make its worktrees through Treeyard.")
hook = typer.Typer(help="What the installed hooks run. Each reads JSON on standard input.")


@install.command("claude")
def install_claude(
    user: Annotated[bool, typer.Option("--user", help="In your own settings, for every repo.")] = False,
    project: Annotated[bool, typer.Option("--project", help="In this repo's .claude/settings.json.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would happen.")] = False,
) -> None:
    """Add the two worktree hooks to Claude Code's settings, keeping all else."""
    from treeyard.personal import claude

    if user == project:
        raise InvalidInput("bad_usage", "Give one of --user and --project.")
    done = claude.install(Path.cwd(), for_project=project, dry_run=dry_run)
    did = ("Would add the hooks to" if dry_run else "Added the hooks to") if done.changed else "Already in"
    report(
        {"file": str(done.file), "already": not done.changed, "dry_run": dry_run, "hooks": done.hooks},
        [f"{did} {done.file}:", *(f"  {event}: {command}" for event, command in done.hooks.items())],
    )


@hook.command("claude-create")
def claude_create() -> None:
    """Print the path of the workspace called `name` in the repo at `cwd`, making it if need be."""
    from treeyard.personal import claude
    from treeyard.personal.config import load_user_settings, named_config
    from treeyard.personal.create import CreateRequest, find_or_create

    folder, name = claude.read_payload(sys.stdin.buffer, "cwd", "name")
    request = CreateRequest(name, config=named_config(given.config), for_agent=True)
    path = find_or_create(Path(folder), request, load_user_settings(), note).path
    if given.json:
        report({"path": str(path)})
    else:
        sys.stdout.buffer.write(bytes(path) + b"\n")


@hook.command("claude-remove")
def claude_remove() -> None:
    """Remove the workspace at `worktree_path`, unless it holds unsaved work."""
    from treeyard.personal import claude
    from treeyard.personal.config import load_user_settings, named_config
    from treeyard.personal.registry import worktree_at
    from treeyard.personal.remove import RemoveRequest, remove

    (path,) = claude.read_payload(sys.stdin.buffer, "worktree_path")
    how, user = RemoveRequest(config=named_config(given.config)), load_user_settings()
    removed = remove(worktree_at(Path(os.path.realpath(path)), user), how, user, note)
    report({"path": str(removed.path)}, removed.lines(dry_run=False))
