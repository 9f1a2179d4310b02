"""A person's own checkout of the target, which git will not push to, so it is moved in place."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from treeyard.base.faults import Transient
from treeyard.git.advance import Advance
from treeyard.git.mirror import Mirror
from treeyard.git.objects import PathChange, changes_between, pathspecs
from treeyard.git.push import Swap
from treeyard.git.repository import Repository, git_dir_of, split_nul

_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
    "BISECT_START": "bisect",
}
# These detach HEAD, and name the branch that they will go back to.
_WAYS_BACK = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")


@dataclass(frozen=True)
class UserCheckout:
    path: Path
    git_dir: Path

    @classmethod
    def of_target(cls, mirror: Mirror) -> "UserCheckout | None":
        """The worktree of a local repo, main or linked, that has the target checked out."""
        source, ref = mirror.repo.local_path, f"refs/heads/{mirror.branch}"
        if source is None or not source.is_dir():
            return None
        # With `safe.bareRepository`, git uses a bare repo only if it is named outright.
        env = {} if git_dir_of(source) else {"GIT_DIR": str(source)}
        listed = Repository(source, operator_config=True, env=env)("worktree", "list", "--porcelain", "-z")
        for record in os.fsdecode(listed.stdout).split("\0\0"):
            first, *facts = record.split("\0")
            path, attached = Path(first.removeprefix("worktree ")), f"branch {ref}" in facts
            # Of a repo whose git directory is elsewhere, as a submodule's is, git lists that directory.
            if not (path / ".git").exists() and git_dir_of(source) == path:
                path = source
            if not (attached or "detached" in facts) or not (git_dir := git_dir_of(path)):
                continue
            ways_back = [
                file.read_bytes().strip() for name in _WAYS_BACK if (file := git_dir / name).exists()
            ]
            if attached or {os.fsencode(ref), os.fsencode(mirror.branch)} & set(ways_back):
                return cls(path, git_dir)
        return None

    @property
    def git(self) -> Repository:
        return Repository(self.path, operator_config=True, env={"GIT_OPTIONAL_LOCKS": "0"})

    def busy(self) -> str | None:
        """Why nothing can land here now, whatever it changes."""
        doing = next((doing for name, doing in _OPERATIONS.items() if self._has(name)), None)
        return (
            doing
            and f"A {doing} is under way in {self.path}. Landing goes on when it is finished or aborted."
        )

    def _has(self, name: str) -> bool:
        # These two are refs, and a repo that keeps its refs in a reftable has no file for them.
        if name in ("CHERRY_PICK_HEAD", "REVERT_HEAD") and (self.git_dir / "reftable").is_dir():
            return bool(self._commit_of(name))
        return (self.git_dir / name).exists()

    def recover(self) -> None:
        """Finish or undo a landing that was cut short."""
        try:
            Advance(self.git, self.git_dir).recover()
        except OSError as error:
            message = f"Cannot clear up after a landing that was cut short in {self.path}: {error}"
            raise Transient("checkout_blocked", message) from error

    def edits(self, among: Sequence[PathChange] = ()) -> dict[str, str]:
        """Tracked paths with staged or unstaged changes, each with the object that the index holds.

        Given changes, it may leave out other paths, which spares git from looking at every file.
        """
        # A submodule's edits stop it from following its pointer, even if git was told not to show them.
        shown = ("--untracked-files=no", "--ignore-submodules=untracked")
        listed = self.git(
            "status", "--porcelain=v2", "-z", "--no-renames", *shown, "--", *(pathspecs(among) or ())
        )
        rows = (
            row.split(" ", 8 if row[0] == "1" else 10) for row in split_nul(listed.stdout) if row[0] in "1u"
        )
        return {row[-1]: row[7] if row[0] == "1" else "unmerged" for row in rows}

    def overlap(self, changes: Sequence[PathChange], edits: dict[str, str]) -> list[str]:
        """The person's files that these changes would overwrite. Git itself would not spare ignored ones."""
        leaving = {change.path for change in changes if change.deleted}
        found: set[str] = set()
        for change in changes:
            if change.path in edits:
                found |= {change.path} if edits[change.path] != change.blob else set()
            elif change.added:
                found |= set(self._occupants(change.path)) - leaving
        return sorted(found)

    def untracked_or_edited(self, paths: Sequence[str], edits: dict[str, str]) -> list[str]:
        tracked = set(split_nul(self.git("ls-files", "-z").stdout)) if set(paths) - edits.keys() else set()
        return [path for path in paths if path in edits or path not in tracked]

    def _occupants(self, path: str) -> Iterator[str]:
        for step in [*reversed(PurePosixPath(path).parents[:-1]), PurePosixPath(path)]:
            here = self.path / step
            if not os.path.lexists(here):
                return
            if here.is_symlink() or not here.is_dir():
                yield str(step)
                return
        for inner in (self.path / path).rglob("*"):
            if inner.is_symlink() or not inner.is_dir():
                yield str(inner.relative_to(self.path))

    def overlap_message(self, paths: Sequence[str]) -> str:
        more = f" and {len(paths) - 5} more" if len(paths) > 5 else ""
        return (
            f"Landing would overwrite uncommitted work in {self.path}: {', '.join(paths[:5])}{more}. "
            "It goes on when that is committed, stashed or moved away."
        )

    def swap(self, mirror: Mirror, ref: str, expected: str, tip: str) -> Swap:
        """Move the branch, the index and the files from `expected` to `tip`, keeping all else."""
        self.recover()
        if self._commit_of(ref) != expected:
            return Swap("stale", f"{ref} has moved in {self.path}.")
        try:
            complaint = self.busy() or self._advance(mirror, ref, expected, tip)
        except Transient as fault:
            complaint = fault.message
        now = self._commit_of(ref)
        return Swap("done") if now == tip else Swap("refused" if now == expected else "unclear", complaint)

    def _advance(self, mirror: Mirror, ref: str, expected: str, tip: str) -> str:
        """Returns what to say if the branch has not moved."""
        changes = changes_between(mirror.git, expected, tip)
        edits = self.edits(changes)
        if paths := self.overlap(changes, edits):
            return self.overlap_message(paths)
        # The person has staged any others already, just as they are to be.
        wanted = [change for change in changes if change.path not in edits]
        try:
            complaint = Advance(self.git, self.git_dir).run(mirror.path, ref, expected, tip, wanted)
        except OSError as error:
            complaint = str(error)
        return f"Cannot update the checkout at {self.path}: {complaint}"

    def _commit_of(self, ref: str) -> str:
        return self.git.look_up("rev-parse", "--verify", "--quiet", ref).text
