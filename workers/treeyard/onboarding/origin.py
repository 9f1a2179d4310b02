"""`init`: the forge that a checkout's `origin` is on."""

import re
from dataclasses import dataclass

from treeyard.forges.recognise import recognise
from treeyard.git.repository import Repository
from treeyard.onboarding.recipes.project import ProjectFiles
from treeyard.settings.forge import ForgeSettings, Kind

_NAMES = {"github": "GitHub", "gitlab": "GitLab", "gitea": "Gitea or Forgejo"}


@dataclass(frozen=True)
class Origin:
    url: str
    """With no password or token."""
    forge: ForgeSettings
    project: str

    def __str__(self) -> str:
        return f"origin is {self.project} on {_NAMES[self.forge.kind]}"


def origin_of(git: Repository, project: ProjectFiles, kind: Kind | None = None) -> Origin | None:
    url = re.sub(r"^(https?://)[^/]*@", r"\1", git.attempt("remote", "get-url", "origin").text)
    if (
        not re.match(r"[^/]+:", url)
        or url.startswith("file:")
        or not (kind := kind or recognise(url, project.files))
    ):
        return None
    forge = ForgeSettings(kind=kind)
    try:
        return Origin(url, forge, forge.locate(url).project)
    except ValueError:
        return None
