"""Telling whether two URLs may be one repo."""

import re
from pathlib import Path

_URL = re.compile(
    r"(?:(?P<scheme>[\w+]+)://)?(?:[^/]*@)?(?P<host>\[[^]]*\]|[^/:]*)(?(scheme)(?::(?P<port>\d*))?|:)(?P<path>.*)"
)
_USUAL_PORTS = ("80", "443", "9418")


def address_of(url: str) -> str:
    """One spelling for all ways to a repo that can be told alike by sight: `host/path`, or a local path.

    It holds no login, so it may be stored and shown.
    """
    if url.startswith("/"):
        return url.rstrip("/").removesuffix("/.git")
    if not (found := _URL.fullmatch(url)):
        return url
    host = found["host"].lower()
    host = "localhost" if host in ("127.0.0.1", "[::1]") else host.removeprefix("www.")
    # A forge's ssh port says nothing, but two web servers on one host are two places.
    if found["port"] and found["port"] not in _USUAL_PORTS and "ssh" not in found["scheme"]:
        host += f":{found['port']}"
    return f"{host}/{_bare(found['path'].partition('?')[0]).lower()}"


def may_be_one(ours: str, theirs: str) -> bool:
    """Whether one address could be another way to the other: by an ssh alias, a server's own path or a mount.

    A fork has another path, and a person's checkout is a clone of a URL, never the same repo.
    """
    local = [address for address in (ours, theirs) if address.startswith("/")]
    if len(local) == 1 and Path(local[0], ".git").exists():
        return False
    short, long = sorted((_bare(address.partition("/")[2]).lower() for address in (ours, theirs)), key=len)
    return f"/{long}".endswith(f"/{short}")


def _bare(path: str) -> str:
    return path.strip("/").removesuffix(".git").rstrip("/")
