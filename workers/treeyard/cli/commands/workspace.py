"""`treeyard workspace`: warm worktrees for agents that a person drives."""

import os
from pathlib import Path
from typing import Annotated

import typer

from treeyard.cli.commands import workspace_claude, workspace_disk
from treeyard.cli.options import given
from treeyard.cli.render.output import note, report
from treeyard_queue.errors import InvalidInput

app = typer.Typer(help="Warm worktrees for agents that a person drives. Needs no config and no Redis.")


@app.command("create")
def create_workspace(
    name: Annotated[
        str, typer.Option(help="Names the branch and the folder: 'Fix login' becomes fix-login.")
    ],
    base: Annotated[str, typer.Option(metavar="REF", help="The commit to start from.")] = "HEAD",
    path: Annotated[
        Path | None,
        typer.Option(help="Default: under .claude/worktrees/, else in <repo>-worktrees/ beside the repo."),
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Make no branch.")] = False,
) -> None:
    """Make a worktree with a sibling's dependencies and build outputs, and print its path."""
    from treeyard.personal.config import load_user_settings, named_config
    from treeyard.personal.create import CreateRequest, create

    request = CreateRequest(name, base, path, detach, named_config(given.config))
    worktree, seeded = create(Path.cwd(), request, load_user_settings(), note)
    document = {
        "name": worktree.record.name,
        "path": str(worktree.path),
        "branch": worktree.record.own_branch,
        "seed_from": seeded.source and str(seeded.source),
        "seeded": seeded.paths,
        "seed_waited_ms": round(seeded.waited * 1000),
        "seed_unsettled": seeded.unsettled,
        "seed_skipped": seeded.skipped,
    }
    report(document, str(worktree.path))


app.command("list")(workspace_disk.list_workspaces)


@app.command("remove")
def remove_workspace(
    path: Annotated[Path, typer.Argument(help="The workspace's folder.")],
    discard: Annotated[bool, typer.Option("--discard", help="Remove it even with unsaved work.")] = False,
    kill: Annotated[bool, typer.Option("--kill", help="End the processes that are rooted there.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would happen.")] = False,
) -> None:
    """Remove a workspace and the branch that `create` made, unless it holds unsaved work."""
    from treeyard.personal.config import load_user_settings, named_config
    from treeyard.personal.remove import RemoveRequest, remove

    how = RemoveRequest(discard, dry_run, kill, named_config(given.config))
    removed = remove(Path(os.path.realpath(path)), how, load_user_settings(), note)
    document = {
        "path": str(removed.path),
        "dry_run": dry_run,
        "deleted_branch": removed.deleted_branch,
        "discarded": [vars(each) for each in removed.discarded],
        "processes": [
            {"pid": p.pid, "name": p.name, "ended": p.pid in removed.ended} for p in removed.processes
        ],
    }
    report(document, removed.lines(dry_run=dry_run))


@app.command("adopt")
def adopt_workspaces(
    path: Annotated[Path | None, typer.Argument(help="A linked worktree.")] = None,
    scan: Annotated[
        bool, typer.Option("--scan", help="Every linked worktree of this repo, or PATH's.")
    ] = False,
) -> None:
    """Register worktrees that were made elsewhere, for eviction, dedup and `remove`."""
    from treeyard.personal.background import start_background_maintenance
    from treeyard.personal.config import load_user_settings, named_config
    from treeyard.personal.registry import adopt, adopt_all

    if path is None and not scan:
        raise InvalidInput("bad_usage", "Give the path of a worktree, or --scan.")
    user, config, where = (
        load_user_settings(),
        named_config(given.config),
        Path(os.path.realpath(path or ".")),
    )
    found = adopt_all(where, user, config) if scan else [adopt(where, user, config)]
    if found:
        start_background_maintenance(user)
    documents = [{"path": str(each.path), "branch": each.branch, "already": each.already} for each in found]
    lines = [f"{'Already registered:' if each.already else 'Adopted'} {each.path}" for each in found]
    report(documents if scan else documents[0], lines or "No linked worktrees found.")


app.command()(workspace_disk.status)
app.command()(workspace_disk.gc)
app.add_typer(workspace_claude.install, name="install")
app.add_typer(workspace_claude.hook, name="hook")
