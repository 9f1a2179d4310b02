"""Which of the host's files a sandboxed command sees."""

import fnmatch
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from treeyard.sandbox.host.survey import HostSurvey
from treeyard.sandbox.host.toolchains import SYSTEM, real, under
from treeyard.settings import Settings

_ETC_FOLDER = Path("/etc")
_ETC = """alternatives ca-certificates crypto-policies pki ssl fonts ld.so.cache ld-musl-* localtime timezone
    os-release debian_version redhat-release alpine-release mime.types protocols services gai.conf
    java* .java maven groovy python* perl php* R ruby* mono dotnet erlang texmf ImageMagick-* clang
    chromium* firefox* postgresql-common ghostscript xml sgml static"""
_ETC_PATTERN = re.compile("|".join(map(fnmatch.translate, _ETC.split())))
_ETC_FOR_GIT = ("alternatives", "ld.so.cache", "localtime")
_CREDENTIALS = """.env .netrc .npmrc .pypirc .condarc .git-credentials .git/config credentials
    credentials.toml pip.conf uv.toml etc/npmrc settings.xml conf/settings.xml"""
_ADD_ONS = (Path("/opt"), Path("/usr/local/etc"), Path("/usr/src"))
_RUNTIME = ("/run", "/var/run", "/var/lib/docker", "/var/lib/containers")

Access = Literal["read", "write", "hidden", "blank", "link"]
"""A blank file can be read, so that its tool still starts, but its credentials are gone."""


@dataclass(frozen=True)
class ViewEntry:
    path: Path
    access: Access
    target: str = ""
    """Of a link."""


def survey(settings: Settings, host: HostSurvey) -> list[ViewEntry]:
    """The view, outermost first."""
    etc = [Path("/etc", name) for name in os.listdir("/etc") if _ETC_PATTERN.match(name)]
    wanted = [*SYSTEM, *etc, Path("/sys/devices/system/cpu"), *host.tools.paths]
    wanted = [path for path in wanted if os.path.exists(path)]
    chosen = settings.sandbox
    tools = {real(path) for path in wanted if _reachable(real(path))}
    rules: dict[Path, Access] = dict.fromkeys(tools, "read")
    homes = [
        home for home in host.homes if home not in SYSTEM and len(home.parts) > 1 + under(home, SYSTEM[:1])
    ]
    rules |= dict.fromkeys(_credentials(tools), "blank")
    for path in (*_private_files(tools), *homes, *host.checkouts, *_sockets(host)):
        rules[path] = "hidden"
    if settings.file and under(folder := real(settings.file).parent, _ADD_ONS) and folder not in _ADD_ONS:
        # An editor that saves by renaming would take the cover off the file, but not off its folder.
        rules.setdefault(folder, "hidden")
    # What the operator names outright wins, but for Treeyard's own.
    rules |= dict.fromkeys(chosen.readable, "read")
    rules |= dict.fromkeys(chosen.writable, "write")
    own = list(_own(settings))
    rules = {path: access for path, access in rules.items() if not under(path, own)}
    rules |= dict.fromkeys(own, "hidden")
    return arrange(rules, dict(link for path in wanted for link in _links_to(path)))


def for_git(view: list[ViewEntry]) -> list[ViewEntry]:
    """Less the settings that git never reads. Each mount adds to the time that a command takes to start."""
    return [one for one in view if not under(one.path, [_ETC_FOLDER]) or one.path.name in _ETC_FOR_GIT]


def arrange(rules: dict[Path, Access], links: dict[Path, str]) -> list[ViewEntry]:
    """Order the rules so that the innermost decides, and drop those that change nothing."""
    entries = []
    enclosing: list[ViewEntry] = []
    candidates = [ViewEntry(path, access) for path, access in rules.items()]
    candidates += [ViewEntry(path, "link", target) for path, target in links.items() if path not in rules]
    for entry in sorted(candidates, key=lambda entry: entry.path.parts):
        while enclosing and not under(entry.path, [enclosing[-1].path]):
            enclosing.pop()
        around = enclosing[-1].access if enclosing else "hidden"
        if entry.access == "link":
            entries += [entry] * (around == "hidden")
        elif entry.access == "blank":
            entries += [entry] * (around != "hidden")
        elif entry.access != around:
            entries.append(entry)
            enclosing.append(entry)
    return entries


def _own(settings: Settings) -> Iterator[Path]:
    yield real(settings.state.path)
    if settings.file:
        yield real(settings.file)
    if settings.redis_url and (url := urlsplit(settings.redis_url.get_secret_value())).scheme == "unix":
        yield real(unquote(url.path))


def _sockets(host: HostSurvey) -> Iterator[Path]:
    named = (host.environ.get(name, "") for name in ("XDG_RUNTIME_DIR", "SSH_AUTH_SOCK", "DOCKER_HOST"))
    for text in (*_RUNTIME, *named):
        if (path := text.removeprefix("unix://")).startswith("/"):
            yield real(path)


def _credentials(shown: set[Path]) -> Iterator[Path]:
    folders = {path for path in shown if os.path.isdir(path)} | {Path("/usr/local")}
    with suppress(OSError):
        folders |= {real(path) for path in Path("/opt").iterdir()}
    for folder in folders:
        for name in _CREDENTIALS.split():
            if os.path.isfile(path := f"{folder}/{name}"):
                yield real(path)


def _private_files(shown: set[Path]) -> Iterator[Path]:
    """What not everyone may read, where settings are kept. A toolchain on PATH may have any mode."""
    for folder in shown:
        if under(folder, [_ETC_FOLDER]) and folder.name not in ("alternatives", "fonts"):
            yield from (path for path in _not_public(str(folder), 4) if path not in shown)
    yield from _not_public("/usr/etc", 4)
    yield from _not_public("/usr/local/etc", 4)
    tools = shown - set(SYSTEM)
    yield from (path for path in _not_public("/opt", 3) if not under(path, tools))


def _not_public(folder: str, depth: int) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                continue
            mode = entry.stat().st_mode
            if not mode & stat.S_IROTH or stat.S_ISSOCK(mode):
                yield Path(entry)
            elif depth > 1 and stat.S_ISDIR(mode):
                yield from _not_public(entry.path, depth - 1)


def _reachable(path: Path) -> bool:
    """In a user namespace root cannot pass through another user's private folder."""
    if os.geteuid():
        return True
    return all((found := folder.stat()).st_uid == 0 or found.st_mode & 0o001 for folder in path.parents)


def _links_to(path: Path) -> Iterator[tuple[Path, str]]:
    """Each symbolic link that is followed on the way to a path that exists."""
    at = Path("/")
    for part in path.parts[1:]:
        at = at.parent if part == ".." else at / part
        if at.is_symlink():
            target = os.readlink(at)
            yield at, target
            yield from _links_to(at.parent / target)
            at = real(at)
