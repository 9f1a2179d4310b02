"""What every command takes from this host. Surveyed once, since workers fork for each job."""

import os
import pwd
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from treeyard.base.tree import open_parent, opened
from treeyard.sandbox.host import environment, shared_paths
from treeyard.sandbox.host.editable import editables
from treeyard.sandbox.host.registries import NPM_LOGINS, Registries
from treeyard.sandbox.host.toolchains import Toolchains, real
from treeyard.sandbox.protocol import Job
from treeyard.settings import Settings


class HostSurvey:
    def __init__(self, settings: Settings) -> None:
        self.environ = dict(os.environ)
        self.homes = [real(os.path.expanduser("~"))]
        """The operator's: by HOME, and by the account."""
        self.user = "treeyard"
        with suppress(KeyError):
            account = pwd.getpwuid(os.geteuid())
            self.homes.append(real(account.pw_dir))
            self.user = account.pw_name
        self.checkouts = [real(repo.local_path) for repo in settings.repos.values() if repo.local_path]
        self.tools = Toolchains(self.environ, self.homes[0], [*self.checkouts, real(settings.state.path)])
        for program in _named_programs(settings):
            self.tools.add_program(program)
        self.editables = editables(self.tools.pythons, self.checkouts)
        self.env = environment.inherited(settings, self.environ) | self.tools.env
        self.registries = Registries(
            self.environ, self.homes[0], with_proxies=not settings.sandbox.is_filtered
        )
        self.source_variables = environment.sources(self.environ)
        for path in self.registries.paths:
            self.tools.add(path)
        self.withheld = (
            *dict.fromkeys(self.registries.withheld),
            *environment.withheld_logins(self.environ),
        )
        self._home_files = self.registries.files | self.tools.home_files
        self._settings = settings

    def env_for(self, job: Job, home: Path, tmp: Path) -> dict[str, str]:
        env = environment.for_command(self._settings, self.env, job.env, home, tmp)
        if self.registries.npm_variables & env.keys():
            return {"NPM_CONFIG_GLOBALCONFIG": str(home / NPM_LOGINS), **env}
        return env

    def prepare(self, job: Job) -> None:
        """Ready a job's folders, whatever an earlier command did to them."""
        for mount in job.mounts:
            with suppress(OSError):
                if mount.writable and (mode := mount.source.stat().st_mode) & 0o700 != 0o700:
                    mount.source.chmod(mode | 0o700)
            if mount.name == "home" and job.network:
                shared_paths.put_links(
                    mount.source, shared_paths.links_in_home(self._settings.sandbox, self.homes[0])
                )
                self._add_config_files(mount.source, mount.lower)

    def beside(self, job: Job) -> shared_paths.Links:
        """Treeyard's own git work needs none."""
        return shared_paths.links_beside(self._settings.sandbox, job.checkout) if job.network else {}

    def _add_config_files(self, home: Path, lower: Path | None) -> None:
        """Add the config files that a private HOME lacks. It is the agent's, so no link in it is followed."""
        for name, text in self._home_files.items():
            if os.path.lexists(home / name) or (lower and os.path.lexists(lower / name)):
                continue
            with (
                suppress(OSError),
                open_parent(home, name, create=True) as (folder, leaf),
                opened(leaf, os.O_WRONLY | os.O_CREAT | os.O_EXCL, folder) as file,
            ):
                os.write(file, text.encode())


def _named_programs(settings: Settings) -> Iterator[Path]:
    """The programs that the config's commands start by absolute path. Never their arguments."""
    commands = [agent.command for agent in settings.agents.values()]
    for repo in settings.repos.values():
        commands += [repo.setup, repo.warm, *(gate.command for gate in repo.command_gates.values())]
    for command in filter(None, commands):
        with suppress(ValueError):
            first = shlex.split(command)[0] if isinstance(command, str) else command[0]
            if first.startswith("/"):
                yield Path(first)
