"""The per-user config, and the part of a project's `treeyard.toml` that applies to its worktrees."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import platformdirs

from treeyard.git.repository import Repository
from treeyard.personal.project import Project
from treeyard.personal.trust import REVOKED, digest_of, set_trust, trusted_digest
from treeyard.settings import (
    CONFIG_NAME,
    Command,
    DiskSettings,
    Hooks,
    RepoSettings,
    Settings,
    find_config,
    shown,
)
from treeyard.settings.loading import read_config
from treeyard.settings.values import LocalPath
from treeyard_queue.errors import TreeyardError
from treeyard_queue.model import Words, Written
from treeyard_queue.units import Duration, Timeout


class UserSettings(Written):
    background_maintenance: bool = True
    """Whether `create` and `adopt` start maintenance in the background."""
    maintenance_interval: Timeout = 300
    """Time between passes. A volume below its floor gets a pass sooner."""
    seed_wait: Duration = 30
    """How long `create` waits for a sibling whose outputs are being written."""
    reconstructible: Words = ()
    """Ignored folders, in every repo, that are cloned and may be evicted."""
    home: LocalPath | None = None
    """Holds the list of repos and what maintenance remembers. Default: under `XDG_STATE_HOME`."""
    disk: DiskSettings = DiskSettings()

    @property
    def state(self) -> Path:
        return (self.home or platformdirs.user_state_path("treeyard")) / "worktrees"


def user_config_file() -> Path:
    return platformdirs.user_config_path("treeyard") / "workspace.toml"


def load_user_settings() -> UserSettings:
    file = user_config_file()
    return read_config(UserSettings, file if file.exists() else None)


def named_config(given: Path | None) -> Path | None:
    """The `treeyard.toml` of `--config` or `TREEYARD_CONFIG`."""
    return find_config(given) if given or os.environ.get("TREEYARD_CONFIG") else None


Ask = Callable[["ProjectConfig"], bool]
"""Asks the person whether to trust a config."""


@dataclass(frozen=True)
class ProjectConfig:
    users_list: tuple[str, ...]
    """The per-user config's `reconstructible`."""
    file: Path | None = None
    repo: str = ""
    declared: RepoSettings = field(default_factory=lambda: RepoSettings.model_construct(gates={}))
    """What the file says, trusted or not. Take commands to run from `hooks` and `setup`, and folders from `listed`."""
    digest: str | None = None
    distrust: str | None = None
    """Why it may not be acted on, and what to do about it."""

    @property
    def trusted(self) -> bool:
        return not (self.distrust and (self.commands or self.declared.reconstructible))

    @property
    def listed(self) -> tuple[str, ...]:
        """Ignored folders that may be deleted as if a tool had made them."""
        return self.users_list + (self.declared.reconstructible if self.trusted else ())

    @property
    def hooks(self) -> Hooks:
        return self.declared.hooks if self.trusted else Hooks()

    @property
    def setup(self) -> Command | None:
        return self.declared.setup if self.trusted else None

    @property
    def commands(self) -> dict[str, str]:
        """All that it would run on the host for a worktree."""
        hooks = self.declared.hooks
        named = {"setup": self.declared.setup, "acquire": hooks.acquire, "release": hooks.release}
        return {name: shown(command) for name, command in named.items() if command}

    def asking(self, project: Project, ask: Ask | None) -> "ProjectConfig":
        """Trusted from now on, if it was not and the person agrees."""
        if self.trusted or not (self.file and ask and ask(self)):
            return self
        set_trust(project, self.file, self.digest)
        return replace(self, distrust=None)


def project_config(
    project: Project, user: UserSettings, named: Path | None = None, *, remembered: Path | None = None
) -> ProjectConfig:
    """The file is looked for from the main checkout: an agent may have edited the copy in a worktree.

    To name a file is to trust it for that one command. `remembered` was named to an earlier one.
    """
    main = project.main
    chosen = named or (remembered if remembered and remembered.exists() else None)
    file = chosen or next(
        (f / CONFIG_NAME for f in (main, *main.parents) if (f / CONFIG_NAME).is_file()), None
    )
    if file is None:
        return ProjectConfig(user.reconstructible)
    if chosen is None and file.stat().st_uid not in (os.getuid(), 0):
        raise TreeyardError(
            "untrusted_config",
            f"{file} belongs to another user, and its hooks would run as you. Pass --config to accept it.",
        )
    digest, settings = digest_of(file), read_config(Settings, file)
    if (name := _repo_for(main, file, settings)) is None:
        return ProjectConfig(user.reconstructible)
    if digest_of(file) != digest:
        raise TreeyardError("invalid_config", f"{file} changed while it was being read. Try again.")
    repo, distrust = settings.repos[name], None if named else _distrust(project, file, digest)
    return ProjectConfig(user.reconstructible, file, name, repo, digest, distrust)


def trust_own_config(folder: Path, file: Path) -> None:
    """For a file that `init` has just written for the repo around `folder`."""
    set_trust(Project.around(folder), file, digest_of(file))


def _distrust(project: Project, file: Path, digest: str | None) -> str | None:
    """A file that is in no checkout is the user's own: no clone or pull can have put it there."""
    trusted = trusted_digest(project, file)
    own = not any(os.path.lexists(folder / ".git") for folder in file.parents)
    if trusted == REVOKED:
        state = "is no longer trusted"
    elif own or (trusted and trusted == digest):
        return None
    else:
        state = "has changed since you trusted it" if trusted else "is not trusted yet"
    return f"{file} {state}. Read it, then run `treeyard workspace trust`."


def _repo_for(main: Path, file: Path, settings: Settings) -> str | None:
    mine = [name for name, repo in settings.repos.items() if repo.local_path == main]
    if not mine:
        remotes = Repository(main, operator_config=True).attempt(
            "config", "--get-regexp", r"^remote\..*\.url$"
        )
        urls = {_bare(line.partition(" ")[2]) for line in remotes.text.splitlines()}
        alone = len(settings.repos) == 1 and file.parent == main
        mine = [name for name, repo in settings.repos.items() if alone or _bare(repo.url) in urls]
    return mine[0] if mine else None


def _bare(url: str) -> str:
    return url.removeprefix("file://").rstrip("/").removesuffix(".git")
