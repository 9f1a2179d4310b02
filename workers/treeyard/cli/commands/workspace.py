"""`treeyard workspace`: warm worktrees for agents that a person drives."""

from pathlib import Path
from typing import Annotated

import typer

from treeyard.cli.commands import workspace_claude, workspace_disk
from treeyard.cli.commands.workspace_trust import ask_on_a_terminal, trust
from treeyard.cli.options import given
from treeyard.cli.render.output import note, report
from treeyard_queue.errors import InvalidInput

app = typer.Typer(help="Warm worktrees for agents that a person drives. Needs no config and no Redis.")


NameOrPath = Annotated[str, typer.Argument(metavar="NAME_OR_PATH", help="The workspace's name or folder.")]


@app.command("create")
def create_workspace(
    positional: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The same as --name.")] = None,
    name: Annotated[
        str | None,
        typer.Option(help="A branch to open, or a name for a new one: 'Fix login' becomes fix-login."),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(metavar="REF", help="The commit that a new branch starts from. Default: HEAD."),
    ] = None,
    path: Annotated[
        Path | None,
        typer.Option(help="Default: under .claude/worktrees/, else in <repo>-worktrees/ beside the repo."),
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Make no branch.")] = False,
    no_setup: Annotated[
        bool, typer.Option("--no-setup", help="Bring no dependencies, run no setup and fill no submodules.")
    ] = False,
) -> None:
    """Make a worktree that has its dependencies and build outputs, and print its path."""
    from treeyard.personal.config import load_user_settings, named_config
    from treeyard.personal.create import CreateRequest, create

    if (name is None) == (positional is None):
        raise InvalidInput("bad_usage", "Give one name, as in `treeyard workspace create fix-login`.")
    request = CreateRequest(
        name or positional or "", base, path, detach, named_config(given.config), not no_setup
    )
    made = create(Path.cwd(), request, load_user_settings(), note, ask_on_a_terminal)
    worktree, seeded = made.worktree, made.contents.seeded
    document = {
        "name": worktree.record.name,
        "path": str(worktree.path),
        "branch": made.branch,
        "opened": made.opened,
        "seed_from": seeded.source and str(seeded.source),
        "seeded": seeded.paths,
        "seed_method": seeded.method,
        "seed_waited_ms": round(seeded.waited * 1000),
        "seed_unsettled": seeded.unsettled,
        "seed_skipped": seeded.skipped,
        "setup": made.contents.setup,
        "trusted": made.trusted,
        "copied": made.contents.copied,
        "submodules": made.contents.submodules.filled,
        "submodules_failed": made.contents.submodules.failed,
    }
    report(document, str(worktree.path))


app.command("list")(workspace_disk.list_workspaces)


@app.command("path")
def path_of_workspace(which: NameOrPath) -> None:
    """Print a workspace's folder."""
    from treeyard.personal.config import load_user_settings
    from treeyard.personal.names import find

    found = find(which, Path.cwd(), load_user_settings())
    report({"name": found.record.name, "path": str(found.path)}, str(found.path))


@app.command("remove")
def remove_workspace(
    which: NameOrPath,
    discard: Annotated[bool, typer.Option("--discard", help="Remove it even with unsaved work.")] = False,
    kill: Annotated[bool, typer.Option("--kill", help="End the processes that are rooted there.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would happen.")] = False,
) -> None:
    """Remove a workspace and the branch that `create` made, unless it holds unsaved work."""
    from treeyard.personal.config import load_user_settings, named_config
    from treeyard.personal.names import find
    from treeyard.personal.remove import RemoveRequest, remove

    how, user = RemoveRequest(discard, dry_run, kill, named_config(given.config)), load_user_settings()
    removed = remove(find(which, Path(), user), how, user, note, ask_on_a_terminal)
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
    path: Annotated[
        str | None,
        typer.Argument(metavar="[NAME_OR_PATH]", help="A linked worktree: its folder, or its branch."),
    ] = None,
    scan: Annotated[
        bool, typer.Option("--scan", help="Every linked worktree of this repo, or of the one given.")
    ] = False,
) -> None:
    """Register worktrees that were made elsewhere, for eviction, dedup and `remove`."""
    from treeyard.personal.background import start_background_maintenance
    from treeyard.personal.config import load_user_settings, named_config
    from treeyard.personal.names import find_linked
    from treeyard.personal.registry import adopt, adopt_all

    if path is None and not scan:
        raise InvalidInput("bad_usage", "Give the path of a worktree, or --scan.")
    user, config, where = (
        load_user_settings(),
        named_config(given.config),
        find_linked(path or ".", Path.cwd()),
    )
    found = adopt_all(where, user, config) if scan else [adopt(where, user, config)]
    if found:
        start_background_maintenance(user)
    documents = [{"path": str(each.path), "branch": each.branch, "already": each.already} for each in found]
    lines = [f"{'Already registered:' if each.already else 'Adopted'} {each.path}" for each in found]
    report(documents if scan else documents[0], lines or "No linked worktrees found.")


app.command()(trust)
app.command()(workspace_disk.status)
app.command()(workspace_disk.gc)
app.command()(workspace_disk.stop)
app.add_typer(workspace_claude.install, name="install")
app.add_typer(workspace_claude.hook, name="hook")
