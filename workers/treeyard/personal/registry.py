"""Which worktrees are Treeyard's.

A worktree's record lies in its own git directory, so it follows `git worktree move`, goes with
`git worktree remove`, and can never be taken for a later worktree at the same path.
The user's state folder only lists the repos.
"""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from treeyard.base.stored import Stored
from treeyard.personal.config import ProjectConfig, UserSettings, project_config
from treeyard.personal.project import Checkout, Project
from treeyard_queue.errors import InvalidInput, TreeyardError


class SetupResult(Stored):
    """Says that these folders are all that `setup` made, here or in the worktree that they were copied from."""

    command: str
    outputs: tuple[str, ...]


class WorktreeRecord(Stored):
    expendable = True

    name: str
    asked: str | None = None
    """The name as it was given to `create`. The first release did not keep it."""
    adopted: bool = False
    own_branch: str | None = None
    """The branch that `create` made, which is the only one that `remove` deletes."""
    ready: bool = True
    """False until `create` has run to its end."""
    config: str | None = None
    """A `treeyard.toml` that was named, not found."""
    setup: SetupResult | None = None
    acquire_skipped: bool = False
    """The config was not trusted when `create` ran, so there is nothing to release."""
    acquired: dict[str, str] = {}
    env_file: str | None = None
    """A digest of the `.env.test` that we wrote. While it holds, the file is nobody's work."""


def record_file(checkout: Checkout) -> Path:
    return checkout.git_dir / "treeyard.json"


def read_record(checkout: Checkout) -> WorktreeRecord | None:
    return WorktreeRecord.load(record_file(checkout))


@dataclass(frozen=True)
class Worktree:
    project: Project
    checkout: Checkout
    record: WorktreeRecord

    @property
    def path(self) -> Path:
        return self.checkout.path

    def config(self, user: UserSettings, config: Path | None = None) -> ProjectConfig:
        remembered = Path(self.record.config) if self.record.config else None
        return project_config(self.project, user, config, remembered=remembered)

    def save(self) -> None:
        self.record.save(record_file(self.checkout))

    def touch(self) -> None:
        """The record's mtime is when the worktree was last seen in use."""
        with suppress(OSError):
            os.utime(record_file(self.checkout))


class _KnownRepo(Stored):
    expendable = True

    git_dir: str
    main: str


def remember(project: Project, user: UserSettings) -> None:
    file = user.state / "repos" / f"{hashlib.sha256(bytes(project.git_dir)).hexdigest()[:16]}.json"
    entry = _KnownRepo(git_dir=str(project.git_dir), main=str(project.main))
    if _KnownRepo.load(file) != entry:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        entry.save(file)


def projects(user: UserSettings) -> list[Project]:
    """A repo that is not there is passed over but not forgotten: its volume may be mounted again."""
    entries = filter(None, map(_KnownRepo.load, user.state.glob("repos/*.json")))
    found = (Project(Path(entry.git_dir), Path(entry.main)) for entry in entries)
    return sorted((project for project in found if os.path.isdir(project.git_dir)), key=lambda p: p.main)


def worktrees_of(project: Project) -> list[Worktree]:
    return [Worktree(project, each, record) for each in project.linked() if (record := read_record(each))]


def all_worktrees(user: UserSettings) -> list[Worktree]:
    return [worktree for project in projects(user) for worktree in worktrees_of(project)]


def worktree_at(path: Path, user: UserSettings) -> Worktree:
    """By path, even where the folder has gone."""
    if known := next((each for each in all_worktrees(user) if each.path == path), None):
        return known
    if not path.is_dir():
        raise TreeyardError("not_a_worktree", f"No workspace is at {path}. See `treeyard workspace list`.")
    project = Project.around(path)
    checkout = project.linked_at(path)
    if record := read_record(checkout):
        return Worktree(project, checkout, record)
    raise TreeyardError(
        "not_adopted", f"{path} was made elsewhere. Run `treeyard workspace adopt` on it first."
    )


@dataclass(frozen=True)
class Adopted:
    path: Path
    branch: str | None
    already: bool


def adopt(path: Path, user: UserSettings, config: Path | None = None) -> Adopted:
    project = Project.around(path)
    checkout = project.linked_at(path)
    if not checkout.intact:
        raise TreeyardError("not_a_worktree", f"{path} has lost its .git file. Run `git worktree repair`.")
    return _register(project, checkout, user, config)


def adopt_all(folder: Path, user: UserSettings, config: Path | None = None) -> list[Adopted]:
    """Every linked worktree of the repo around `folder`. Outside a repo, those of every repo seen before."""
    try:
        found = [Project.around(folder)]
    except InvalidInput:
        if not (found := projects(user)):
            raise
    return [_register(p, each, user, config) for p in found for each in p.linked() if each.intact]


def _register(project: Project, checkout: Checkout, user: UserSettings, config: Path | None) -> Adopted:
    remember(project, user)
    with project.alone():
        if not (already := read_record(checkout) is not None):
            record = WorktreeRecord(
                name=checkout.path.name, adopted=True, config=str(config) if config else None
            )
            Worktree(project, checkout, record).save()
    return Adopted(checkout.path, checkout.branch, already)
