"""Telling whether a person has resolved the conflicts that a rebase left.

The check for markers is not enough: a binary file has none, and nor has one that the other side deleted.
"""

import hashlib
from contextlib import suppress

from treeyard.base.tree import delete, open_file
from treeyard.pipeline.journal import Journal
from treeyard.workspace import Workspace
from treeyard.workspace.sandboxed_git import read_paths, run_git_script

_UNMERGED = 'exec git -c core.fsmonitor=false ls-files -z --unmerged >"$2"'


def note_conflicts(workspace: Workspace, journal: Journal) -> None:
    """Call straight after a rebase."""
    paths = _unmerged(workspace) or () if journal.conflicts else ()
    journal.conflicted = {ascii(path): _digest(workspace, path) for path in paths}


def unresolved(workspace: Workspace, journal: Journal) -> list[str]:
    """A path counts as resolved once it has been edited, or given to `git add` or `git rm`."""
    if not journal.conflicts:
        return []
    if (paths := _unmerged(workspace)) is None:
        return journal.conflicts
    digests = {path: _digest(workspace, path) for path in paths}
    return [path for path, digest in digests.items() if journal.conflicted.get(ascii(path), digest) == digest]


def _unmerged(workspace: Workspace) -> list[str] | None:
    """None if the workspace's git is broken."""
    delete(workspace.root / "outbox", "unmerged")
    answer = str(workspace.inside("outbox") / "unmerged")
    if not run_git_script(workspace, workspace.inside("git"), _UNMERGED, answer, output=lambda _: None).ok:
        return None
    return list(dict.fromkeys(row.partition("\t")[2] for row in read_paths(workspace, "unmerged")))


def _digest(workspace: Workspace, path: str) -> str:
    digest = hashlib.sha256()
    with suppress(OSError), open_file(workspace.work, path) as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
        return digest.hexdigest()
    return ""
