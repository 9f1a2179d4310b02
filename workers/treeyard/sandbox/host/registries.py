"""Carries the operator's package registries into a private HOME, without their logins."""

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

from treeyard.base.secrecy import secrets_in
from treeyard.sandbox.host.logins import Withheld, hosts_in, hosts_with_login, without_login

NPM_LOGINS = ".config/npm/logins"
"""npm's lines that take a token from a variable. Apart, since pnpm drops a whole file if one is not set."""
_NPM = re.compile(r"(@[\w.-]+:)?registry|cafile|strict-ssl|(https?-|no)?proxy|replace-registry-host")
_NPM_LOGIN = re.compile(r"^[ \t]*((?://\S+:)?(?:_authToken|_auth|_password))[ \t]*=[ \t]*(\S+)", re.MULTILINE)
_VARIABLE = re.compile(r"\$\{(\w+)\??\}")
_PIP = ("index-url", "extra-index-url", "trusted-host", "cert", "proxy", "timeout", "find-links", "no-index")
_CARGO = re.compile(
    r"source/[^/]+/(registry|replace-with|directory|local-registry)|registries/[^/]+/(index|protocol)"
    r"|registry/default|http/(proxy|cainfo|timeout|check-revoke|multiplexing)|net/(retry|git-fetch-with-cli)"
)
_UV = re.compile(
    r"(pip/)?(index-url|extra-index-url|index-strategy|no-index|find-links)"
    r"|native-tls|system-certs|allow-insecure-host"
)
_UV_INDEX = ("name", "url", "default", "explicit", "format")
_Pairs = Iterator[tuple[str, str]]


