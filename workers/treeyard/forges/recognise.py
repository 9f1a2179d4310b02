"""Telling which forge a git URL is on."""

import re
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from treeyard.settings.forge import Kind, split_remote

_NAMES: dict[Kind, str] = {
    "github": r"(^|[.-])github([.-]|$)|\.ghe\.com$",
    "gitlab": r"(^|[.-])gitlab([.-]|$)",
    "gitea": r"(^|[.-])(gitea|forgejo|codeberg)([.-]|$)",
}
_OTHERS = r"(^|[.-])(bitbucket|azure|visualstudio|googlesource|amazonaws|sr\.ht)([.-]|$)"
# The others read GitHub's folder too, so it says least.
_FILES: dict[Kind, tuple[str, ...]] = {
    "gitea": (".gitea/", ".forgejo/"),
    "gitlab": (".gitlab-ci.yml", ".gitlab/"),
    "github": (".github/workflows/",),
}
_PATIENCE = 3


def recognise(url: str, files: Collection[str]) -> Kind | None:
    """By the server's name, else by asking it with no token, else by the paths of the repo's files."""
    try:
        server, path = split_remote(url)
    except ValueError:
        return None
    host = urlsplit(server).hostname or ""
    if re.search(_OTHERS, host):
        return None
    return (
        next((kind for kind, pattern in _NAMES.items() if re.search(pattern, host)), None)
        # The host of an ssh URL may be an alias, which means nothing to anyone else.
        or (_ask(server, path) if url.startswith("http") else None)
        or next((kind for kind, own in _FILES.items() if any(file.startswith(own) for file in files)), None)
    )


def _ask(server: str, path: str) -> Kind | None:
    import httpx

    from treeyard.forges.api import system_authorities

    under = "".join(f"/{part}" for part in path.split("/")[:-2])
    signs: dict[Kind, tuple[str, bytes]] = {
        "gitea": (f"{under}/api/v1/version", rb'\A\{"version":|Only signed in user'),
        "gitlab": ("/api/v4/version", rb'"message": ?"401 Unauthorized"'),
        "github": ("/api/v3/meta", rb"verifiable_password_authentication|docs\.github\.com"),
    }
    with (
        suppress(httpx.HTTPError, httpx.InvalidURL),
        httpx.Client(verify=system_authorities(), timeout=_PATIENCE) as client,
    ):
        for kind, (place, sign) in signs.items():
            with client.stream("GET", server + place) as reply:
                if re.search(sign, next(reply.iter_bytes(4096), b"")):
                    return kind
    return None
