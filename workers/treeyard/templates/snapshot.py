"""Finding out what `setup` changed in a worktree, and undoing it. Git is asked inside the sandbox."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from treeyard.base.faults import transient
from treeyard.base.tree import delete, open_file
from treeyard.disk.mtimes import with_parents
from treeyard.ecosystems.known import DEPENDENCY_FOLDERS
from treeyard.git.objects import Listing
from treeyard.git.repository import join_nul, object_format
from treeyard.workspace import Workspace
from treeyard.workspace.git_dir import exclude_rule
from treeyard.workspace.sandboxed_git import read_paths, run_git_script

_SNAPSHOT = "before-setup"
_MANY_FILES = 50
_MOST_RULE_BYTES = 4096
# A git directory of its own, so that neither the agent's index nor its config has a say.
_TAKE = """
export GIT_ALTERNATE_OBJECT_DIRECTORIES="$2"
git init -q --template= --object-format="$4"
git update-index -z --index-info <"$3"
git add -u
git ls-files -z -o --directory >"$1/untracked-before"
git ls-files -z -o --exclude-standard >"$1/unignored-before"
touch "$1/taken"
"""
_RESTORE = """
export GIT_ALTERNATE_OBJECT_DIRECTORIES="$2"
git update-index -q --refresh
git diff-files -z --name-only >"$1/altered"
git checkout-index -f -z --stdin <"$1/altered"
git ls-files -z -o --directory >"$1/untracked"
git ls-files -z -o --exclude-standard >"$1/unignored"
git ls-files -z -o ':(glob)**/.gitignore' >"$1/rules"
"""


@dataclass(frozen=True)
class SetupChanges:
    """What happened to a worktree since its snapshot."""

    paths: tuple[str, ...]
    """New untracked files and folders, none inside another."""
    unignored: tuple[str, ...]
    """Those of them, or the files in them, that `git add -A` would take, were it not for their own `.gitignore`."""
    altered: tuple[str, ...]
    """Tracked files that were changed, and have been put back."""


def take_snapshot(workspace: Workspace, commit: str, files: Listing) -> None:
    drop_snapshot(workspace)
    tracked = workspace.give("tracked", join_nul([f"{facts}\t{path}" for path, facts in files.items()]))
    _in_snapshot(workspace, _TAKE, str(tracked), object_format(commit))


def has_snapshot(workspace: Workspace) -> bool:
    return os.path.lexists(workspace.root / "outbox" / _SNAPSHOT / "taken")


def drop_snapshot(workspace: Workspace) -> None:
    delete(workspace.root / "outbox", f"{_SNAPSHOT}/taken")
    delete(workspace.root / "outbox", _SNAPSHOT)


def restore_snapshot(workspace: Workspace) -> SetupChanges:
    """Put tracked files back as they were, uncommitted edits included, and say what else is new."""
    _in_snapshot(workspace, _RESTORE)

    def new(kind: str) -> set[str]:
        now, before = (read_paths(workspace, f"{_SNAPSHOT}/{name}") for name in (kind, f"{kind}-before"))
        return {path.rstrip("/") for path in now} - {path.rstrip("/") for path in before}

    paths = new("untracked")
    altered = read_paths(workspace, f"{_SNAPSHOT}/altered")
    unignored = (*_collapsed(new("unignored"), paths), *_self_ignoring(workspace, paths))
    return SetupChanges(tuple(sorted(paths)), unignored, tuple(altered))


def exclude_rules(paths: tuple[str, ...]) -> bytes:
    return b"".join(os.fsencode(f"{exclude_rule(path)}\n") for path in paths)


def _collapsed(files: set[str], folders: set[str]) -> tuple[str, ...]:
    """Name files one by one, so that an agent's new file beside them counts. But not a whole install."""
    tops = {path: min(with_parents([path]) & folders, default=path) for path in files}
    sizes = Counter(tops.values())
    whole = {
        top
        for top, size in sizes.items()
        if size > _MANY_FILES or DEPENDENCY_FOLDERS.intersection(top.split("/"))
    }
    return tuple(sorted({top if top in whole else path for path, top in tops.items()}))


def _self_ignoring(workspace: Workspace, new: set[str]) -> Iterator[str]:
    """Folders that hide themselves, as uv's `.venv` does.

    Under an overlay that `.gitignore` stays in the template, where the git that collects the work cannot see it.
    """
    for path in read_paths(workspace, f"{_SNAPSHOT}/rules"):
        if with_parents([os.path.dirname(path)]) & new:
            with suppress(OSError), open_file(workspace.work, path) as file:
                lines = file.read(_MOST_RULE_BYTES).splitlines()
                if {line.strip() for line in lines if not line.startswith(b"#")} - {b""} == {b"*"}:
                    yield os.path.dirname(path)


def _in_snapshot(workspace: Workspace, script: str, *args: str) -> None:
    said = bytearray()
    git_dir, objects = workspace.inside("outbox") / _SNAPSHOT, str(workspace.inside("objects"))
    if not run_git_script(workspace, git_dir, script, objects, *args, output=said.extend).ok:
        raise transient(
            "git_failed", f"Cannot tell what setup changes: {said[-2000:].decode(errors='replace')}"
        )
