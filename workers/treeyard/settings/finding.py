"""Finding a project's config from any of its worktrees. It reads git's own files, as starting git is slow.

A linked worktree may have no copy of the config, or one that its branch has edited. Going by that copy would
mean another home and another queue, so the main checkout's is looked for first.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from treeyard.settings.homes import home_with_work, known_configs

CONFIG_NAME = "treeyard.toml"


@dataclass(frozen=True)
class Worktree:
    top: Path
    shared: Path
    """The git directory that all the repo's worktrees share."""
    linked: bool

    @classmethod
    def at(cls, folder: Path) -> "Worktree | None":
        git_dir = folder / ".git"
        with suppress(OSError):
            if git_dir.is_file():
                git_dir = _path_in(git_dir, "gitdir: ")
            if (git_dir / "commondir").is_file():
                return cls(folder, _path_in(git_dir / "commondir"), linked=True)
            if (git_dir / "HEAD").exists():
                return cls(folder, git_dir.resolve(), linked=False)
        return None

    @property
    def main(self) -> Path | None:
        """The main checkout. A bare repo has none, and a git directory that is kept apart does not name it."""
        return self.shared.parent if self.shared.name == ".git" else None


def find_config(given: Path | None = None) -> Path | None:
    """The file named by `--config` or `TREEYARD_CONFIG`, else that of the project around the current folder."""
    if named := given or os.environ.get("TREEYARD_CONFIG"):
        return Path(named).expanduser().resolve()
    return config_around(Path.cwd())


def config_around(here: Path) -> Path | None:
    """The file may be missing, if it was the project's before the main checkout moved to a branch without it."""
    own = _nearest(here)
    for worktree in _worktrees_around(here):
        inside = own is not None and own.is_relative_to(worktree.top)
        if own and not worktree.linked and inside:
            return own
        if (worktree.linked or not own) and (shared := _shared_config(worktree, here)):
            # A worktree that has run tasks from a home of its own keeps it.
            apart = own and inside and home_with_work(own) not in (None, home_with_work(shared))
            return own if apart else shared
        if inside:
            break
    return own


def _shared_config(worktree: Worktree, here: Path) -> Path | None:
    within = here.relative_to(worktree.top)
    in_main = worktree.main / within if worktree.linked and worktree.main else None
    if in_main and (found := _nearest(in_main)):
        return found
    used = [
        file
        for file in known_configs()
        if (other := next(_worktrees_around(file.parent), None))
        and other.shared == worktree.shared
        and within.is_relative_to(file.parent.relative_to(other.top))
        and (file.is_file() or (worktree.linked and not other.linked))
    ]
    return min(used, key=lambda file: (home_with_work(file) is None, file), default=None)


def _nearest(folder: Path) -> Path | None:
    return next((f / CONFIG_NAME for f in (folder, *folder.parents) if (f / CONFIG_NAME).is_file()), None)


def _worktrees_around(folder: Path) -> Iterator[Worktree]:
    """Innermost first: a submodule is within its superproject."""
    return filter(None, map(Worktree.at, (folder, *folder.parents)))


def _path_in(file: Path, prefix: str = "") -> Path:
    return (file.parent / os.fsdecode(file.read_bytes()).rstrip("\r\n").removeprefix(prefix)).resolve()
