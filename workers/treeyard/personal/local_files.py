"""What the main checkout has that no commit brings: git-crypt's keys, git hooks, and files such as `.env`."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from treeyard.disk.clone import clone
from treeyard.ecosystems.reconstructible import find_ignored
from treeyard.git.repository import join_nul, split_nul
from treeyard.personal.project import Checkout, Project

INCLUDE_FILE = ".worktreeinclude"
_PATHS_PER_CALL = 1000


def lend_keys(project: Project, checkout: Checkout) -> None:
    """git-crypt looks in the worktree's own git directory. Through a link, `git-crypt lock` would delete them."""
    if (keys := project.git_dir / "git-crypt").is_dir():
        shutil.copytree(keys, checkout.git_dir / keys.name, symlinks=True)


def included(main: Checkout) -> list[str]:
    """As in Claude Code's own worktrees: the ignored files that `.worktreeinclude` matches."""
    if not (main.path / INCLUDE_FILE).is_file():
        return []
    # Dependency folders are left out, where a pattern such as `.env` would match many packages' files.
    places, found = find_ignored(main.git).durable, []
    # Git would take a file whose lines end in CR alone for one line.
    with tempfile.NamedTemporaryFile(buffering=0) as rules:
        rules.write(b"\n".join((main.path / INCLUDE_FILE).read_bytes().splitlines()))
        for at in range(0, len(places), _PATHS_PER_CALL):
            found += _untracked(main, places[at : at + _PATHS_PER_CALL], "-i", f"--exclude-from={rules.name}")
    return found


def git_hooks(main: Checkout, new: Path, say: Callable[[str], None]) -> list[str]:
    """Git reads a relative `core.hooksPath`, such as husky's, from each worktree, and says nothing if it is missing."""
    named = main.git.attempt("config", "--type=path", "core.hooksPath").text
    folder = os.path.normpath(named)
    if folder == "." or os.path.isabs(folder) or not (main.path / folder).is_dir():
        return []
    if folder.split("/")[0] not in ("..", ".git"):
        return _untracked(main, [folder])
    if not (new / folder).is_dir():
        say(
            f"No git hook will run here: core.hooksPath is {named}, which only the main checkout has. Make it absolute."
        )
    return []


def _untracked(main: Checkout, places: Iterable[str], *options: str) -> list[str]:
    listing = main.git("ls-files", "-z", "-o", *options, "--", *places, env={"GIT_LITERAL_PATHSPECS": "1"})
    # A final slash marks another repo.
    return [path for path in split_nul(listing.stdout) if not path.endswith("/")]


def copy_files(
    source: Path, checkout: Checkout, paths: Iterable[str], say: Callable[[str], None]
) -> list[str]:
    """Copy those that the worktree lacks, and return them."""
    copied = []
    for path in (path for path in paths if not os.path.lexists(checkout.path / path)):
        try:
            clone(source, checkout.path, [path], copy=True)
            copied.append(path)
        except OSError as error:
            say(f"Cannot copy {path}: {error.strerror}.")
    return copied


def copy_ignored(source: Path, checkout: Checkout, paths: list[str], say: Callable[[str], None]) -> list[str]:
    """Only what the worktree's own commit ignores too, or the next `git add -A` could commit a secret."""
    if not (paths := [path for path in paths if not os.path.lexists(checkout.path / path)]):
        return []
    # Git refuses the whole list for one path behind a link.
    direct = [p for p in paths if (checkout.path / p).parent.resolve() == (checkout.path / p).parent]
    asked = checkout.git.attempt("check-ignore", "--no-index", "-z", "--stdin", stdin=join_nul(direct))
    ignored = split_nul(asked.stdout)
    if left := sorted(set(paths).difference(ignored)):
        say(f"Not copied, as this commit does not ignore them: {in_brief(left)}.")
    return copy_files(source, checkout, ignored, say)


def in_brief(paths: list[str]) -> str:
    return ", ".join(paths) if len(paths) <= 5 else f"{', '.join(paths[:3])} and {len(paths) - 3:,} more"
