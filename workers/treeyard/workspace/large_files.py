"""Files kept in Git LFS: their real content in a workspace, and taking in what an agent made of it."""

import os
import shutil
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from treeyard.base.faults import transient
from treeyard.base.tree import open_file
from treeyard.disk.clone import clone, supports_reflinks
from treeyard.git.index import refresh_entries
from treeyard.git.lfs import STORE, LfsRemote, holds, put, transfer
from treeyard.git.lfs_pointers import (
    Pointer,
    Pointers,
    attribute_files,
    mention_lfs,
    pointers_added,
    pointers_in,
)
from treeyard.git.local_clone import config_env
from treeyard.git.objects import Listing
from treeyard.git.repository import Repository
from treeyard.workspace.workspace import Workspace

POINTERS_ONLY = config_env(
    [(f"filter.lfs.{key}", "") for key in ("process", "smudge", "clean", "required")], {}
)
"""For a checkout on the host, where git-lfs would link the workspace's files to the store's, or obey its config."""


def fetch_large_files(remote: LfsRemote, commit: str, files: Listing, path: str = "") -> Pointers:
    """Before the commit is checked out, as git does that with no network. `path` is that of its worktree."""
    pointers = pointers_in(remote.git, commit, files)
    remote.download({os.path.join(path, name): pointer for name, pointer in pointers.items()})
    return pointers


def has_large_files(work: Path, files: Listing) -> bool:
    """For a fresh checkout of `files`."""
    return mention_lfs((work / name).read_bytes() for name in attribute_files(files))


def fill_large_files(
    workspace: Workspace,
    remote: LfsRemote,
    commit: str,
    files: Listing,
    path: str = "",
    git_dir: str = "",
    *,
    only: Collection[str],
) -> None:
    """Replace the pointers at `only` these paths of a checkout, or of its submodule at `path`.

    No command has run there.
    """
    root = workspace.root
    work, own = root / "work" / path, root / "git" / git_dir
    pointers = fetch_large_files(remote, commit, files, path)
    sharing = supports_reflinks(root)
    for name, pointer in pointers.items():
        if name not in only:
            continue
        link = own / STORE / pointer.file
        if sharing:
            clone(remote.store, own / STORE, [pointer.file])
            shutil.copymode(work / name, link)
            link.replace(work / name)
        else:
            shutil.copyfile(remote.store / pointer.file, work / name)
    # With these, `git lfs pull` finds that it has everything.
    for pointer in set(pointers.values()):
        link = own / STORE / pointer.file
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(root / "objects" / STORE / pointer.file, link.parent))
    if path:
        refresh_entries(own / "index", work, commit, workspace.context.sandbox.owner, backdate=True)


@dataclass
class LargeFiles:
    """The content behind the pointers of an agent's change. It waits in the quarantine until it has passed."""

    workspace: Workspace
    remote: LfsRemote
    quarantine: Path
    met: bool = field(default=False, init=False)
    """Whether the checks have come across a pointer."""

    def content_of(self, pointer: Pointer) -> Path | None:
        """A file that no sandbox can change, if the workspace or the store has the content."""
        self.met = True
        waiting = self.quarantine / STORE
        for folder in (self.remote.store, waiting):
            if holds(folder, pointer):
                return folder / pointer.file
        with ExitStack() as stack:
            try:
                content = stack.enter_context(
                    open_file(self.workspace.root / "git", f"{STORE}/{pointer.file}")
                )
            except OSError:
                return None
            return waiting / pointer.file if put(waiting, pointer, content) else None

    def publish(self, git: Repository, base: str, commit: str) -> None:
        """For a commit that has passed the checks, before it is pushed: then it outlives this host too."""
        if not self.met:
            return
        added = pointers_added(git, base, commit)
        for name, pointer in added.items():
            if not transfer(self.quarantine / STORE, self.remote.store, pointer):
                raise transient("lfs_unavailable", f"The content of {name} has gone from {self.quarantine}.")
        self.remote.upload(added.values())