class Registries:
    def __init__(self, environ: Mapping[str, str], home: Path, *, with_proxies: bool = True) -> None:
        self._environ, self._home, self._with_proxies = environ, home, with_proxies
        self.proxies: dict[str, str] = {}
        """With their logins, under npm's names. Only if they are left out of the files."""
        self.sources: list[tuple[str, str]] = []
        """The other settings, each named with its tool, as in `npm registry`."""
        self._config = Path(environ.get("XDG_CONFIG_HOME") or home / ".config")
        self.withheld: list[Withheld] = []
        self.npm_variables: set[str] = set()
        """Those that `NPM_LOGINS` uses."""
        files = self._npm_files() | self._pip_file() | self._cargo_file() | self._uv_file()
        self.files = {name: text for name, text in files.items() if text}
        """By their place in HOME. Each holds only settings that are known to be no secret."""

    @property
    def paths(self) -> list[Path]:
        """The CA bundles and folders of packages that those settings need."""
        keys = r"cafile|cert|cainfo|find-links|directory|local-registry"
        pattern = rf'^(?:\S+\.)?"?(?:{keys})"? = \[?"?(/[^"\n]+)'
        return [
            Path(path) for text in self.files.values() for path in re.findall(pattern, text, re.MULTILINE)
        ]

    def _npm_files(self) -> dict[str, str]:
        named = {name.lower(): value for name, value in self._environ.items()}
        sources = [
            Path("/etc/npmrc"),
            Path(named.get("npm_config_globalconfig") or self._real_prefix("node") / "etc/npmrc"),
            Path(named.get("npm_config_userconfig") or self._home / ".npmrc"),
        ]
        settings = self._carry("npm", self._npm, sources)
        # A shell drops variables with such names, so they go in the file.
        for name, value in named.items():
            if scope := re.fullmatch(r"npm_config_(@[\w.-]+:registry)", name):
                settings += f"{scope[1]} = {without_login(value)}\n"
                self.sources.append((f"npm {scope[1]}", without_login(value)))
                self._withhold("npm", scope[1], name, hosts_with_login(value))
        logins = ""
        for source in sources:
            for key, value in _NPM_LOGIN.findall(_read(source)):
                hosts = hosts_in(key) or hosts_in(settings)[:1]
                if variable := _VARIABLE.fullmatch(value.strip("\"'")):
                    logins += f"{key}={variable[0]}\n"
                    self.npm_variables.add(variable[1])
                    fix = f"List {variable[1]} in the repo's setup_env."
                    self.withheld += [Withheld("npm", host, str(source), variable[1], fix) for host in hosts]
                else:
                    self._withhold("npm", key, str(source), hosts)
        return {".npmrc": settings, NPM_LOGINS: logins}

    def _pip_file(self) -> dict[str, str]:
        shared = (self._environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
        python = Path(shutil.which("python3", path=self._environ.get("PATH")) or "/usr/bin/python3")
        sources = [
            *(Path(folder, "pip/pip.conf") for folder in shared),
            Path("/etc/pip.conf"),
            self._home / ".pip/pip.conf",
            self._config / "pip/pip.conf",
            python.parent.parent / "pip.conf",
            Path(self._environ.get("PIP_CONFIG_FILE", "")),
        ]
        settings = self._carry("pip", _pip, sources)
        return {".config/pip/pip.conf": settings and f"[global]\n{settings}"}

    def _cargo_file(self) -> dict[str, str]:
        folder = Path(self._environ.get("CARGO_HOME") or self._home / ".cargo")
        sources = [folder / "config.toml", folder / "config"]
        settings = self._carry("Cargo", _cargo, sources)
        for source in (*sources, folder / "credentials.toml", folder / "credentials"):
            with suppress(ValueError):
                for key, _ in _toml(tomllib.loads(_read(source)), re.compile(r"registries/[^/]+/token")):
                    index = re.escape(key.removesuffix('"token"') + '"index"')
                    self._withhold(
                        "Cargo", key, str(source), hosts_in(" ".join(re.findall(f"{index}.*", settings)))
                    )
        if '"registries".' in settings:
            # Without it Cargo would not send a token from `setup_env` to a registry that requires one.
            settings += '"registry"."global-credential-providers" = ["cargo:token"]\n'
        return {".cargo/config.toml": settings}

    def _uv_file(self) -> dict[str, str]:
        named = self._environ.get("UV_CONFIG_FILE")
        sources = [Path(named)] if named else [Path("/etc/uv/uv.toml"), self._config / "uv/uv.toml"]
        return {".config/uv/uv.toml": self._carry("uv", _uv, sources)}

    def _carry(self, tool: str, parse: Callable[[str], _Pairs], sources: list[Path]) -> str:
        """Later files win. One that its own tool could not read either is passed over."""
        settings: dict[str, tuple[Path, str]] = {}
        for source in sources:
            with suppress(ValueError, configparser.Error):
                settings |= {key: (source, value) for key, value in parse(_read(source))}
        for key, (_, value) in list(settings.items()):
            name = key.replace('"', "")
            name = "default-index" if name == "index" and "default = true" in value else name
            if not name.endswith("proxy"):
                self.sources.append((f"{tool} {name}", without_login(value)))
            elif not self._with_proxies:
                del settings[key]
                if (url := value.strip("\"'")) not in ("", "false", "null"):
                    self.proxies.setdefault(
                        name.removeprefix("http.").removeprefix("http-"), self._filled(url)
                    )
        netrc = Path(self._environ.get("NETRC") or self._home / ".netrc")
        machines = re.findall(r"\bmachine\s+(\S+)", _read(netrc)) if tool in ("pip", "uv") else []
        for key, (source, value) in settings.items():
            self._withhold(tool, key, str(source), hosts_with_login(value))
            self._withhold(
                tool, key, str(netrc), [one for one in hosts_in(value) if one.partition(":")[0] in machines]
            )
        return "".join(f"{key} = {without_login(value)}\n" for key, (_, value) in settings.items())

    def _filled(self, text: str) -> str:
        return _VARIABLE.sub(lambda variable: self._environ.get(variable[1], ""), text)

    def _withhold(self, tool: str, key: str, source: str, hosts: list[str]) -> None:
        for host in hosts:
            variable, supply = _way_to_supply(tool, key, host)
            fix = f"{supply}, and list {variable} in the repo's setup_env."
            self.withheld.append(Withheld(tool, host, source, variable, fix))

    def _npm(self, text: str) -> _Pairs:
        def expanded(variable: re.Match[str]) -> str:
            """A secret stays a name, which npm fills in for a command that has it, and otherwise fails on."""
            value = self._environ.get(variable[1])
            return variable[0] if not value or secrets_in({variable[1]: value}, "setup") else value

        for line in text.splitlines():
            key, _, value = map(str.strip, line.partition("="))
            if _NPM.fullmatch(key):
                value = _VARIABLE.sub(expanded, re.sub(r"\s[;#].*", "", value))
                if key.endswith("registry") or "${" not in without_login(value):
                    yield key, value

    def _real_prefix(self, program: str) -> Path:
        found = shutil.which(program, path=self._environ.get("PATH")) or f"/usr/bin/{program}"
        return Path(os.path.realpath(found)).parent.parent


def _way_to_supply(tool: str, key: str, host: str) -> tuple[str, str]:
    """The variable that gives `setup` this login, and what to do with it."""
    if "proxy" in key:
        return "HTTPS_PROXY", "Set HTTPS_PROXY to the proxy's URL with the login"
    if tool == "npm":
        line = key if key.startswith("//") else f"//{host}/:_authToken"
        return "NPM_TOKEN", f"Write `{line}=${{NPM_TOKEN}}` in ~/.npmrc, set that variable"
    if tool == "Cargo":
        name = re.sub(r"\W", "_", key.split('"')[3]).upper()
        variable = f"CARGO_REGISTRIES_{name}_TOKEN"
        return variable, f"Set {variable} to the token"
    name = key.rpartition(".")[2].strip('"').replace("-", "_")
    variable = f"{tool}_{name}".upper()
    return variable, f"Set {variable} to the URL with the login"


def _read(source: Path) -> str:
    with suppress(OSError):
        return source.read_text("utf-8-sig", errors="replace")
    return ""


def _pip(text: str) -> _Pairs:
    parser = configparser.RawConfigParser()
    parser.read_string(text)
    for section in filter(parser.has_section, ("global", "install")):
        for key, value in parser.items(section):
            if (name := key.replace("_", "-").removeprefix("--")) in _PIP:
                yield name, " ".join(value.split())


def _cargo(text: str) -> _Pairs:
    return _toml(tomllib.loads(text), _CARGO)


def _uv(text: str) -> _Pairs:
    document = tomllib.loads(text)
    yield from _toml(document, _UV)
    tables = [
        ", ".join(f"{key} = {json.dumps(index[key])}" for key in _UV_INDEX if key in index)
        for index in document.get("index", ())
        if isinstance(index, dict)
    ]
    if tables:
        yield "index", "[" + ", ".join(f"{{ {table} }}" for table in tables) + "]"


def _toml(table: dict[str, Any], wanted: re.Pattern[str], *above: str) -> _Pairs:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _toml(value, wanted, *above, key)
        elif wanted.fullmatch("/".join((*above, key))):
            yield ".".join(map(json.dumps, (*above, key))), json.dumps(value, default=str)
