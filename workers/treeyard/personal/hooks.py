"""The project's `acquire` and `release` hooks for a worktree. They run in the config's folder."""

import hashlib
from dataclasses import replace
from pathlib import Path

from treeyard.hooks.env_file import ENV_FILE, write_env_file
from treeyard.hooks.resource import PendingRelease, Resource, hook_env
from treeyard.personal.config import ProjectConfig
from treeyard.personal.registry import Worktree
from treeyard_queue.errors import TreeyardError


def acquire(worktree: Worktree, config: ProjectConfig) -> Worktree:
    """Run `acquire`, and put what it prints in `.env.test`. If it fails, `release` undoes what it began."""
    resource = _resource(worktree, config)
    try:
        values = resource.acquire(_env(worktree, config))
    except BaseException:
        resource.release(PendingRelease.load(resource.file))
        raise
    record, file = worktree.record.but(acquired=values), worktree.path / ENV_FILE
    if values and not file.exists():
        with worktree.project.alone():
            if not worktree.checkout.git.attempt("check-ignore", "-q", ENV_FILE).ok:
                worktree.project.exclude(f"/{ENV_FILE}")
        write_env_file(worktree.path, values)
        record = record.but(env_file=digest_of(file))
    return replace(worktree, record=record)


def release(worktree: Worktree, config: ProjectConfig) -> None:
    """It runs for an adopted worktree too, for which `acquire` never did."""
    assert config.hooks.release
    env = worktree.record.acquired | _env(worktree, config)
    # Not written down first, since this is how a person frees a full disk.
    pending = PendingRelease(repo=config.repo, release=config.hooks.release, env=env)
    if complaint := _resource(worktree, config).release(pending):
        raise TreeyardError("release_failed", f"The release hook failed: {complaint}")


def digest_of(file: Path) -> str | None:
    if not file.is_file():
        return None
    with file.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def _resource(worktree: Worktree, config: ProjectConfig) -> Resource:
    assert config.settings is not None
    return Resource(config.hooks, config.settings.folder, worktree.checkout.git_dir / "treeyard-release.json")


def _env(worktree: Worktree, config: ProjectConfig) -> dict[str, str]:
    return hook_env(config.repo, worktree.record.name, worktree.path, bytes(worktree.checkout.git_dir))
