"""Treeyard's own git work on an agent's worktree: the host's side of `collect.sh`."""

import os
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from treeyard.base.excerpt import Excerpt
from treeyard.base.faults import WorkFailed
from treeyard.base.tree import delete
from treeyard.disk.space import disk_full, disk_is_to_blame
from treeyard.git.lfs import LfsRemote
from treeyard.git.lfs_pointers import pointers_added
from treeyard.git.objects import list_files
from treeyard.git.repository import TIMEOUT, join_nul
from treeyard.git.tags import packed_tags
from treeyard.workspace.git_dir import TAGS, given_tags, target_refs, write_git_dir
from treeyard.workspace.large_files import fetch_large_files
from treeyard.workspace.submodules import Submodules
from treeyard.workspace.workspace import Workspace

_SCRIPT = Path(__file__).with_suffix(".sh").read_text()
_GATED = "gated"
_FOR_EVER = 2**33
_MOST_NAMED = 1000
"""With more, `collect.sh` is given no names, and looks at every file."""


@dataclass(frozen=True)
class Collector:
    workspace: Workspace
    branch: str
    subject: str

    @property
    def pack(self) -> Path:
        """What `collect` packed."""
        return self.workspace.root / "outbox" / "pack"

    def collect(self, onto: str) -> str:
        """Commit whatever the agent left, as a descendant of `onto`, and return that commit."""
        self.tidy(onto)
        submodules = Submodules(self.workspace, onto)
        submodules.before_collecting()
        commit = self._run(onto, "collect").strip()
        submodules.follow_index()
        return commit

    def move(self, onto: str, base: str, work: str, start: str = "") -> list[str]:
        """Replay `base..work` on `onto`, or on a `start` that was made on it, and return the paths that conflict."""
        mirror, submodules = self.workspace.context.mirror, Submodules(self.workspace, onto)
        files, large = list_files(mirror.git, onto), LfsRemote.of(mirror)
        fetch_large_files(large, onto, files)
        large.download(pointers_added(mirror.git, base, work))
        submodules.before_moving(files)
        conflicts = self._run(onto, "move", base, work, start or onto).splitlines()
        submodules.follow_index()
        return conflicts

    def note_unread_files(self, paths: Sequence[str]) -> None:
        """Mark the second in which git, which counts whole seconds, could miss a copy over one of these files."""
        if not paths:
            return
        outbox, now = self.workspace.root / "outbox", time.time()
        named = [f"./{path}" for path in paths] if len(paths) <= _MOST_NAMED else []
        for name, when, text in (("vouched", now, join_nul(named)), ("vouched-until", now + 1, b"")):
            (outbox / name).write_bytes(text)
            os.utime(outbox / name, (when, when))

    def mark_gating(self, *, over: bool) -> None:
        """What changes between the two calls is the gates' doing, and no part of the work."""
        mark = self.workspace.root / "inbox" / _GATED
        delete(self.workspace.root / "outbox", "noted")
        mark.touch()
        os.utime(mark, (time.time() if over else _FOR_EVER,) * 2)

    def note_what_gates_left(self, onto: str) -> None:
        """Call where a person may come next: a file that they move or delete has no newer mtime to show it."""
        if (self.workspace.root / "inbox" / _GATED).exists():
            with suppress(WorkFailed):
                self._run(onto, "note")

    def tidy(self, onto: str) -> None:
        """Undo what gates did to the files. Not done straight after them, so that a person can look."""
        mark = self.workspace.root / "inbox" / _GATED
        if mark.exists():
            # A gate that wrecked the git directory leaves nothing to compare with. `collect` mends that.
            inside = str(self.workspace.inside("inbox") / _GATED)
            with suppress(WorkFailed):
                Submodules(self.workspace, onto).tidy(inside)
            with suppress(WorkFailed):
                self._run(onto, "tidy", inside)
            mark.unlink()

    def _run(self, onto: str, *step: str) -> str:
        """A git that was killed looks like one that refused, so only a failure that repeats is the work's."""
        with suppress(WorkFailed):
            return self._run_once(onto, *step)
        return self._run_once(onto, *step)

    def _run_once(self, onto: str, *step: str) -> str:
        workspace, outbox = self.workspace, self.workspace.root / "outbox"
        for name in ("git", "result", "pack", "errors"):
            delete(outbox, name)
        mirror = workspace.context.mirror
        write_git_dir(outbox / "git", mirror, self.branch, onto, onto)
        if step[0] in ("collect", "move") and (tags := packed_tags(mirror.path)) != given_tags(
            workspace.root
        ):
            delete(outbox, "new-tags")
            (outbox / "new-tags").touch()
            workspace.give(TAGS, tags)
        (outbox / "result").write_text("")
        folders = {"own": "git", "inbox": "inbox", "outbox": "outbox", "objects": "objects"}
        env = {variable: str(workspace.inside(name)) for variable, name in folders.items()}
        env |= {
            "onto": onto,
            "branch": self.branch,
            "target_refs": " ".join(target_refs(mirror)),
            "subject": self.subject,
        }
        said = Excerpt()
        if not workspace.run(
            "git", ("sh", "-c", _SCRIPT, "collect.sh", *step), said, timeout=TIMEOUT, env=env
        ).ok:
            if disk_is_to_blame(workspace.context.settings, str(said)):
                raise disk_full("git's work")
            raise WorkFailed("bad_change", f"Git cannot take the worktree as it stands: {str(said).strip()}")
        # Git has read the agent's own config in there, so what it leaves is trusted no more than the worktree.
        for file in (outbox / "result", self.pack):
            if os.path.lexists(file) and not stat.S_ISREG(file.lstat().st_mode):
                delete(outbox, file.name)
                raise WorkFailed("bad_change", "Git's result was replaced while the work was collected.")
        return (outbox / "result").read_text(errors="replace")
