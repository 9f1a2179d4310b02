"""A repo on this host that Treeyard fetches from, and what its own config says of the servers behind it."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from treeyard.git.config import is_true, parse_config
from treeyard.git.repository import Repository, git_dir_of, read_line

_TRANSPORT = re.compile(r"(?:credential|http|url|protocol|ssh|lfs)\..+|core\.(?:sshcommand|askpass|gitproxy)")


def folder_of(url: str) -> Path | None:
    if url.startswith("file://"):
        return Path(unquote(urlsplit(url).path))
    return Path(url) if url.startswith("/") else None


def shared_dir_of(url: str) -> Path | None:
    """The git directory that has the objects of a repo on this host. Found without starting git."""
    if (folder := folder_of(url)) is None:
        return None
    git_dir = git_dir_of(folder) or folder
    if (git_dir / "commondir").is_file():
        git_dir = (git_dir / read_line(git_dir / "commondir")).resolve()
    return git_dir if (git_dir / "objects").is_dir() else None


def config_env(settings: Sequence[tuple[str, str]], after: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Settings for git, after those that the operator gave it the same way. `ps` does not show them."""
    first = int(after.get("GIT_CONFIG_COUNT") or 0)
    env = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings, first):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env


@dataclass(frozen=True)
class LocalClone:
    folder: Path
    git_dir: Path
    settings: Sequence[tuple[str, str]]

    @classmethod
    def at(cls, url: str) -> "LocalClone | None":
        folder, git_dir = folder_of(url), shared_dir_of(url)
        if folder is None or git_dir is None:
            return None
        listed = Repository(git_dir, operator_config=True, env={"GIT_DIR": os.devnull})(
            "config", "-z", "--list", "--includes", "--file", git_dir / "config"
        )
        return cls(folder, git_dir, parse_config(listed.stdout))

    @property
    def git(self) -> Repository:
        # A work tree is named because the one in a submodule's config may be gone.
        env = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.git_dir)}
        return Repository(self.git_dir, operator_config=True, env=env)

    def get(self, key: str) -> str | None:
        return dict(self.settings).get(key)

    @property
    def bare(self) -> bool:
        return is_true(self.get("core.bare")) and self.folder.resolve() == self.git_dir.resolve()

    @property
    def transport(self) -> list[tuple[str, str]]:
        """Its ways of reaching servers, such as a credential helper that only this clone has."""
        return [(key, value) for key, value in self.settings if _TRANSPORT.fullmatch(key)]

    def url_of(self, remote: str) -> str | None:
        url = self.get(f"remote.{remote}.url")
        relative = url is not None and ":" not in url.partition("/")[0]
        return os.path.normpath(self.folder / url) if url and relative else url

    def remote_of(self, branch: str) -> str:
        """The remote that a person on this branch pulls from."""
        named = self.get(f"branch.{branch}.remote")
        return named if named and self.url_of(named) else "origin"

    @property
    def promisors(self) -> list[str]:
        """Where a partial clone gets the objects that it left out."""
        marked = (
            found[1]
            for key, value in self.settings
            if (found := re.fullmatch(r"remote\.(.+)\.promisor", key)) and is_true(value)
        )
        names = dict.fromkeys([*marked, self.get("extensions.partialclone") or ""])
        return [url for name in names if (url := self.url_of(name))]
