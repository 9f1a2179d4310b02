"""The person's own clone. None of its hooks runs, as the branch that is checked out may be an agent's."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from treeyard.git.address import address_of
from treeyard.git.config import parse_config
from treeyard.git.local_clone import LocalClone, config_env, shared_dir_of
from treeyard.git.repository import Repository
from treeyard.settings import RepoSettings, Settings
from treeyard_queue import InvalidInput

_MOST_BRANCHES = 200


@dataclass(frozen=True)
class Clone:
    git: Repository
    git_dir: Path
    """The one that all its worktrees share."""

    @classmethod
    def around(cls, folder: Path, settings: Settings, otherwise: Path | None = None) -> "Clone":
        """`otherwise` is the clone to use if `folder` is in none."""
        if folder.resolve().is_relative_to(settings.state.workspaces.resolve()):
            message = "Run this in your own clone. In a task's workspace, git would obey the agent's config."
            raise InvalidInput("not_a_repo", message)
        off = [("core.hooksPath", os.devnull), ("core.fsmonitor", "false")]
        git = Repository(folder, operator_config=True, env=config_env(off) | {"GIT_NO_REPLACE_OBJECTS": "1"})
        found = git.attempt("rev-parse", "--path-format=absolute", "--git-common-dir")
        if not found.ok and otherwise and otherwise.is_dir():
            return cls.around(otherwise, settings)
        if not found.ok:
            raise InvalidInput(
                "not_a_repo", f"Run this in your clone of the repo. In {folder}: {found.complaint}"
            )
        # `core.hooksPath` does not switch off the hooks that the config defines.
        hooks = parse_config(git.look_up("config", "-z", "--get-regexp", r"^hook\..+\.command$").stdout)
        off += [(f"{key.removesuffix('command')}enabled", "false") for key, _ in hooks]
        return cls(replace(git, env={**git.env, **config_env(off)}), Path(found.text).resolve())

    def borrowing(self, objects: Path) -> Repository:
        """Git in the clone, which can also read the objects of another folder."""
        quoted = '"{}"'.format(str(objects).replace("\\", "\\\\").replace('"', '\\"'))
        return replace(self.git, env={**self.git.env, "GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted})

    def is_itself(self, repo: RepoSettings) -> bool:
        shared = shared_dir_of(repo.url)
        return shared is not None and shared.resolve() == self.git_dir

    def is_clone_of(self, repo: RepoSettings) -> bool:
        urls = filter(None, map(self._url_of, self.git("remote").text.split()))
        return self.is_itself(repo) or address_of(repo.url) in map(address_of, urls)

    def repo_for(self, settings: Settings, name: str | None) -> RepoSettings:
        """A config that only points at a fleet has no repos. The clone's `origin` then stands for the task's."""
        if name and name in settings.repos | settings.former_names:
            return settings.repo_named(name)
        if not settings.repos and (origin := self._url_of("origin")):
            return RepoSettings(url=origin, gates={})
        raise InvalidInput("unknown_repo", f"The config has no [repos.{name or 'NAME'}] table. Add one.")

    def shares_history(self, commit: str, objects: Path) -> bool:
        recent = ("--sort=-committerdate", f"--count={_MOST_BRANCHES}", "refs/heads", "refs/remotes")
        tips = self.git("for-each-ref", "--format=%(objectname)", *recent).text.split()
        return bool(tips) and self.borrowing(objects).attempt("merge-base", commit, *tips).ok

    def _url_of(self, remote: str) -> str | None:
        local = LocalClone.at(str(self.git_dir.parent if self.git_dir.name == ".git" else self.git_dir))
        return local.url_of(remote) if local else None
