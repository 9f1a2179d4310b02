"""The project's `acquire` and `release` hooks for a worktree. They run in the config's folder.

A pending release is kept in the repo's git directory, so it outlives a worktree that is removed by hand, or
while `release` fails. Upkeep then runs it.
"""

import fcntl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from treeyard.base.locks import Lock, try_hold
from treeyard.base.stored import Stored
from treeyard.base.tree import delete
from treeyard.hooks.env_file import ENV_FILE, write_env_file
from treeyard.hooks.resource import PendingRelease, Resource, hook_env
from treeyard.personal.config import ProjectConfig, UserSettings, project_config
from treeyard.personal.project import Checkout, Project
from treeyard.personal.registry import Worktree, read_record
from treeyard.personal.signals import interrupt, when_told_to_stop
from treeyard.personal.trust import digest_of
from treeyard.settings import Hooks
from treeyard_queue.errors import TreeyardError

_PENDING, _ORIGIN = "pending.json", "origin.json"
_GRACE = 3


class _Origin(Stored):
    """How to run a pending release once its config is gone, or no longer trusted."""

    config: str
    timeout: float


def acquire(worktree: Worktree, config: ProjectConfig) -> Worktree:
    """Run `acquire`, and put what it prints in `.env.test`. However it ends, `release` is then pending."""
    assert config.file
    folder = worktree.project.releases / worktree.checkout.git_dir.name
    with _turn(folder):
        # An earlier worktree of this name had the same id, so its release must not come after this.
        _run_pending(folder, config)
        resource = Resource(config.hooks, config.file.parent, folder / _PENDING)
        if config.hooks.release:
            _note_origin(folder, config)
        with _stopping_gently(resource):
            values = resource.acquire(_env(worktree, config))
    record, file = worktree.record.but(acquired=values), worktree.path / ENV_FILE
    if values and digest_of(file) in (None, record.env_file):
        with worktree.project.alone():
            if not worktree.checkout.git.attempt("check-ignore", "-q", ENV_FILE).ok:
                worktree.project.exclude(f"/{ENV_FILE}")
        write_env_file(worktree.path, values)
        record = record.but(env_file=digest_of(file))
    return replace(worktree, record=record)


@contextmanager
def _stopping_gently(resource: Resource) -> Iterator[None]:
    """On Ctrl-C, see the hook out: `release` may need what it prints. A second Ctrl-C does not wait."""
    timer, told = threading.Timer(_GRACE, resource.stop_hook), threading.Event()

    def react() -> None:
        if told.is_set() or not resource.hooks.release:
            interrupt()
        told.set()
        timer.start()

    try:
        with when_told_to_stop(react):
            yield
    finally:
        timer.cancel()
        if told.is_set():
            interrupt()


def is_pending(worktree: Worktree) -> bool:
    return (worktree.project.releases / worktree.checkout.git_dir.name / _PENDING).exists()


def release(worktree: Worktree, config: ProjectConfig) -> None:
    """Run the pending release, or else the config's, as for a worktree that was adopted."""
    folder, where = worktree.project.releases / worktree.checkout.git_dir.name, _env(worktree, config)
    with _turn(folder):
        if is_pending(worktree):
            complaint = _run_pending(folder, config, TREEYARD_WORKSPACE=where["TREEYARD_WORKSPACE"])
        elif config.file and (command := config.hooks.release):
            # Not written down first, since this is how a person frees a full disk.
            pending = PendingRelease(repo=config.repo, release=command, env=worktree.record.acquired | where)
            resource = Resource(config.hooks, config.file.parent, folder.with_name(f"{folder.name}.json"))
            if complaint := resource.release(pending):
                with suppress(OSError):
                    _note_origin(folder, config)
                    pending.save(folder / _PENDING)
        else:
            complaint = None
    if complaint:
        raise TreeyardError("release_failed", f"The release hook failed: {complaint}")


def release_abandoned(project: Project, user: UserSettings) -> list[str]:
    """Run what is pending for worktrees that are gone, or whose `create` was killed. Returns the complaints."""
    complaints = []
    for folder in project.pending_releases():
        checkout = Checkout(project.main, project.git_dir / "worktrees" / folder.name)
        if getattr(read_record(checkout), "ready", False):
            continue
        with ExitStack() as held, suppress(FileNotFoundError):
            if checkout.git_dir.exists():
                if not (lock := try_hold(checkout.lock_file)):
                    continue
                held.enter_context(lock)
            was_there = checkout.git_dir.exists()
            held.enter_context(_turn(folder))
            if checkout.git_dir.exists() != was_there or getattr(read_record(checkout), "ready", False):
                continue
            if complaint := _run_pending(folder, _present_config(project, user, folder)):
                complaints.append(f"The release hook failed for {folder.name} of {project.main}: {complaint}")
    return complaints


def _present_config(project: Project, user: UserSettings, folder: Path) -> ProjectConfig:
    """It may hold a mended hook."""
    with suppress(TreeyardError):
        if origin := _Origin.load(folder / _ORIGIN):
            return project_config(project, user, remembered=Path(origin.config))
    return ProjectConfig(())


def _run_pending(folder: Path, config: ProjectConfig, **env: str) -> str | None:
    pending, origin = PendingRelease.load(folder / _PENDING), _Origin.load(folder / _ORIGIN)
    if pending and origin:
        # The command that was written down was trusted when `acquire` ran.
        file = config.file if config.file and config.hooks.release else Path(origin.config)
        hooks = config.hooks if config.hooks.release else Hooks(timeout=origin.timeout)
        if not file.parent.is_dir():
            return f"{file.parent}, where it runs, is gone"
        if complaint := Resource(hooks, file.parent, folder / _PENDING).release(
            pending.but(env=pending.env | env)
        ):
            return complaint
    delete(folder.parent, folder.name)
    return None


def _note_origin(folder: Path, config: ProjectConfig) -> None:
    folder.mkdir(exist_ok=True)
    _Origin(config=str(config.file), timeout=config.hooks.timeout).save(folder / _ORIGIN)


def _turn(folder: Path) -> Lock:
    """The hooks of one worktree, and of a later one with its name, take turns."""
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    return Lock(folder.with_name(f"{folder.name}.lock"), fcntl.LOCK_EX, temporary=True)


def _env(worktree: Worktree, config: ProjectConfig) -> dict[str, str]:
    return hook_env(config.repo, worktree.record.name, worktree.path, bytes(worktree.checkout.git_dir))
