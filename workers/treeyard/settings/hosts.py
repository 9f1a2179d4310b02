"""The entries of `sandbox.allow_hosts`, and the one spelling that each has inside Treeyard."""

import json
import re
from collections.abc import Iterable
from ipaddress import IPv4Network
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

_USUAL_PORTS = {"http": 80, "https": 443, "ssh": 22, "git": 9418}
_NAME = re.compile(r"(\*\.)?([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_ADDRESS = re.compile(r"[\d.]+(/\d+)?")
_LINK_LOCAL = IPv4Network("169.254.0.0/16")
_FORMS = 'Write "example.com", "*.example.com", "example.com:8080", "192.0.2.1" or "192.0.2.0/24"'
_ON_A_FORGE = re.compile(
    # Cargo's `registry+` is an index that git clones.
    r"^(git[+:]|ssh:|registry\+)|\.git/?($|[#?])|#commit="
    # The archives, releases and package registries of GitLab, Gitea and GitHub.
    r"|/-/(archive|raw)/|/archive/refs/|://[^/]+/[^/]+/[^/]+/archive/|/releases/download/"
    r"|/api/v4/(projects|groups|packages)/|/api/packages/"
)


def host_entry(written: str) -> str:
    """Raises `ValueError` for what is not a host, with the way to write it."""
    text = written.strip().lower()
    if "://" in text:
        return _of_url(text)
    if text.count(":") > 1 or text.startswith("["):
        raise ValueError("tasks have no IPv6 of their own. List a name that has this address")
    host, colon, port = text.removesuffix("/").partition(":")
    if colon and not (port.isascii() and port.isdecimal() and 0 < int(port) < 65536):
        raise ValueError(f"{written[:80]!a} has no port from 1 to 65535 after its colon")
    host = _address(host) if _ADDRESS.fullmatch(host) else _name(host.removesuffix("."))
    return f"{host}:{int(port)}" if colon else host


Host = Annotated[str, AfterValidator(host_entry)]


def entry_for(host: str, port: int) -> str:
    """What would allow this. An entry with no port stands for 80 and 443, and 0 for a port that is not known."""
    return host if port in (0, 80, 443) else f"{host}:{port}"


def config_line(entries: Iterable[str]) -> str:
    return f"allow_hosts = {json.dumps([*dict.fromkeys(entries)])}"


def place_of(url: str) -> tuple[str, int] | None:
    """The host and port that a URL leads to. Prefixes such as `git+` and `sparse+` are passed over."""
    try:
        parts = urlsplit(url)
        port = parts.port or _USUAL_PORTS.get(parts.scheme.rpartition("+")[2])
    except ValueError:
        return None
    return (parts.hostname, port) if parts.hostname and port else None


def server_of(remote: str) -> str | None:
    """The host name in a URL, or in git's `user@host:path`. None for a folder."""
    if "://" in remote:
        return place[0].removesuffix(".") if (place := place_of(remote)) else None
    server, colon, _ = remote.partition(":")
    return server.rpartition("@")[2].lower() if colon and "/" not in server else None


def is_on_a_forge(url: str) -> bool:
    """Whether it has the form of a git remote, or of one of a forge's own routes."""
    return bool(_ON_A_FORGE.search(url))


def entry_of_url(url: str) -> str | None:
    """None where no entry could allow it, as for a file or for localhost."""
    try:
        return host_entry(entry_for(*place)) if (place := place_of(url)) and "*" not in place[0] else None
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    return host in ("localhost", "::1", "0.0.0.0") or bool(re.fullmatch(r"127\.[\d./]+|.+\.localhost", host))


def _of_url(url: str) -> str:
    if not (place := place_of(url)):
        raise ValueError(f"this URL names no host and port. {_FORMS}")
    entry, parts = host_entry(entry_for(*place)), urlsplit(url)
    if parts.path.strip("/") or parts.query or parts.username:
        raise ValueError(f'only a whole host can be allowed, with no path or login. Write "{entry}"')
    return entry


def _address(text: str) -> str:
    try:
        network = IPv4Network(text)
    except ValueError as error:
        raise ValueError(f"{error}. {_FORMS}") from None
    _refuse_loopback(text)
    if network.subnet_of(_LINK_LOCAL):
        raise ValueError(f"clouds serve a machine's credentials in {_LINK_LOCAL}, so no task may reach it")
    return str(network).removesuffix("/32")


def _name(text: str) -> str:
    if text == "*":
        raise ValueError('to let tasks reach every host, set sandbox.network = "private"')
    if not text.isascii():
        raise ValueError(f"write {text[:80]!a} in ASCII, as its xn-- form if it has other letters")
    if len(text) > 253 or not _NAME.fullmatch(text):
        raise ValueError(f"{text[:80]!a} is not one host. {_FORMS}")
    _refuse_loopback(text)
    return text


def _refuse_loopback(host: str) -> None:
    if is_loopback(host):
        raise ValueError(
            "each task has its own localhost. To reach the host's, list the port in sandbox.host_ports"
        )
