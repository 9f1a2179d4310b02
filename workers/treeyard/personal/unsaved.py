"""Work that exists only in one worktree."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from treeyard.base.tree import names_in
from treeyard.git.repository import Repository, git_dir_of
from treeyard.hooks.env_file import ENV_FILE
from treeyard.personal.project import Checkout, Project
from treeyard.personal.provided import Provided
from treeyard.personal.registry import Worktree
from treeyard.personal.trust import digest_of
from treeyard.personal.unsaved_files import Unsaved, UnsavedFiles


def unsaved_work(worktree: Worktree, listed: Sequence[str]) -> list[Unsaved]:
    """All that `remove` would destroy and that cannot be made again."""
    checkout, provided = worktree.checkout, Provided.of(worktree.checkout)
    found: list[Unsaved] = []
    if checkout.intact:
        intact = provided.intact(checkout.path, worktree.project.main)
        if worktree.record.env_file and digest_of(checkout.path / ENV_FILE) == worktree.record.env_file:
            intact.add(ENV_FILE)
        found += _files(UnsavedFiles(checkout, listed, intact, provided.outputs), "")
    if any((checkout.git_dir / name).is_dir() for name in ("rebase-merge", "rebase-apply")):
        found.append(Unsaved("operation", "a rebase is half done"))
    return [*found, *_commits(worktree), *_submodule_commits(checkout.git_dir / "modules", provided.commits)]


def doomed_branch(worktree: Worktree) -> str | None:
    """The branch that goes with the worktree: ours, still there, and not in use by another checkout."""
    project, branch = worktree.project, worktree.record.own_branch
    if branch and project.git.attempt("show-ref", "-q", "--verify", f"refs/heads/{branch}").ok:
        return branch if set(project.users_of(branch)) <= {worktree.path} else None
    return None


def has_own_commits(project: Project, branch: str) -> bool:
    return any(_log(project.git_dir, f"refs/heads/{branch}", *_not_elsewhere(branch)))


def _not_elsewhere(branch: str | None) -> list[str]:
    return ["--not", *([f"--exclude={branch}"] if branch else []), "--branches", "--tags", "--remotes"]


def _files(files: UnsavedFiles, prefix: str) -> Iterator[Unsaved]:
    root = files.checkout.path
    yield from (replace(each, item=prefix + each.item) for each in files.find())
    for path in files.submodules:
        if git_dir := git_dir_of(root / path):
            inside = {each.removeprefix(f"{path}/") for each in files.provided if each.startswith(f"{path}/")}
            yield from _files(UnsavedFiles(Checkout(root / path, git_dir), (), inside), f"{prefix}{path}/")
            if git_dir.is_relative_to(root):
                yield from _unpushed(git_dir, prefix + path, ())
        else:
            yield from (Unsaved("untracked", f"{prefix}{path}/{name}") for name in names_in(root, path))


def _commits(worktree: Worktree) -> Iterator[Unsaved]:
    branch = doomed_branch(worktree)
    tips = [
        "HEAD",
        "--glob=refs/worktree",
        *_left_behind(worktree.checkout.git_dir),
        *([f"refs/heads/{branch}"] if branch else []),
    ]
    yield from _hidden_reflog(worktree.checkout.git_dir)
    yield from _log(worktree.checkout.git_dir, *tips, *_not_elsewhere(branch))


def _left_behind(git_dir: Path) -> set[str]:
    """Detached heads that were switched away from. Only the reflog, which goes with the worktree, has them.

    Git logs no switch to an orphan branch. It shows in what comes next: a first commit, or a move from elsewhere.
    """
    left, at, place = set(), "", None
    for commit, why in _reflog(git_dir):
        move = re.match(r"checkout: moving from (\S+) to (\S+)", why)
        if move and re.fullmatch(r"[0-9a-f]{40,}", move[1]):
            left.add(move[1])
        elif why.startswith("commit (initial)") or (move and place not in (None, move[1])):
            left.add(at)
        at, place = commit, move[2] if move else place
    if at and _has_no_head(git_dir):
        left.add(at)
    return left - {""}


def _reflog(git_dir: Path) -> Iterator[tuple[str, str]]:
    """Each move of HEAD, oldest first: where to, and why."""
    lines, form = [], r"[0-9a-f]+ ([0-9a-f]+) [^\t]*\t(.*)"
    # The file, where there is one, since git shows no reflog from an orphan branch.
    with suppress(FileNotFoundError):
        lines = (git_dir / "logs/HEAD").read_text(errors="replace").split("\n")
    if (git_dir / "reftable").is_dir() and not _has_no_head(git_dir):
        logged = _git(git_dir)("log", "-g", "--no-show-signature", "--format=%H %gs", "HEAD", "--")
        lines, form = logged.text.split("\n")[::-1], r"([0-9a-f]+) (.*)"
    return ((move[1], move[2]) for line in lines if (move := re.match(form, line)))


def _hidden_reflog(git_dir: Path, where: str = "") -> Iterator[Unsaved]:
    is_reftable = (git_dir / "reftable").is_dir()
    if is_reftable and _has_no_head(git_dir) and _git(git_dir).look_up("reflog", "exists", "HEAD").ok:
        advice = "Switch to another, so that git can show what was left behind"
        yield Unsaved("operation", f"HEAD is on a branch with no commit{where}. {advice}")


def _has_no_head(git_dir: Path) -> bool:
    return not _git(git_dir).look_up("rev-parse", "--quiet", "--verify", "HEAD").ok


def _submodule_commits(modules: Path, provided: Sequence[str]) -> Iterator[Unsaved]:
    """A worktree has its own clone of each submodule, inside the git directory that goes with it."""
    for folder, below, files in os.walk(modules):
        if "HEAD" in files and "objects" in below:
            below[:] = [name for name in below if name == "modules"]
            yield from _unpushed(Path(folder), os.path.relpath(folder, modules), provided)


def _unpushed(git_dir: Path, name: str, provided: Sequence[str]) -> Iterator[Unsaved]:
    # A tag that was fetched may be on no remote branch either, so only one on a commit made here counts.
    made = {new for new, why in _reflog(git_dir) if not why.startswith(("clone", "checkout", "reset"))}
    tagged = _git(git_dir)("rev-list", "--tags", "--not", "--remotes").text.split() if made else []
    tips = made.intersection(tagged) | made.intersection(_left_behind(git_dir))
    yield from _hidden_reflog(git_dir, f" (in {name})")
    for each in _log(git_dir, *tips, "--exclude=refs/tags/*", "--all", "--not", "--remotes", *provided):
        yield Unsaved("commit", f"{each.item} (in {name})")


def _git(git_dir: Path) -> Repository:
    # A work tree is named because the one in a submodule's config may be gone.
    return Repository(git_dir, operator_config=True, env={"GIT_DIR": str(git_dir), "GIT_WORK_TREE": "."})


def _log(git_dir: Path, *revisions: str) -> Iterator[Unsaved]:
    listing = _git(git_dir)(
        "rev-list", "--ignore-missing", "--no-commit-header", "--format=%h %s", *revisions, "--"
    )
    return (Unsaved("commit", line) for line in listing.text.split("\n") if line)
