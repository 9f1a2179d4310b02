"""Making a worktree: room, branch, checkout and seed, hook. A failure undoes all of it."""

import os
import re
import unicodedata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from treeyard.base.locks import hold
from treeyard.base.tree import delete, names_in
from treeyard.disk.space import space_on
from treeyard.git.repository import Repository
from treeyard.personal.background import start_background_maintenance
from treeyard.personal.config import ProjectConfig, UserSettings, project_config
from treeyard.personal.project import Checkout, Project
from treeyard.personal.registry import Worktree, WorktreeRecord, remember, worktrees_of
from treeyard.personal.seed import Seeder, SeedReport
from treeyard_queue.errors import InvalidInput, TreeyardError
from treeyard_queue.units import format_size

MAX_SLUG_BYTES = 200


@dataclass(frozen=True)
class CreateRequest:
    name: str
    base: str = "HEAD"
    path: Path | None = None
    detach: bool = False
    config: Path | None = None


def slug_of(name: str) -> str:
    """A name that is safe as a branch and as a folder, on filesystems that ignore case too."""
    slug = re.sub(r"(?:[^\w.]|\.{2,})+", "-", unicodedata.normalize("NFKC", name).lower()).strip("-.")
    slug = re.sub(r"\.lock$", "-lock", slug)
    if slug in ("", "head") or len(slug.encode()) > MAX_SLUG_BYTES:
        raise InvalidInput(
            "invalid_name",
            f"{name[:60]!r} cannot name a workspace. Use letters or digits, at most {MAX_SLUG_BYTES} bytes "
            "of them, and not HEAD.",
        )
    return slug


def default_folder(project: Project) -> Path:
    if (project.main / ".claude").is_dir():
        return project.main / ".claude" / "worktrees"
    name = project.main.name.removesuffix(".git") if project.main == project.git_dir else project.main.name
    return project.main.parent / f"{name}-worktrees"


def create(
    folder: Path, request: CreateRequest, user: UserSettings, say: Callable[[str], None]
) -> tuple[Worktree, SeedReport]:
    """Make a worktree of the repo around `folder`."""
    slug, project = slug_of(request.name), Project.around(folder)
    config = project_config(project.main, user, request.config)
    commit = _commit_of(folder, request.base)
    path = (folder / request.path.expanduser() if request.path else default_folder(project) / slug).resolve()
    _make_room(path, user)
    remember(project, user)
    named = str(request.config) if request.config else None
    record = WorktreeRecord(name=slug, own_branch=None if request.detach else slug, ready=False, config=named)
    worktree = Worktree(project, _add(project, path, commit, record.own_branch), record)
    try:
        with hold(worktree.checkout.lock_file):
            worktree.save()
            seeded = _fill(worktree, commit, config, user, say)
            if config.hooks.acquire:
                from treeyard.personal.hooks import acquire  # Slow to import, and seldom needed.

                worktree = acquire(worktree, config)
            worktree = replace(worktree, record=worktree.record.but(ready=True))
            worktree.save()
    except BaseException:
        _undo(worktree)
        raise
    say(seeded.summary)
    start_background_maintenance(user)
    return worktree, seeded


def find_or_create(
    folder: Path, request: CreateRequest, user: UserSettings, say: Callable[[str], None]
) -> Worktree:
    """An agent that is started again under the same name goes on where it was."""
    for worktree in worktrees_of(Project.around(folder)):
        if (
            worktree.record.name == slug_of(request.name)
            and worktree.record.ready
            and worktree.checkout.intact
        ):
            worktree.touch()
            start_background_maintenance(user)
            return worktree
    return create(folder, request, user, say)[0]


def _commit_of(folder: Path, base: str) -> str:
    git = Repository(folder, operator_config=True)
    found = git.attempt("rev-parse", "-q", "--verify", "--end-of-options", f"{base}^{{commit}}")
    if not found.ok or not found.text.isalnum():
        problem = "The repo has no commits yet" if base == "HEAD" else f"{base!r} is not a commit here"
        raise InvalidInput("unknown_base", f"{problem}. Give --base a branch, a tag or a commit.")
    return found.text


def _make_room(path: Path, user: UserSettings) -> None:
    if not space_on(path, user.disk.floor).low:
        return
    from treeyard.personal.upkeep import make_room  # Slow to import, and seldom needed.

    make_room(path, user)
    if (now := space_on(path, user.disk.floor)).low:
        raise TreeyardError(
            "disk_budget",
            f"{format_size(now.free)} is free after evicting, and the floor is {format_size(now.floor)}. "
            "Free some space, remove a workspace, or lower `disk.floor`.",
            free_bytes=now.free,
            floor_bytes=now.floor,
        )


def _add(project: Project, path: Path, commit: str, branch: str | None) -> Checkout:
    with project.alone():
        if os.path.lexists(path) and (names_in(path) or not path.is_dir()):
            raise TreeyardError("path_exists", f"{path} exists already. Choose another --name or --path.")
        if branch and project.git.attempt("show-ref", "-q", "--verify", f"refs/heads/{branch}").ok:
            raise TreeyardError(
                "branch_exists",
                f"The branch {branch} exists already. Choose another --name; --base {branch} builds on it.",
            )
        on = ("--no-track", "-b", branch) if branch else ("--detach",)
        try:
            project.git("worktree", "add", "-q", "--no-checkout", *on, path, commit)
        except TreeyardError:
            # Git makes the branch first, and leaves it when the rest fails.
            if branch:
                project.git.attempt("update-ref", "-d", f"refs/heads/{branch}", commit)
            raise
        if path.is_relative_to(project.main / ".claude" / "worktrees"):
            project.exclude("/.claude/worktrees/")
        return project.linked_at(path)


def _fill(
    worktree: Worktree, commit: str, config: ProjectConfig, user: UserSettings, say: Callable[[str], None]
) -> SeedReport:
    checkout = worktree.checkout
    with ThreadPoolExecutor(1) as beside:
        checking_out = beside.submit(checkout.git, "reset", "-q", "--hard", "--no-recurse-submodules")
        seeded = Seeder(worktree.project, checkout, config.listed, user.seed_wait, say, beside).seed(commit)
        checking_out.result()
    # What `git worktree add` would have done, had it made the checkout.
    git = Repository(checkout.path, operator_config=True)
    hook = git.attempt(
        "hook", "run", "--ignore-missing", "post-checkout", "--", "0" * len(commit), commit, "1"
    )
    if not hook.ok:
        say(f"The repo's post-checkout hook failed: {hook.complaint}")
    if (checkout.path / ".gitmodules").exists():
        say("Submodules start empty, as in any new worktree. Run `git submodule update --init` there.")
    return seeded


def _undo(worktree: Worktree) -> None:
    project, path = worktree.project, worktree.path
    with suppress(OSError, TreeyardError):
        delete(path.parent, path.name)
        with project.alone():
            project.git("worktree", "remove", "--force", path)
            if worktree.record.own_branch:
                project.git("branch", "-q", "-D", worktree.record.own_branch)
