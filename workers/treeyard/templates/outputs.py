"""Putting a template's outputs into a workspace, with mtimes that a build tool can trust."""

import os
import stat
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from treeyard.base.tree import open_folder, open_parent
from treeyard.disk.mtimes import align, read_mtimes, with_parents
from treeyard.disk.transfer import copy, move, remove
from treeyard.git.objects import Listing
from treeyard.templates.snapshot import exclude_rules
from treeyard.templates.template import Template
from treeyard.workspace import Workspace
from treeyard.workspace.git_dir import EXCLUDES
from treeyard.workspace.pristine import Pristine
from treeyard.workspace.sandboxed_git import ignored_in

HOMES = ("home", "agent-home")


def clear_worktree(workspace: Workspace, seeded: Iterable[str], earlier: Collection[str]) -> None:
    """Remove what would hide new outputs at `seeded` paths, as far as git ignores it. `setup` made `earlier`.

    What cannot be made again may hold an agent's edits, so it is kept under `displaced`.
    """
    work, seeded = workspace.work, set(seeded)
    if not seeded:
        return
    ignored = ignored_in(workspace, earlier)
    for path in _overlap(seeded, ignored.reconstructible):
        remove(workspace.context.home, work, path)
    aside = workspace.root / "displaced" / f"{time.time_ns():x}"
    for path in _overlap(seeded, (*ignored.durable, *ignored.repos)):
        aside.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError, NotADirectoryError):
            move(work, aside, path)
    _uncover(work, seeded)


def fill_homes(workspace: Workspace, template: Template, earlier: Iterable[str]) -> None:
    """Show the agent and the gates what `setup` put in its HOME."""
    paths = template.manifest.home_paths
    for home in (workspace.root / name for name in HOMES):
        for path in {*earlier, *paths}:
            remove(workspace.context.home, home, path)
        if workspace.context.sandbox.overlays:
            _uncover(home, paths)
            continue
        for path in paths:
            # An agent may have put a link where a parent should be.
            with suppress(NotADirectoryError):
                copy(template.home, home, [path])


def hide_from_git(workspace: Workspace, template: Template) -> None:
    workspace.give(EXCLUDES, exclude_rules(template.manifest.unignored))


def _overlap(some: set[str], others: Iterable[str]) -> list[str]:
    """Of each pair in which one path is or holds the other, the inner one."""
    others = {path.rstrip("/") for path in others}
    inner = {path for path in others if with_parents([path]) & some}
    return sorted(inner | {path for path in some if with_parents([path]) & others})


def _uncover(upper: Path, paths: Iterable[str]) -> None:
    """Undo the marks with which an overlay remembers that these paths, or their parents, were deleted."""
    for path in sorted(with_parents(paths)):
        with suppress(OSError), open_parent(upper, path) as (folder, name):
            if stat.S_ISCHR(os.lstat(name, dir_fd=folder).st_mode):
                os.unlink(name, dir_fd=folder)
        for namespace in ("user", "trusted") if hasattr(os, "removexattr") else ():
            with suppress(OSError), open_folder(upper, path) as folder:
                os.removexattr(folder, f"{namespace}.overlay.opaque")


def align_to(template: Template, pristine: Pristine) -> None:
    """Files that are as the outputs' sources were get their mtimes. All others are newer than the outputs."""
    sources, after = template.sources, _built_ns(template) + 1
    changed = _differing(sources.files, pristine.files) if template.manifest.builds else ()
    pristine.date(sources.mtimes | dict.fromkeys(with_parents(changed), max(time.time_ns(), after)), after)


def outdate_changes(template: Template, work: Path, files: Listing) -> None:
    """A file that was moved over another, or copied with its times, would pass for what was built."""
    if template.manifest.builds:
        outdate(template, work, _differing(template.sources.files, files))


def outdate(template: Template, work: Path, paths: Iterable[str]) -> None:
    built = _built_ns(template)
    align(work, {}, [path for path, mtime in read_mtimes(work, paths).items() if mtime <= built], built)


def _differing(old: Listing, new: Listing) -> set[str]:
    return {path for path, _ in old.items() ^ new.items()}


def _built_ns(template: Template) -> int:
    return int(template.manifest.built * 1e9)
