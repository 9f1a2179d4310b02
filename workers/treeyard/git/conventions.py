"""What the operator's own clone of a repo goes by, beyond its commits: ignore rules, attributes and config.

Where the repo is a URL, that is their global and system config, which any clone of theirs would have.
"""

import codecs
import os
import re
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from treeyard.base.stored import Stored
from treeyard.git.config import ListedConfig
from treeyard.git.repository import Repository, split_nul

# Only what changes git's answers. Nothing here names a program, a path or a credential.
_CARRIED = re.compile(
    r"core\.(autocrlf|eol|abbrev|whitespace|checkroundtripencoding)|diff\.(renames|renamelimit|algorithm)"
    r"|merge\.(renames|renamelimit|directoryrenames|renormalize|default|conflictstyle)"
    r"|tag\.sort|versionsort\.suffix"
)
_DRIVER = re.compile(r"merge\..+\.driver")
_URL = re.compile(r"(?s)((?:\w+::)?[\w+.-]+://)(?:([^/]*)@)?([^?#]*).*")
_IDLE_DRIVERS = {"true": "true", ":": "true", "exit 0": "true", "false": "false", "exit 1": "false"}
_ASK = """
printf '%s\\0' "$(git rev-parse --path-format=absolute --git-common-dir 2>/dev/null)"
git config -z --list --show-origin
"""
_OF_INTEREST = re.compile(
    rf"{_CARRIED.pattern}|{_DRIVER.pattern}|core\.(excludes|attributes)file|hook\..+\.event"
    r"|remote\..+\.url|branch\..+\.remote"
)


class _Survey(Stored):
    """Git's answer, kept until a file or a variable that it came from changes."""

    expendable: ClassVar[bool] = True

    git_dir: str
    config: dict[str, str]
    variables: int
    stamps: dict[str, str]


@dataclass(frozen=True)
class Conventions:
    folder: Path
    git_dir: Path | None
    config: Mapping[str, str]

    @classmethod
    def of(cls, clone: Path | None, memory: Path) -> "Conventions":
        """`memory` is a file in which to keep git's answer."""
        clone = clone if clone and clone.is_dir() else None
        survey = _Survey.load(memory)
        if not survey or survey.variables != _variables() or survey.stamps != _stamps(survey.stamps):
            survey = _survey(clone)
            if survey.git_dir or not clone:
                with suppress(OSError):
                    survey.save(memory)
        return cls(clone or memory.parent, Path(survey.git_dir) if survey.git_dir else None, survey.config)

    @property
    def settings(self) -> dict[str, str]:
        """The config to give another git directory. Of merge drivers, only those that run no program."""
        drivers = {
            key: _IDLE_DRIVERS[command]
            for key, value in self.config.items()
            if _DRIVER.fullmatch(key) and (command := re.sub(r"^(/usr)?/bin/", "", value)) in _IDLE_DRIVERS
        }
        return {key: value for key, value in self.config.items() if _CARRIED.fullmatch(key)} | drivers

    @property
    def hooks(self) -> list[str]:
        """The names of hooks that are defined in config, not as files."""
        return [key[len("hook.") : -len(".event")] for key in self.config if key.startswith("hook.")]

    @property
    def ignore_rules(self) -> bytes:
        """The global file, then `info/exclude`, which is the order in which git lets them win."""
        return b"".join(rules + b"\n" for rules in (self.global_ignore_rules, self._info("exclude")) if rules)

    @property
    def global_ignore_rules(self) -> bytes:
        return self._global("core.excludesfile", "ignore")

    @property
    def global_attributes(self) -> bytes:
        """A repo's `.gitattributes` files override these."""
        return self._global("core.attributesfile", "attributes")

    @property
    def local_attributes(self) -> bytes:
        """These override a repo's `.gitattributes` files."""
        return self._info("attributes")

    def upstream_of(self, branch: str) -> str:
        """The name of the remote that a branch follows."""
        name = self.config.get(f"branch.{branch}.remote", "")
        return name if f"remote.{name}.url" in self.config and re.fullmatch(r"\w[\w-]*", name) else "origin"

    def _global(self, key: str, default: str) -> bytes:
        return _read(self.folder / os.path.expanduser(self.config.get(key, _xdg() / default)))

    def _info(self, name: str) -> bytes:
        return _read(self.git_dir / "info" / name) if self.git_dir else b""


def without_login(url: str) -> str:
    """Over HTTP, a user name or a query may be a token. For ssh, the user name is part of the address."""
    if not (parts := _URL.fullmatch(url)):
        return "" if "::" in url.partition("/")[0] and "[" not in url else url
    scheme, login, rest = parts.groups()
    user = login.partition(":")[0] + "@" if login and "ssh" in scheme else ""
    return scheme + user + rest


def _survey(clone: Path | None) -> _Survey:
    folder = clone or Path("/")
    env = {"GIT_CEILING_DIRECTORIES": str(folder.parent)} if clone else {"GIT_DIR": os.devnull}
    git_dir, *fields = split_nul(Repository(folder, operator_config=True, env=env).script(_ASK).stdout)
    files = {Path("~/.gitconfig").expanduser(), _xdg() / "config", Path("/etc/gitconfig")}
    files |= {
        Path(os.environ[name]) for name in ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM") if name in os.environ
    }
    files |= {Path(git_dir, "config")} if git_dir else set()
    listed = ListedConfig.parse(folder, fields)
    files |= {*listed.files, *listed.included}
    config = {
        key: without_login(value) if key.endswith(".url") else value
        for key, value in listed.settings
        if _OF_INTEREST.fullmatch(key)
    }
    return _Survey(git_dir=git_dir, config=config, variables=_variables(), stamps=_stamps(map(str, files)))


def _variables() -> int:
    names = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_")
    found = sorted((name, os.environ[name]) for name in os.environ if name.startswith(names))
    return zlib.crc32(ascii(found).encode())


def _stamps(files: Iterable[str]) -> dict[str, str]:
    stamps = dict.fromkeys(files, "")
    for file in stamps:
        with suppress(OSError):
            seen = os.stat(file)
            stamps[file] = f"{seen.st_ino} {seen.st_size} {seen.st_mtime_ns}"
    return stamps


def _xdg() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "git"


def _read(file: Path) -> bytes:
    """Git, too, goes on without a file that it cannot read, and skips a byte order mark."""
    with suppress(OSError):
        return file.read_bytes().removeprefix(codecs.BOM_UTF8)
    return b""
