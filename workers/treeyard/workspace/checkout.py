"""A private git directory that borrows the mirror's objects, and its worktree."""

from pathlib import Path
from secrets import token_hex

from treeyard.disk.transfer import throw_away
from treeyard.git.index import refresh_unread
from treeyard.git.lfs import LfsRemote
from treeyard.git.mirror import Mirror
from treeyard.git.objects import Listing, parse_listing
from treeyard.git.repository import Repository
from treeyard.git.tags import packed_tags
from treeyard.hooks.env_file import ENV_FILE
from treeyard.workspace.git_dir import TAGS, write_git_dir
from treeyard.workspace.large_files import POINTERS_ONLY, fill_large_files
from treeyard.workspace.submodules import fill_submodules
from treeyard.workspace.workspace import FOLDERS, RECORD, Pristine, Workspace, WorkspaceRecord

_CHECK_OUT = "git -c checkout.workers=0 read-tree --reset -u HEAD; exec git ls-tree -r -z HEAD"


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
    for name in (*FOLDERS, "objects"):
        throw_away(context.home, root / name)
    for name in FOLDERS:
        (root / name).mkdir(parents=True)
    files = _fill(root, context.mirror, commit, branch, target or commit)
    fill_large_files(workspace, LfsRemote.of(context.mirror), commit, files)
    files = fill_submodules(workspace, commit, files)
    record = WorkspaceRecord(
        repo=context.name, commit=commit, secret=token_hex(24), owner=owner, tracks_env_file=ENV_FILE in files
    )
    record.save(root / RECORD)
    workspace.pristine = Pristine(commit, files)


def mark_unchanged(workspace: Workspace, *, backdate: bool) -> bool:
    """Spare git from hashing a checkout in which no command has run. Returns whether it is one.

    Not `backdate` where a template has set the mtimes.
    """
    if pristine := workspace.pristine:
        index, owner = workspace.root / "git" / "index", workspace.context.sandbox.owner
        refresh_unread(index, workspace.work, pristine.commit, owner, backdate=backdate)
    return pristine is not None


def _fill(root: Path, mirror: Mirror, commit: str, branch: str, target: str) -> Listing:
    """No agent has been here yet, so git runs on the host."""
    (root / "objects").symlink_to(mirror.objects)
    write_git_dir(root / "git", mirror, branch, commit, target)
    (root / "git" / "objects" / "info" / "alternates").write_text("../../objects\n")
    if tags := packed_tags(mirror.path):
        (root / "inbox" / TAGS).write_bytes(tags)
        (root / "git" / "packed-refs").write_bytes(tags)
    (root / "work" / ".git").write_text("gitdir: ../git\n")
    return parse_listing(Repository(root / "work").script(_CHECK_OUT, env=POINTERS_ONLY).stdout)
