"""Moving a person's checkout to a new commit, and clearing up after a move that was cut short."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import psutil

from treeyard.base.faults import Transient
from treeyard.base.stored import Stored
from treeyard.git import file_moves
from treeyard.git.objects import PathChange, pathspecs
from treeyard.git.repository import Repository, join_nul

_SCRIPT = Path(__file__).with_suffix(".sh").read_text()
_NAME = "treeyard-landing"
_PATIENCE = 2


class _Intent(Stored):
    expendable: ClassVar[bool] = True

    ref: str
    old: str
    new: str


@dataclass(frozen=True)
class Advance:
    """The host's side of `advance.sh`."""

    git: Repository
    git_dir: Path

    @property
    def _notes(self) -> Path:
        return self.git_dir / _NAME

    @property
    def _staging(self) -> Path:
        """Files can only be renamed within a filesystem, and a git directory that is elsewhere may be on another."""
        return self._notes if self.git_dir.parent == self.git.path.resolve() else self.git.path / f".{_NAME}"

    def run(self, source: Path, ref: str, old: str, new: str, changes: Sequence[PathChange]) -> str:
        """`changes` are those to make to the files. Returns what to say if the branch has not moved."""
        notes, staging = self._notes, self._staging
        notes.mkdir()
        try:
            (staging / file_moves.NEW).mkdir(parents=True)
            (staging / ".gitignore").write_text("*\n")
            (staging / file_moves.PLAN).write_text(json.dumps({c.path: c.deleted for c in changes}))
            for name, there in (
                ("paths-before", [change for change in changes if not change.added]),
                ("paths-after", [change for change in changes if not change.deleted]),
            ):
                if (named := pathspecs(there)) is not None:
                    (notes / name).write_bytes(join_nul(named))
            _Intent(ref=ref, old=old, new=new).save(notes / "intent")
            programs = (sys.executable, file_moves.__file__)
            complaint = self.git.script(_SCRIPT, ref, old, new, source, notes, staging, *programs).complaint
        except (Transient, OSError):
            # If only the shell was killed, what it started is still at work.
            self.recover()
            raise
        self._conclude()
        return complaint

    def recover(self) -> None:
        """Finish or undo a move whose worker did not see its end. Raises `Transient` if it is still going on."""
        if not self._notes.exists():
            return
        if psutil.wait_procs(self._at_work(), _PATIENCE)[1] and self._at_work():
            raise Transient("checkout_blocked", f"An earlier landing is still updating {self.git.path}.")
        self._conclude()

    def _conclude(self) -> None:
        notes, staging, checkout = self._notes, str(self._staging), str(self.git.path)
        intent, lock = _Intent.load(notes / "intent"), self.git_dir / "index.lock"
        if intent and (notes / "index").exists():
            self._unlock_branch(intent)
            head = self.git.look_up("rev-parse", "--verify", "--quiet", "HEAD").text
            if head == intent.old:
                file_moves.undo(checkout, staging)
            elif head == intent.new and self._index_is_untouched():
                (notes / "index").replace(self.git_dir / "index")
        if intent and not (notes / "index").exists() and Path(staging, file_moves.MOVES).exists():
            file_moves.remove_emptied_folders(checkout, staging)
        if lock.is_symlink() and lock.readlink() == notes / "index":
            lock.unlink()
        (notes / "intent").unlink(missing_ok=True)
        for folder in (staging, notes):
            shutil.rmtree(folder, ignore_errors=True)

    def _index_is_untouched(self) -> bool:
        moved = (self._staging / file_moves.MOVES).exists()
        return moved and (self.git_dir / "index").read_bytes() == (self._notes / "index-before").read_bytes()

    def _unlock_branch(self, intent: _Intent) -> None:
        """A git that was killed leaves the new commit in the branch's lock, and HEAD's lock empty."""
        lock = self.git.path / self.git("rev-parse", "--git-path", f"{intent.ref}.lock").text
        with suppress(FileNotFoundError, NotADirectoryError):
            if lock.read_text().strip() == intent.new:
                (self.git_dir / "HEAD.lock").unlink(missing_ok=True)
                lock.unlink()

    def _at_work(self) -> list[psutil.Process]:
        file = self._notes / "group"
        if not file.exists() or file.stat().st_mtime < psutil.boot_time():
            return []
        group, found = file.read_text().strip(), []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if str(os.getpgid(process.pid)) == group and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found
