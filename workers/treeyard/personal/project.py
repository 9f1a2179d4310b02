"""The user's repo and its checkouts, as git knows them."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from treeyard.base.locks import Lock, hold
from treeyard.base.tree import names_in
from treeyard.git.repository import Repository, git_dir_of, read_line, split_nul
from treeyard_queue.errors import InvalidInput, TreeyardError


@dataclass(frozen=True)
class Checkout:
    path: Path
    git_dir: Path

    @property
    def git(self) -> Repository:
        """Both folders are spelt out, so that a missing `.git` file cannot lead git to a repo above."""
        env = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.path), "GIT_OPTIONAL_LOCKS": "0"}
        return Repository(self.path, operator_config=True, env=env)

    @property
    def lock_file(self) -> Path:
        """Of a linked worktree. Shared by those who clone from it; exclusive to make, evict or remove it."""
        return self.git_dir / "treeyard.lock"

    @property
    def intact(self) -> bool:
        """Whether the folder is there, and still belongs to this git directory."""
        return git_dir_of(self.path) == self.git_dir

    @property
    def branch(self) -> str | None:
        named = Repository(self.git_dir, operator_config=True, env={"GIT_DIR": "."})
        return named.attempt("symbolic-ref", "-q", "HEAD").text.removeprefix("refs/heads/") or None

    @contextmanager
    def with_scratch_index(self) -> Iterator[Repository]:
        """Git on a copy of the index, for commands that write to it. `git diff` is one."""
        with TemporaryDirectory(prefix="treeyard-") as scratch:
            with suppress(FileNotFoundError):
                shutil.copy2(self.git_dir / "index", scratch)
            yield replace(self.git, env={**self.git.env, "GIT_INDEX_FILE": f"{scratch}/index"})


@dataclass(frozen=True)
class Project:
    git_dir: Path
    """The one that all its worktrees share."""
    main: Path
    """The main checkout, or the repo itself where it is bare."""

    @classmethod
    def around(cls, folder: Path) -> "Project":
        if not folder.is_dir():
            raise InvalidInput("not_a_repo", f"{folder} is not a folder.")
        git = Repository(folder, operator_config=True)
        found = git.attempt("rev-parse", "--path-format=absolute", "--git-common-dir")
        if not found.ok:
            raise InvalidInput("not_a_repo", f"Run this inside a git repo. In {folder}: {found.complaint}")
        git_dir = Path(found.text).resolve()
        if git_dir.name == ".git":
            return cls(git_dir, git_dir.parent)
        # A submodule, a bare repo, or one made with --separate-git-dir.
        named = git.attempt("config", "--file", git_dir / "config", "core.worktree")
        candidates = [git_dir / named.text] if named.ok else [folder.resolve(), *folder.resolve().parents]
        return cls(git_dir, next((c.resolve() for c in candidates if git_dir_of(c) == git_dir), git_dir))

    @classmethod
    def around_if_any(cls, folder: Path) -> "Project | None":
        with suppress(InvalidInput):
            return cls.around(folder)
        return None

    @property
    def releases(self) -> Path:
        """Has a folder for each worktree whose `release` hook has yet to succeed."""
        return self.git_dir / "treeyard-releases"

    def pending_releases(self) -> list[Path]:
        return [self.releases / name for name in names_in(self.releases, folders_only=True)]

    @property
    def git(self) -> Repository:
        return Repository(self.git_dir, operator_config=True, env={"GIT_DIR": str(self.git_dir)})

    def linked(self) -> list[Checkout]:
        """Every linked worktree that git has registered, whether or not its folder is still there."""
        found = []
        for note in sorted(self.git_dir.glob("worktrees/*/gitdir")):
            with suppress(OSError):
                found.append(Checkout((note.parent / read_line(note)).parent.resolve(), note.parent))
        return found

    def checkouts(self) -> list[Checkout]:
        """The intact ones, the main checkout first."""
        return [each for each in (Checkout(self.main, self.git_dir), *self.linked()) if each.intact]

    def linked_at(self, path: Path) -> Checkout:
        if path == self.main:
            raise TreeyardError("main_checkout", f"{path} is the main checkout, which Treeyard leaves alone.")
        for checkout in self.linked():
            if checkout.path == path:
                return checkout
        raise TreeyardError(
            "not_a_worktree",
            f"{path} is not the top of a linked worktree. `git worktree list` shows those; "
            "after moving one by hand, run `git worktree repair` in it.",
        )

    def users_of(self, branch: str) -> list[Path]:
        """The worktrees that have a branch checked out."""
        users, path = [], Path()
        for field in split_nul(self.git("worktree", "list", "--porcelain", "-z").stdout):
            if field.startswith("worktree "):
                path = Path(field.removeprefix("worktree ")).resolve()
            elif field == f"branch refs/heads/{branch}":
                users.append(path)
        return users

    def alone(self) -> Lock:
        """Git's worktree commands trip over each other's half-written files, so ours take turns."""
        return hold(self.git_dir / "treeyard.lock")

    def exclude(self, pattern: str) -> None:
        """Keep something that we make out of `git status`, without editing a tracked file. Needs `alone`."""
        file = self.git_dir / "info" / "exclude"
        file.parent.mkdir(exist_ok=True)
        with file.open("a+", errors="surrogateescape") as handle:
            handle.seek(0)
            text = handle.read()
            if pattern not in text.splitlines():
                handle.write("\n" * (text[-1:] not in ("", "\n")) + f"{pattern}\n")
