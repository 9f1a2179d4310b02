"""Making a worktree: room, branch, contents, hook. A failure undoes all of it."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from treeyard.base.locks import hold
from treeyard.base.tree import delete, names_in
from treeyard.disk.space import space_on
from treeyard.git.repository import Repository
from treeyard.personal.background import start_background_maintenance
from treeyard.personal.config import Ask, ProjectConfig, UserSettings, project_config
from treeyard.personal.contents import Contents, fill
from treeyard.personal.names import Naming, created_as, name_for, slug_of
from treeyard.personal.project import Checkout, Project
from treeyard.personal.registry import Worktree, WorktreeRecord, read_record, remember
from treeyard.personal.signals import interrupt, when_told_to_stop
from treeyard_queue.errors import InvalidInput, TreeyardError


@dataclass(frozen=True)
class CreateRequest:
    name: str
    base: str | None = None
    """Default: the branch of that name if there is one, else HEAD."""
    path: Path | None = None
    detach: bool = False
    config: Path | None = None
    setup: bool = True
    for_agent: bool = False
    """An agent's hook can pass no options, so it gets a workspace even if the name is in use or `setup` fails."""


@dataclass(frozen=True)
class Created:
    worktree: Worktree
    branch: str | None
    opened: bool
    """The branch was there before, here or on a remote."""
    trusted: bool
    contents: Contents


class _NameInUse(TreeyardError):
    def __init__(self, worktree: Worktree) -> None:
        state = "exists already" if worktree.record.ready and worktree.checkout.intact else "is not usable"
        advice = f"Choose another name, or run `treeyard workspace remove {worktree.record.name}`."
        super().__init__("path_exists", f"The workspace {worktree.path} {state}. {advice}")
        self.worktree = worktree


def default_folder(project: Project) -> Path:
    if (project.main / ".claude").is_dir():
        return project.main / ".claude" / "worktrees"
    name = project.main.name.removesuffix(".git") if project.main == project.git_dir else project.main.name
    return project.main.parent / f"{name}-worktrees"


def create(
    folder: Path,
    request: CreateRequest,
    user: UserSettings,
    say: Callable[[str], None],
    ask: Ask | None = None,
) -> Created:
    """Make a worktree of the repo around `folder`."""
    slug_of(request.name)
    project = Project.around(folder)
    config = project_config(project, user, request.config).asking(project, ask)
    path = (folder / request.path.expanduser()).resolve() if request.path else None
    _make_room(path or default_folder(project), user)
    remember(project, user)
    with when_told_to_stop(interrupt), ExitStack() as held:
        with project.alone():
            naming = _name(project, request)
            commit = naming.opens.commit if naming.opens else _commit_of(folder, request.base or "HEAD")
            path = path or (default_folder(project) / naming.name).resolve()
            branch = naming.opens.name if naming.opens else None if request.detach else naming.name
            record = WorktreeRecord(
                name=naming.name,
                asked=request.name,
                own_branch=None if naming.opens and not naming.opens.upstream else branch,
                ready=False,
                config=str(request.config) if request.config else None,
                acquire_skipped=not config.trusted and "acquire" in config.commands,
            )
            worktree = Worktree(project, _add(project, path, commit, naming, record.own_branch), record)
            held.enter_context(hold(worktree.checkout.lock_file))
            worktree.save()
        if naming.opens:
            say(
                f"Opened the branch {branch}"
                + ", which only a remote had" * bool(naming.opens.upstream)
                + "."
            )
        try:
            contents = fill(
                worktree, commit, config, user, say, setup=request.setup, strict=not request.for_agent
            )
            if config.hooks.acquire or config.hooks.release:
                from treeyard.personal.hooks import acquire  # Slow to import, and seldom needed.

                worktree = acquire(worktree, config)
            worktree = replace(worktree, record=worktree.record.but(ready=True, setup=contents.setup_result))
            worktree.save()
        except BaseException:
            _undo(worktree, config, user, say)
            raise
    for line in contents.summary():
        say(line)
    if not config.trusted:
        skipped = f"Not run: {', '.join(config.commands)}" if config.commands else "Not used: reconstructible"
        say(f"{skipped}. {config.distrust}")
    start_background_maintenance(user)
    return Created(worktree, branch, naming.opens is not None, config.trusted, contents)


def find_or_create(
    folder: Path, request: CreateRequest, user: UserSettings, say: Callable[[str], None]
) -> Worktree:
    """An agent that is started again under the same name goes on where it was."""
    if (found := created_as(Project.around(folder), request.name)) is None:
        try:
            return create(folder, request, user, say).worktree
        except _NameInUse as race:
            found = race.worktree
    # Waits for a `create` that is still running.
    with hold(found.checkout.lock_file, shared=True):
        record = read_record(found.checkout)
        if not (record and record.ready and found.checkout.intact):
            raise _NameInUse(found)
        found = replace(found, record=record.but(asked=request.name))
        if found.record != record:
            found.save()
    found.touch()
    start_background_maintenance(user)
    return found


def _name(project: Project, request: CreateRequest) -> Naming:
    if (found := created_as(project, request.name)) and not (request.path and request.detach):
        raise _NameInUse(found)
    based, folder = request.base is not None, default_folder(project)
    return name_for(
        project, request.name, folder, detach=request.detach, based=based, insist=request.for_agent
    )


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
            f"The disk is below its floor, even after evicting. {now.shortage} Removing a workspace helps too.",
            free_bytes=now.free,
            floor_bytes=now.floor,
        )


def _add(project: Project, path: Path, commit: str, naming: Naming, new_branch: str | None) -> Checkout:
    if os.path.lexists(path) and (names_in(path) or not path.is_dir()):
        raise TreeyardError("path_exists", f"{path} exists already. Choose another --name or --path.")
    if not new_branch:
        options, start = ([], naming.opens.name) if naming.opens else (["--detach"], commit)
    elif naming.opens and naming.opens.upstream:
        options, start = ["--track", "-b", new_branch], naming.opens.upstream
    else:
        options, start = ["--no-track", "-b", new_branch], commit
    try:
        project.git("worktree", "add", "-q", "--no-checkout", *options, "--", path, start)
    except TreeyardError:
        # Git makes the branch first, and leaves it when the rest fails.
        if new_branch:
            project.git.attempt("update-ref", "-d", f"refs/heads/{new_branch}", commit)
        raise
    if path.is_relative_to(project.main / ".claude" / "worktrees"):
        project.exclude("/.claude/worktrees/")
    return project.linked_at(path)


def _undo(worktree: Worktree, config: ProjectConfig, user: UserSettings, say: Callable[[str], None]) -> None:
    from treeyard.personal import hooks

    project, path, complaint = worktree.project, worktree.path, None
    try:
        if hooks.is_pending(worktree):
            hooks.release(worktree, config)
    except TreeyardError as error:
        complaint = error.message
    with suppress(OSError, TreeyardError):
        delete(path.parent, path.name)
        with project.alone():
            project.git("worktree", "remove", "--force", path)
            if worktree.record.own_branch:
                project.git("branch", "-q", "-D", worktree.record.own_branch)
    if complaint:
        start_background_maintenance(user)
        say(f"{complaint}\nUpkeep will try it again, and so does `treeyard workspace gc`.")
