"""The per-user config, and the part of a project's `treeyard.toml` that applies to its worktrees."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from treeyard.git.repository import Repository
from treeyard.settings import CONFIG_NAME, DiskSettings, Hooks, Settings, find_config
from treeyard.settings.loading import read_config
from treeyard.settings.schema import LocalPath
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


@dataclass(frozen=True)
class ProjectConfig:
    listed: tuple[str, ...]
    hooks: Hooks
    repo: str = ""
    settings: Settings | None = None


def project_config(main: Path, user: UserSettings, config: Path | None = None) -> ProjectConfig:
    """The file is looked for from the main checkout: an agent may have edited the copy in a worktree."""
    file = config or next(
        (f / CONFIG_NAME for f in (main, *main.parents) if (f / CONFIG_NAME).is_file()), None
    )
    if file is None:
        return ProjectConfig(user.reconstructible, Hooks())
    if config is None and file.stat().st_uid not in (os.getuid(), 0):
        raise TreeyardError(
            "untrusted_config",
            f"{file} belongs to another user, and its hooks would run as you. Pass --config to accept it.",
        )
    settings = read_config(Settings, file)
    mine = [name for name, repo in settings.repos.items() if repo.local_path == main]
    if not mine:
        remotes = Repository(main, operator_config=True).attempt(
            "config", "--get-regexp", r"^remote\..*\.url$"
        )
        urls = {_bare(line.partition(" ")[2]) for line in remotes.text.splitlines()}
        alone = len(settings.repos) == 1 and file.parent == main
        mine = [name for name, repo in settings.repos.items() if alone or _bare(repo.url) in urls]
    if not mine:
        return ProjectConfig(user.reconstructible, Hooks())
    repo = settings.repos[mine[0]]
    return ProjectConfig(user.reconstructible + repo.reconstructible, repo.hooks, mine[0], settings)


def _bare(url: str) -> str:
    return url.removeprefix("file://").rstrip("/").removesuffix(".git")
