"""Work that exists only in one worktree."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from treeyard.base.tree import names_in
from treeyard.ecosystems.reconstructible import find_ignored
from treeyard.git.repository import Repository, git_dir_of, join_nul, split_nul
from treeyard.hooks.env_file import ENV_FILE
from treeyard.personal.project import Checkout
from treeyard.personal.registry import Worktree


@dataclass(frozen=True)
class Unsaved:
    kind: Literal["changed", "untracked", "ignored", "commit", "operation"]
    item: str


def unsaved_work(worktree: Worktree, listed: Sequence[str]) -> list[Unsaved]:
    """All that `remove` would destroy and that cannot be made again."""
    checkout = worktree.checkout
    found = list(_files(checkout, listed, "")) if checkout.intact else []
    if worktree.record.env_file:
        from treeyard.personal.hooks import digest_of  # Slow to import, and seldom needed.

        if digest_of(checkout.path / ENV_FILE) == worktree.record.env_file:
            found = [each for each in found if each.item != ENV_FILE]
    if any((checkout.git_dir / name).is_dir() for name in ("rebase-merge", "rebase-apply")):
        found.append(Unsaved("operation", "a rebase is half done"))
    return [*found, *_commits(worktree), *_submodule_commits(checkout.git_dir / "modules")]


def doomed_branch(worktree: Worktree) -> str | None:
    """The branch that goes with the worktree: ours, still there, and not in use by another checkout."""
    project, branch = worktree.project, worktree.record.own_branch
    if branch and project.git.attempt("show-ref", "-q", "--verify", f"refs/heads/{branch}").ok:
        return branch if set(project.users_of(branch)) <= {worktree.path} else None
    return None


def _files(checkout: Checkout, listed: Sequence[str], prefix: str) -> Iterator[Unsaved]:
    with checkout.with_scratch_index() as git:
        entries = [(e[0], e[2:8], e.partition("\t")[2]) for e in split_nul(git("ls-files", "-zvs").stdout)]
        # `git status` keeps quiet about edits to files that are marked assume-unchanged or skip-worktree.
        if hidden := [p for tag, _, p in entries if tag not in "HM" and os.path.lexists(checkout.path / p)]:
            for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
                git("update-index", flag, "-z", "--stdin", stdin=join_nul(hidden))
        status = git("status", "--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=dirty")
    for entry in split_nul(status.stdout):
        yield Unsaved("untracked" if entry.startswith("??") else "changed", prefix + entry[3:])
    for path in find_ignored(checkout.git, listed).durable:
        yield Unsaved("ignored", prefix + path)
    for path in (path for _, mode, path in entries if mode == "160000"):
        if git_dir := git_dir_of(checkout.path / path):
            yield from _files(Checkout(checkout.path / path, git_dir), (), f"{prefix}{path}/")
            if git_dir.is_relative_to(checkout.path):
                yield from _unpushed(git_dir, prefix + path)
        else:
            yield from (Unsaved("untracked", f"{prefix}{path}/{n}") for n in names_in(checkout.path, path))


def _commits(worktree: Worktree) -> Iterator[Unsaved]:
    branch = doomed_branch(worktree)
    tips = ["HEAD", "--glob=refs/worktree", *([f"refs/heads/{branch}"] if branch else [])]
    others = [*([f"--exclude={branch}"] if branch else []), "--branches", "--tags", "--remotes"]
    yield from _log(worktree.checkout.git_dir, *tips, "--not", *others)


def _submodule_commits(modules: Path) -> Iterator[Unsaved]:
    """A worktree has its own clone of each submodule, inside the git directory that goes with it."""
    for folder, below, files in os.walk(modules):
        if "HEAD" in files and "objects" in below:
            below[:] = [name for name in below if name == "modules"]
            yield from _unpushed(Path(folder), os.path.relpath(folder, modules))


def _unpushed(git_dir: Path, name: str) -> Iterator[Unsaved]:
    for each in _log(git_dir, "--exclude=refs/tags/*", "--all", "--not", "--remotes"):
        yield Unsaved("commit", f"{each.item} (in {name})")


def _log(git_dir: Path, *revisions: str) -> Iterator[Unsaved]:
    # A work tree is named because the one in a submodule's config may be gone.
    git = Repository(git_dir, operator_config=True, env={"GIT_DIR": str(git_dir), "GIT_WORK_TREE": "."})
    listing = git("rev-list", "--ignore-missing", "--no-commit-header", "--format=%h %s", *revisions, "--")
    return (Unsaved("commit", line) for line in listing.text.split("\n") if line)
