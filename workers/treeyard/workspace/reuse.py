"""Filling a new worktree from a spare: its untouched files are moved in, and git writes the rest."""

import hashlib
import os
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path

from treeyard.base.boot import this_boot
from treeyard.disk.inventory import FORMAT, Inventory, keeps_exact_ctimes
from treeyard.disk.transfer import throw_away
from treeyard.git.repository import Repository, join_nul, split_nul
from treeyard.sandbox.bubblewrap.seccomp import GUARDS_CTIMES
from treeyard.workspace.context import RepoContext
from treeyard.workspace.large_files import POINTERS_ONLY
from treeyard.workspace.spares import INDEX, INVENTORY, take_spare

TAKEN = "spare"
"""Where a workspace has the spare while it takes files from it."""
_DIFFERENCE = "diff-index --cached -R -z --name-status --no-renames --ignore-submodules=none HEAD --"


def writers(context: RepoContext) -> tuple[str, ...]:
    """Git's options for writing files side by side. That takes a fifth more CPU, which a busy host lacks."""
    from_files = 100 if (os.cpu_count() or 1) > context.settings.workers else 10_000
    return "-c", "checkout.workers=0", "-c", f"checkout.thresholdForParallelism={from_files}"


def kind_of_checkout(context: RepoContext) -> str | None:
    """Only a spare of the same kind can be used. None where nothing could be proved about one.

    Without the sandbox, a command can reach the inventory, and can leave a process behind.
    """
    if not (context.sandbox.fixed_paths and GUARDS_CTIMES and keeps_exact_ctimes(context.home.spares)):
        return None
    conventions = context.mirror.conventions
    recipe = [
        FORMAT,
        # After a power cut, a file may have its noted ctime and not its content.
        this_boot(),
        context.sandbox.owner,
        conventions.settings,
        conventions.local_attributes,
        conventions.global_attributes,
        [found and os.stat(found).st_ctime_ns for found in map(shutil.which, ("git", "git-lfs"))],
    ]
    return f"{context.mirror.path.stem}-{hashlib.sha256(ascii(recipe).encode()).hexdigest()[:16]}"


def fill_from_spare(
    context: RepoContext, root: Path, kind: str, commit: str
) -> tuple[Inventory, set[str]] | None:
    """Make the empty worktree hold `commit`, its `HEAD`. Returns what came from the spare, and what git wrote.

    None if there is no spare that fits. After an error, the worktree and its index may hold anything.
    """
    taken, index, git = root / TAKEN, root / "git" / "index", Repository(root / "work")
    if not (spare := take_spare(context.home, kind, commit, taken)):
        return None
    try:
        inventory = Inventory.load(taken / INVENTORY)
        (taken / INDEX).rename(index)
        # In a large repo, git's work on the index and ours on the files take about as long as each other.
        with ThreadPoolExecutor(1) as meanwhile:
            comparing = meanwhile.submit(copy_context().run, _changes, git)
            reading = meanwhile.submit(copy_context().run, _read_head, git, comparing)
            # No command has seen a clean one since its files were surveyed.
            trusted = spare.clean and not inventory.touched(taken / "work", folders_only=True)
            touched = set() if trusted else inventory.touched(taken / "work")
            changes = comparing.result()
            # Attributes decide how other files are written.
            fits = not any(path.lower().endswith(".gitattributes") for path in changes)
            if fits:
                inventory.move_rest(taken / "work", root / "work", touched | changes.keys())
            reading.result()
        if not fits:
            index.unlink()
            return None
    finally:
        throw_away(context.home, taken)
    written = {path for path in inventory.absent | changes.keys() if changes.get(path) != "D"}
    if written:
        git(
            *writers(context),
            "checkout-index",
            "-f",
            "-z",
            "--stdin",
            stdin=join_nul(sorted(written)),
            env=POINTERS_ONLY,
        )
    return inventory, written


def _changes(git: Repository) -> dict[str, str]:
    """Git's letter for each path in which `HEAD` differs from the index."""
    fields = split_nul(git(*_DIFFERENCE.split()).stdout)
    return dict(zip(fields[1::2], fields[::2], strict=True))


def _read_head(git: Repository, changes: Future[dict[str, str]]) -> None:
    if changes.result():
        git("read-tree", "-m", "-i", "HEAD")
