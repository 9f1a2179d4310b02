"""Carries the operator's package mirrors into a private HOME, without their credentials."""

import configparser
import json
import os
import re
import shutil
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from treeyard.base.secrecy import holds_login

_NPM = re.compile(r"(@[\w.-]+:)?registry|cafile|strict-ssl|(https?-|no)?proxy|replace-registry-host")
_PIP = ("index-url", "extra-index-url", "trusted-host", "cert", "proxy", "timeout", "find-links", "no-index")
_CARGO = re.compile(
    r"source/[^/]+/(registry|replace-with)|registries/[^/]+/(index|protocol)|registry/default"
    r"|http/(proxy|cainfo|timeout|check-revoke|multiplexing)|net/(retry|git-fetch-with-cli)"
)
_UV = re.compile(r"(pip/)?(index-url|extra-index-url)|native-tls|system-certs|allow-insecure-host")
_UV_INDEX = ("name", "url", "default", "explicit")


def registry_files(environ: Mapping[str, str], home: Path) -> dict[str, str]:
    """Config files by their place in HOME. Each holds only settings that are known to be no secret."""
    config = Path(environ.get("XDG_CONFIG_HOME") or home / ".config")
    cargo = Path(environ.get("CARGO_HOME") or home / ".cargo")
    pip = [Path("/etc/pip.conf"), home / ".pip/pip.conf", config / "pip/pip.conf"]
    npm = environ.get("NPM_CONFIG_USERCONFIG") or home / ".npmrc"
    node = Path(os.path.realpath(shutil.which("node", path=environ.get("PATH")) or "/usr/bin/node"))
    prefixes = (Path("/"), node.parent.parent)
    files = {
        ".npmrc": _carry(_npm, *(prefix / "etc/npmrc" for prefix in prefixes), Path(npm)),
        ".config/pip/pip.conf": _carry(_pip, *pip, Path(environ.get("PIP_CONFIG_FILE", ""))),
        ".cargo/config.toml": _carry(_cargo, cargo / "config.toml", cargo / "config"),
        ".config/uv/uv.toml": _carry(_uv, Path("/etc/uv/uv.toml"), config / "uv/uv.toml"),
    }
    if files[".config/pip/pip.conf"]:
        files[".config/pip/pip.conf"] = "[global]\n" + files[".config/pip/pip.conf"]
    return {name: text for name, text in files.items() if text}


def paths_named_in(files: Mapping[str, str]) -> list[Path]:
    """The CA bundles and folders of packages that those settings need."""
    pattern = r'^"?(?:cafile|cert|find-links|http"\."cainfo)"? = "?(/[^"\n]+)'
    return [Path(path) for text in files.values() for path in re.findall(pattern, text, re.MULTILINE)]


def _carry(parse: Callable[[str], Iterator[tuple[str, str]]], *sources: Path) -> str:
    """Later files win. One that its own tool could not read either is passed over."""
    settings: dict[str, str] = {}
    for source in sources:
        with suppress(OSError, ValueError, configparser.Error):
            settings |= dict(parse(source.read_text("utf-8-sig")))
    safe = {key: value for key, value in settings.items() if not holds_login(value) and "${" not in value}
    return "".join(f"{key} = {value}\n" for key, value in safe.items())


def _npm(text: str) -> Iterator[tuple[str, str]]:
    for line in text.splitlines():
        key, _, value = map(str.strip, line.partition("="))
        if _NPM.fullmatch(key):
            yield key, re.sub(r"\s[;#].*", "", value)


def _pip(text: str) -> Iterator[tuple[str, str]]:
    parser = configparser.RawConfigParser()
    parser.read_string(text)
    for section in filter(parser.has_section, ("global", "install")):
        for key, value in parser.items(section):
            if (name := key.replace("_", "-")) in _PIP:
                yield name, " ".join(word for word in value.split() if not holds_login(word))


def _cargo(text: str) -> Iterator[tuple[str, str]]:
    found = dict(_toml(tomllib.loads(text), _CARGO))
    for key, value in found.items():
        # A replacement that did not carry over would stop every build.
        definitions = (found.get(f'"source".{value}."registry"'), found.get(f'"registries".{value}."index"'))
        if not key.endswith('"replace-with"') or any(url and not holds_login(url) for url in definitions):
            yield key, value


def _uv(text: str) -> Iterator[tuple[str, str]]:
    document = tomllib.loads(text)
    yield from _toml(document, _UV)
    tables = [
        ", ".join(f"{key} = {json.dumps(index[key])}" for key in _UV_INDEX if key in index)
        for index in document.get("index", ())
        if isinstance(index, dict)
    ]
    if safe := [f"{{ {table} }}" for table in tables if not holds_login(table)]:
        yield "index", f"[{', '.join(safe)}]"


def _toml(table: dict[str, Any], wanted: re.Pattern[str], *above: str) -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _toml(value, wanted, *above, key)
        elif wanted.fullmatch("/".join((*above, key))):
            yield ".".join(map(json.dumps, (*above, key))), json.dumps(value, default=str)
