"""A private git directory that borrows the mirror's objects, and its worktree."""

import time
from collections.abc import Collection
from secrets import token_hex

from treeyard.base.faults import Transient
from treeyard.disk.inventory import Inventory
from treeyard.disk.transfer import throw_away
from treeyard.git.index import BACKDATE_NS, refresh_entries
from treeyard.git.lfs import LfsRemote
from treeyard.git.objects import parse_listing
from treeyard.git.repository import Repository
from treeyard.git.tags import packed_tags
from treeyard.hooks.env_file import ENV_FILE
from treeyard.workspace import submodules
from treeyard.workspace.git_dir import TAGS, write_git_dir
from treeyard.workspace.large_files import POINTERS_ONLY, fill_large_files, has_large_files
from treeyard.workspace.pristine import Pristine
from treeyard.workspace.reuse import TAKEN, fill_from_spare, kind_of_checkout, writers
from treeyard.workspace.spares import COMMIT, KIND, NOTES
from treeyard.workspace.workspace import FOLDERS, RECORD, Workspace, WorkspaceRecord

_CHECK_OUT = 'git "$@" read-tree --reset -u HEAD; exec git ls-tree -r -z HEAD'


def check_out(
    workspace: Workspace, commit: str, branch: str, owner: str | None = None, *, target: str | None = None
) -> None:
    """Make the folders, then the branch, then the worktree. Starts afresh after a run cut short.

    `target` is the target's commit that `commit` is built on, if it is not the target's own.
    A workspace that exists may hold work, and is left as it is. Raises `Fatal("unsupported_repo")`.
    """
    if workspace.exists:
        return
    context, root = workspace.context, workspace.root
    kind, not_before = kind_of_checkout(context), _earliest_date(workspace)
    _lay_out(workspace, commit, branch, target or commit)
    try:
        reused = fill_from_spare(context, root, kind, commit) if kind else None
    except (OSError, Transient):
        reused = None
        _lay_out(workspace, commit, branch, target or commit)
    if reused:
        pristine = Pristine(context, root, commit, reused[0])
        _complete(workspace, pristine, reused[1])
    else:
        listed = Repository(workspace.work).script(_CHECK_OUT, *writers(context), env=POINTERS_ONLY)
        files = parse_listing(listed.stdout)
        inventory = Inventory.of_empty(workspace.work, max(not_before, time.time_ns() - BACKDATE_NS))
        inventory.large_files = has_large_files(workspace.work, files)
        pristine = Pristine(context, root, commit, inventory, files)
        _complete(workspace, pristine, files.keys())
    # Where a template is about to set the dates, it would be wasteful to undo the last one's first.
    if not (context.repo.setup or context.repo.warm) or pristine.inventory.date < not_before:
        pristine.inventory.redate(workspace.work, pristine.date_from(not_before), {})
    if kind:
        (root / NOTES).mkdir()
        (root / NOTES / COMMIT).write_text(commit)
        (root / NOTES / KIND).write_text(kind)
    pristine.record()
    tracks_env_file = pristine.inventory.holds(ENV_FILE) or ENV_FILE in pristine.inventory.absent
    record = WorkspaceRecord(
        repo=context.name, commit=commit, secret=token_hex(24), owner=owner, tracks_env_file=tracks_env_file
    )
    record.save(root / RECORD)
    workspace.pristine = pristine


def mark_unchanged(workspace: Workspace, pristine: Pristine | None) -> list[str]:
    """Before a task's first command. Returns the files in which git could now miss a change, as paths.

    `pristine` is what `check_out` left, though `setup` may have run in the workspace since.
    """
    if not pristine:
        return []
    if workspace.pristine and workspace.context.repo.hooks.acquire:
        # What the hook did to tracked files is no part of the task's change.
        index, owner = workspace.root / "git" / "index", workspace.context.sandbox.owner
        return refresh_entries(index, workspace.work, pristine.commit, owner)
    return pristine.just_changed


def _lay_out(workspace: Workspace, commit: str, branch: str, target: str) -> None:
    """All but the worktree's files and the index. No agent has been here yet, so git may run on the host."""
    root, mirror = workspace.root, workspace.context.mirror
    for name in (*FOLDERS, "objects", NOTES, TAKEN, submodules.RECORD):
        throw_away(workspace.context.home, root / name)
    for name in FOLDERS:
        (root / name).mkdir(parents=True)
    (root / "objects").symlink_to(mirror.objects)
    write_git_dir(root / "git", mirror, branch, commit, target)
    (root / "git" / "objects" / "info" / "alternates").write_text("../../objects\n")
    if tags := packed_tags(mirror.path):
        (root / "inbox" / TAGS).write_bytes(tags)
        (root / "git" / "packed-refs").write_bytes(tags)
    (root / "work" / ".git").write_text("gitdir: ../git\n")


def _complete(workspace: Workspace, pristine: Pristine, written: Collection[str]) -> None:
    """Fill in what git left as pointers and empty folders among the paths that it wrote."""
    if pristine.inventory.large_files:
        remote = LfsRemote.of(workspace.context.mirror)
        fill_large_files(workspace, remote, pristine.commit, pristine.files, only=written)
    pristine.inventory.add(workspace.work, written)
    if pristine.inventory.absent:
        pristine.listing = submodules.fill_submodules(workspace, pristine.commit, pristine.files)


def _earliest_date(workspace: Workspace) -> int:
    """What outlives workspaces may go by mtimes, as a build cache or a copy that rsync keeps does.

    If a command or a hook can reach such a thing, files must be newer than all that it holds.
    """
    context, sandbox = workspace.context, workspace.context.settings.sandbox
    reaches_services = sandbox.host_ports or sandbox.allow_hosts or sandbox.network in ("private", "host")
    if context.sandbox.fixed_paths and not (
        sandbox.writable or reaches_services or context.repo.hooks.acquire
    ):
        return 0
    # Git hashes again each file that is as new as its index, and it is in a task's workspace that git is busy.
    for_task = workspace.root.parent == context.home.workspaces
    return time.time_ns() - BACKDATE_NS * (for_task and not (context.repo.setup or context.repo.warm))
