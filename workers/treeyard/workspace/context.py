"""One repo on one host."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from treeyard.base.home import Home
from treeyard.base.secrecy import is_for_setup_alone
from treeyard.git.mirror import Mirror
from treeyard.sandbox import Refusal, Sandbox
from treeyard.settings import RepoSettings, Settings


@dataclass(frozen=True)
class RepoContext:
    """All that the workspaces of one repo on one host have in common."""

    settings: Settings
    name: str
    sandbox: Sandbox
    on_refusal: Callable[[str, Refusal], None] = lambda _role, _refusal: None
    """Hears of each host that a command is refused, with the role of that command."""

    @property
    def repo(self) -> RepoSettings:
        return self.settings.repo_named(self.name)

    @property
    def home(self) -> Home:
        return self.settings.state

    @property
    def setup_env(self) -> dict[str, str]:
        return {name: os.environ[name] for name in self.repo.setup_env if name in os.environ}

    @property
    def setup_secrets(self) -> tuple[str, ...]:
        """The variables of `setup_env` that an agent's code must not meet. Another host may set one that we lack."""
        return tuple(
            name for name in self.repo.setup_env if is_for_setup_alone(name, os.environ.get(name, ""))
        )

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror.of(self.home, self.repo)
