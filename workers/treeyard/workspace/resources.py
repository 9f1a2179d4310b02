"""What a workspace is given from outside itself: a block of ports, and what the `acquire` hook makes.

A pending release is kept outside the workspace, so it outlives one that is discarded while `release` fails.
"""

import logging
from contextlib import nullcontext
from pathlib import Path

from treeyard.base.home import Home
from treeyard.hooks.env_file import write_env_file
from treeyard.hooks.ports import take_block
from treeyard.hooks.resource import PendingRelease, Resource, hook_env
from treeyard.settings import Hooks, Settings
from treeyard.settings.forge_tokens import forge_tokens
from treeyard.workspace.spares import rule_out_reuse
from treeyard.workspace.workspace import RECORD, Acquired, Workspace, WorkspaceRecord


def acquire(workspace: Workspace) -> None:
    """Take a port block, run the `acquire` hook and write `.env.test`. Raises `Transient`."""
    if workspace.acquired:
        return
    context, root = workspace.context, workspace.root
    record = WorkspaceRecord.load(root / RECORD)
    assert record, "check_out comes first"
    if context.repo.hooks.acquire and not context.repo.hooks.release:
        # Nothing stops what it starts, and a bind mount or an open folder would follow the files to their next use.
        rule_out_reuse(root)
    mirrors = context.sandbox.mirrors
    port, holder = take_block(context.settings.sandbox, mirrors.ports if mirrors else ())
    workspace.acquired = Acquired(ports=holder)
    try:
        run_pending_release(context.settings, root)
        unique = f"{context.home.host}/{root.parent.name}/{root.name}".encode()
        resource = Resource(
            context.repo.hooks,
            context.settings.folder,
            release_file(context.home, root),
            forge_tokens(context.settings),
        )
        values = resource.acquire(
            hook_env(context.name, root.name, workspace.work, unique) | {"PORT": str(port)}
        )
        workspace.acquired = Acquired({"PORT": str(port), "TREEYARD_SECRET": record.secret} | values, holder)
        if not record.tracks_env_file:
            write_env_file(workspace.work, workspace.acquired.env)
    except BaseException:
        release(workspace)
        raise


def release(workspace: Workspace) -> None:
    """Undo `acquire`. A `release` hook that fails is left to maintenance."""
    acquired, workspace.acquired = workspace.acquired, None
    with (acquired and acquired.ports) or nullcontext():
        run_pending_release(workspace.context.settings, workspace.root)


def run_pending_release(settings: Settings, root: Path) -> bool:
    """False if there is one and it fails."""
    if complaint := try_pending_release(settings, root):
        # Not structlog, which in a command such as `gc --json` would write to standard output.
        logging.getLogger(__name__).warning("The release hook failed for %s: %r", root.name, complaint)
    return complaint is None


def try_pending_release(settings: Settings, root: Path) -> str | None:
    """Returns the hook's complaint, if it fails."""
    file = release_file(settings.state, root)
    if (pending := PendingRelease.load(file)) is None:
        return None
    hooks = settings.repos[pending.repo].hooks if pending.repo in settings.repos else Hooks()
    return Resource(hooks, settings.folder, file, forge_tokens(settings)).release(pending)


def release_file(home: Home, root: Path) -> Path:
    return home.owed / root.parent.name / f"{root.name}.json"


def awaiting_release(home: Home) -> list[Path]:
    """The workspaces, whether or not they still exist, for which `release` has yet to succeed."""
    return [home.path / file.parent.name / file.stem for file in sorted(home.path.glob("owed/*/*.json"))]
