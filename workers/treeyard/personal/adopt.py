"""Registering worktrees that something else made."""

from dataclasses import dataclass
from pathlib import Path

from treeyard.personal.config import UserSettings
from treeyard.personal.project import Checkout, Project
from treeyard.personal.registry import Worktree, WorktreeRecord, projects, read_record, remember
from treeyard_queue.errors import InvalidInput, TreeyardError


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
