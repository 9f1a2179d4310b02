"""The keys of a `[repos.NAME.forge]` table, and where they lead. The docstrings are the config reference."""

import os
import re
from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import unquote, urlsplit

from pydantic import BeforeValidator, Field, field_validator

from treeyard.settings.values import Variable
from treeyard_queue.model import AnyCase, Written
from treeyard_queue.units import Timeout

Kind = Literal["github", "gitlab", "gitea"]

_API_PATHS = {"github": "/api/v3", "gitlab": "/api/v4", "gitea": "/api/v1"}
_OTHER_NAMES = {
    "www.github.com": "github.com",
    "ssh.github.com": "github.com",
    "www.gitlab.com": "gitlab.com",
    "altssh.gitlab.com": "gitlab.com",
}
_PROJECT = re.compile(r"(?!\.\.?/)[\w.-]+(/(?!\.\.?(/|$))[\w.-]+)+", re.ASCII)
_FORGEJO_IS_GITEA = BeforeValidator(lambda kind: "gitea" if kind == "forgejo" else kind)


@dataclass(frozen=True)
class Location:
    api: str
    """With no login and no slash at its end."""
    project: str
    """Such as `example/app`."""


class ForgeSettings(Written):
    kind: Annotated[Kind, _FORGEJO_IS_GITEA, AnyCase]
    """Which API the server has. For Forgejo it is `gitea`."""
    token_env: Variable | None = None
    """The name of the variable that holds the token. Default: `GITHUB_TOKEN`, `GITLAB_TOKEN` or `GITEA_TOKEN`."""
    poll: Timeout = 30
    """How often Treeyard asks the forge what is new."""
    merge: bool = False
    """Ask the forge to merge a pull request once its rules are met."""
    issue_label: str | None = Field(None, min_length=1, max_length=255)
    """Issues that are given this label become tasks. Default: none do."""
    api_url: str | None = None
    """The API's address, such as `https://git.example.com/api/v4`. Default: it follows from the repo's `url`."""
    project: str | None = None
    """The project's path on the forge, such as `example/app`. Default: it follows from the repo's `url`."""

    @field_validator("token_env")
    @classmethod
    def _not_a_token(cls, name: str | None) -> str | None:
        if name and re.fullmatch(r"(gh[pousr]_|github_pat_)\w{20,}|[0-9a-f]{40}", name):
            raise ValueError(
                "give the name of an environment variable, such as GITHUB_TOKEN, and not its value"
            )
        return name

    @field_validator("issue_label")
    @classmethod
    def _one_label(cls, label: str | None) -> str | None:
        if label and "," in label:
            raise ValueError("give one label, with no comma: a forge would read it as several")
        return label

    @field_validator("api_url")
    @classmethod
    def _web_address(cls, url: str | None) -> str | None:
        if url is not None and not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", url, re.IGNORECASE):
            raise ValueError("it starts with https:// or http://, and has no login or query")
        return url and url.rstrip("/")

    @property
    def token_variable(self) -> str:
        return self.token_env or f"{self.kind.upper()}_TOKEN"

    @property
    def token(self) -> str:
        """Empty if this process does not have it."""
        return os.environ.get(self.token_variable, "").strip()

    def locate(self, url: str) -> Location:
        """Where the repo with this git URL is on the forge. The `ValueError` says what to set."""
        if url.startswith("/"):
            raise ValueError(
                "url is a folder, so what Treeyard pushes would never reach the forge. "
                "Set url to the repo's address there, which `git remote get-url origin` prints"
            )
        server, path = split_remote(url)
        # Only a web address can show that the forge is served under a path.
        if url.lower().startswith("http") and self.kind == "gitea":
            *under, owner, name = ["", *path.split("/")]
            server, path = server + "/".join(under), f"{owner}/{name}"
        api = self._api_at(self.api_url or server)
        if url.lower().startswith("http") and self.kind == "gitlab":
            under_path = urlsplit(api).path.removesuffix(_API_PATHS["gitlab"]).strip("/")
            path = path.removeprefix(f"{under_path}/")
        project = (self.project or path).strip("/")
        if not _PROJECT.fullmatch(project) or (self.kind != "gitlab" and project.count("/") > 1):
            raise ValueError(
                f'"{project[:80]}" is not the path of a project; set forge.project, as in "example/app"'
            )
        return Location(api, project)

    def _api_at(self, address: str) -> str:
        host = urlsplit(address).netloc.lower()
        if self.kind == "github" and (host == "github.com" or host.endswith(".ghe.com")):
            return f"https://api.{host.removeprefix('api.')}"
        # GitHub's API may be at the root of a host. The others' never is, so the server's address is enough.
        if self.kind == "github" and self.api_url:
            return address
        return address.removesuffix(_API_PATHS[self.kind]) + _API_PATHS[self.kind]


def split_remote(url: str) -> tuple[str, str]:
    """The web address of a git URL's server, with no login, and the repo's path on it."""
    if "://" not in url:
        url = "ssh://" + re.sub(r":(?![^\[]*\])", "/", url, count=1)
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        host = ""
    if not host:
        raise ValueError("url names no server")
    host = f"[{host}]" if ":" in host else _OTHER_NAMES.get(host, host)
    # The port of ssh says nothing of the web server's.
    on_web = parts.scheme in ("http", "https")
    server = f"{parts.scheme if on_web else 'https'}://{host}" + (f":{port}" if on_web and port else "")
    return server, unquote(parts.path).strip("/").removesuffix(".git")
