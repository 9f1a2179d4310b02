"""Files and nested repos that exist only in one checkout."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from treeyard.base.tree import MAX_DEPTH, names_in
from treeyard.disk.mtimes import with_parents
from treeyard.disk.nested_repos import repos_in
from treeyard.ecosystems.evidence import is_cache, made_by_a_tool
from treeyard.ecosystems.reconstructible import find_ignored
from treeyard.git.repository import join_nul, split_nul
from treeyard.personal.project import Checkout

_NO_HOOKS = ("-c", "core.hooksPath=/dev/null")


@dataclass(frozen=True)
class Unsaved:
    kind: Literal["changed", "untracked", "ignored", "commit", "operation"]
    item: str


@dataclass
class UnsavedFiles:
    checkout: Checkout
    listed: Sequence[str]
    provided: set[str]
    """Files that are still as `create` left them."""
    from_setup: Sequence[str] = ()
    submodules: list[str] = field(default_factory=list)
    """Known once `find` has run. What is in them is left to the caller."""
    _tracked: list[str] = field(default_factory=list)
    _disposable: dict[str, bool] = field(default_factory=dict)

    def find(self) -> Iterator[Unsaved]:
        status, ignored = self._status(), find_ignored(self.checkout.git, self.listed)
        for path, code in status.items():
            if code != "??":
                yield from [] if code == " M" and path in self.provided else [Unsaved("changed", path)]
            elif self._is_untracked_work(path):
                yield Unsaved("untracked", path)
        for path in ignored.durable:
            yield from (Unsaved("ignored", each) for each in self._work_in(path))
        for path in (path for repos in ignored.repos.values() for path in repos):
            yield Unsaved("ignored", f"{path}/")
        seen = {path.rstrip("/") for path in (*ignored.outputs, *ignored.durable)}
        seen |= {path.rstrip("/") for path, code in status.items() if code == "??"}
        for path in _unseen(self.checkout.path, seen.union(self.submodules)):
            yield Unsaved("untracked", path)

    def _status(self) -> dict[str, str]:
        root = self.checkout.path
        with self.checkout.with_scratch_index() as git:
            entries = [
                (e[0], e[2:8], e.partition("\t")[2]) for e in split_nul(git("ls-files", "-zvs").stdout)
            ]
            # `git status` keeps quiet about edits to files that are marked assume-unchanged or skip-worktree.
            if hidden := [p for tag, _, p in entries if tag not in "HM" and os.path.lexists(root / p)]:
                for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
                    git(*_NO_HOOKS, "update-index", flag, "-z", "--stdin", stdin=join_nul(hidden))
            status = git("status", "--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=dirty")
        self._tracked = [path for _, _, path in entries]
        self.submodules = [path for _, mode, path in entries if mode == "160000"]
        # A file that was taken out of the index is listed twice, and the first time says more.
        found: dict[str, str] = {}
        for entry in split_nul(status.stdout):
            found.setdefault(entry[3:], entry[:2])
        return found

    def _is_untracked_work(self, path: str) -> bool:
        if path.endswith("/"):
            return bool(self._work_in(path))
        return bool(self._work_in(path)) and not any(map(self._is_disposable, with_parents([path]) - {path}))

    def _is_disposable(self, folder: str) -> bool:
        if folder not in self._disposable:
            root = self.checkout.path
            tools = is_cache(root, f"{folder}/") or (
                folder in self.from_setup and made_by_a_tool(root, folder)
            )
            self._disposable[folder] = tools and not self._is_tracked(folder) and not repos_in(root, folder)
        return self._disposable[folder]

    def _is_tracked(self, folder: str) -> bool:
        """People write to such a folder, even if a tool does too."""
        return any(path.startswith(f"{folder}/") for path in self._tracked)

    def _work_in(self, path: str) -> list[str]:
        """The path, unless it holds nothing but caches and provided files. Of a cache, the repos in it."""
        root = self.checkout.path
        if not path.endswith("/"):
            return [] if path in self.provided or is_cache(root, path) else [path]
        if is_cache(root, path):
            return [f"{repo}/" for repo in repos_in(root, path.rstrip("/"))]
        if path.count("/") > MAX_DEPTH or not os.access(root / path, os.R_OK | os.X_OK):
            return [path]
        folders = set(names_in(root, path, folders_only=True))
        inside = (path + name + "/" * (name in folders) for name in names_in(root, path))
        return [path] if any(map(self._work_in, inside)) else []


def _unseen(root: Path, seen: set[str]) -> Iterator[str]:
    """Git passes over a `.git` in a folder that has tracked files, or in one that is no valid repo.

    It also passes over a folder that it cannot read.
    """
    unreadable: list[OSError] = []
    for folder, below, files in os.walk(root, onerror=unreadable.append):
        path = folder[len(f"{root}/") :]
        if path and ".git" in (*below, *files):
            below.clear()
            yield f"{path}/.git"
        below[:] = [name for name in below if name != ".git" and os.path.join(path, name) not in seen]
    for error in unreadable:
        if not isinstance(error, FileNotFoundError):
            yield f"{os.path.relpath(error.filename, root)}/"
