"""Work that exists only in one worktree."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from treeyard.base.tree import MAX_DEPTH, names_in
from treeyard.disk.mtimes import with_parents
from treeyard.disk.nested_repos import repos_in
from treeyard.ecosystems.evidence import is_cache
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
    root, ignored = checkout.path, find_ignored(checkout.git, listed)
    for entry in split_nul(status.stdout):
        if not entry.startswith("??"):
            yield Unsaved("changed", prefix + entry[3:])
        elif not _in_a_cache(root, entry[3:]):
            yield Unsaved("untracked", prefix + entry[3:])
    for path in ignored.durable:
        yield from (Unsaved("ignored", prefix + each) for each in _work_in(root, path))
    for path in (path for repos in ignored.repos.values() for path in repos):
        yield Unsaved("ignored", f"{prefix}{path}/")
    submodules = [path for _, mode, path in entries if mode == "160000"]
    for path in _unseen_repos(
        root, {*submodules, *ignored.outputs, *(p.rstrip("/") for p in ignored.durable)}
    ):
        if f"?? {path}/" not in split_nul(status.stdout):
            yield Unsaved("untracked", f"{prefix}{path}/.git")
    for path in submodules:
        if git_dir := git_dir_of(checkout.path / path):
            yield from _files(Checkout(checkout.path / path, git_dir), (), f"{prefix}{path}/")
            if git_dir.is_relative_to(checkout.path):
                yield from _unpushed(git_dir, prefix + path)
        else:
            yield from (Unsaved("untracked", f"{prefix}{path}/{n}") for n in names_in(checkout.path, path))


def _in_a_cache(root: Path, path: str) -> bool:
    folders = [f"{folder}/" for folder in with_parents([path]) - {path}]
    return not path.endswith("/") and any(
        is_cache(root, each) and not repos_in(root, each.rstrip("/")) for each in (path, *folders)
    )


def _work_in(root: Path, path: str) -> list[str]:
    """An ignored path, unless it holds nothing but caches. Of a cache, the repos in it."""
    if not path.endswith("/"):
        return [] if is_cache(root, path) else [path]
    if is_cache(root, path):
        return [f"{repo}/" for repo in repos_in(root, path.rstrip("/"))]
    names, folders = names_in(root, path), set(names_in(root, path, folders_only=True))
    if path.count("/") > MAX_DEPTH or not os.access(root / path, os.R_OK | os.X_OK):
        return [path]
    return [path] if any(_work_in(root, path + name + "/" * (name in folders)) for name in names) else []


def _unseen_repos(root: Path, seen_to: set[str]) -> Iterator[str]:
    """Git passes over a `.git` in a folder that has tracked files, or in one that is no valid repo."""
    for folder, below, files in os.walk(root):
        path = folder[len(f"{root}/") :]
        if path and ".git" in (*below, *files):
            below.clear()
            yield path
        below[:] = [name for name in below if name != ".git" and os.path.join(path, name) not in seen_to]


def _commits(worktree: Worktree) -> Iterator[Unsaved]:
    branch = doomed_branch(worktree)
    tips = [
        "HEAD",
        "--glob=refs/worktree",
        *_left_behind(worktree.checkout.git_dir),
        *([f"refs/heads/{branch}"] if branch else []),
    ]
    others = [*([f"--exclude={branch}"] if branch else []), "--branches", "--tags", "--remotes"]
    yield from _log(worktree.checkout.git_dir, *tips, "--not", *others)


def _left_behind(git_dir: Path) -> set[str]:
    """Detached heads that were switched away from. Only the reflog, which goes with the worktree, has them."""
    return {old for old, _, why in _reflog(git_dir) if why.startswith(f"checkout: moving from {old} ")}


def _reflog(git_dir: Path) -> Iterator[tuple[str, str, str]]:
    """Each move of HEAD: from, to and why. `git reflog` has no format for the first."""
    with suppress(FileNotFoundError):
        for line in (git_dir / "logs/HEAD").read_text(errors="replace").split("\n"):
            if move := re.match(r"([0-9a-f]+) ([0-9a-f]+) [^\t]*\t(.*)", line):
                yield move[1], move[2], move[3]


def _submodule_commits(modules: Path) -> Iterator[Unsaved]:
    """A worktree has its own clone of each submodule, inside the git directory that goes with it."""
    for folder, below, files in os.walk(modules):
        if "HEAD" in files and "objects" in below:
            below[:] = [name for name in below if name == "modules"]
            yield from _unpushed(Path(folder), os.path.relpath(folder, modules))


def _unpushed(git_dir: Path, name: str) -> Iterator[Unsaved]:
    # A tag that was fetched may be on no remote branch either, so only one on a commit made here counts.
    made = {new for _, new, why in _reflog(git_dir) if not why.startswith(("clone", "checkout", "reset"))}
    tagged = _git(git_dir)("rev-list", "--tags", "--not", "--remotes").text.split() if made else []
    tips = made.intersection(tagged) | made.intersection(_left_behind(git_dir))
    for each in _log(git_dir, *tips, "--exclude=refs/tags/*", "--all", "--not", "--remotes"):
        yield Unsaved("commit", f"{each.item} (in {name})")


def _git(git_dir: Path) -> Repository:
    # A work tree is named because the one in a submodule's config may be gone.
    return Repository(git_dir, operator_config=True, env={"GIT_DIR": str(git_dir), "GIT_WORK_TREE": "."})


def _log(git_dir: Path, *revisions: str) -> Iterator[Unsaved]:
    listing = _git(git_dir)(
        "rev-list", "--ignore-missing", "--no-commit-header", "--format=%h %s", *revisions, "--"
    )
    return (Unsaved("commit", line) for line in listing.text.split("\n") if line)
