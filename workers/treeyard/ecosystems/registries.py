"""Where a repo's packages come from: the addresses in its lockfiles, and where each tool goes unless told.

Only fields that a package manager downloads from are read. A lockfile also copies addresses that any
package's author may choose, such as those for funding.
"""

import json
import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from treeyard.ecosystems.known import (
    CARGO,
    DART,
    ELIXIR,
    GO,
    JVM,
    NODE,
    PYTHON,
    RUBY,
    Ecosystem,
    is_named,
)

_URL = r"[\w+]+://[^\s\"',}]+"
_CRATES_IO = "https://github.com/rust-lang/crates.io-index"
"""Cargo.lock names the default registry by this address, wherever its crates came from."""
_NOT_THE_PROJECTS = re.compile(r"(^|/)(node_modules|vendor|third_party|testdata|_*fixtures?_*)/")


@dataclass(frozen=True)
class Default:
    """No tool reports all of this: pip and Cargo learn the second host only from the first one's replies."""

    tool: str
    ecosystem: Ecosystem
    hosts: tuple[str, ...]
    replaced_by: str = "(?!)"
    """A regular expression for the operator's settings that send the tool elsewhere."""

    def is_used_by(self, path: str) -> bool:
        return is_named(path, f"{self.ecosystem.lockfiles} {self.ecosystem.manifests}")

    def is_replaced(self, settings: Collection[str]) -> bool:
        return any(re.fullmatch(self.replaced_by, name) for name in settings)


DEFAULTS = (
    Default("npm", NODE, ("registry.npmjs.org", "registry.yarnpkg.com"), "npm registry|NPM_CONFIG_REGISTRY"),
    Default(
        "pip",
        PYTHON,
        ("pypi.org", "files.pythonhosted.org"),
        r"(pip|uv) (pip\.)?index-url|uv default-index|(PIP|UV)_INDEX_URL|UV_DEFAULT_INDEX",
    ),
    Default(
        "Cargo", CARGO, ("index.crates.io", "static.crates.io"), r"Cargo source\.crates-io\.replace-with"
    ),
    Default("Go", GO, ("proxy.golang.org", "sum.golang.org"), "GOPROXY"),
    Default("Bundler", RUBY, ("rubygems.org", "index.rubygems.org")),
    Default("Maven", JVM, ("repo.maven.apache.org", "repo1.maven.org")),
    Default("Hex", ELIXIR, ("repo.hex.pm",)),
    Default("pub", DART, ("pub.dev",)),
)


def is_the_projects(path: str) -> bool:
    """Not a file that the repo keeps as a sample, or as a copy of someone else's."""
    return not _NOT_THE_PROJECTS.search(path)


def names_registries(path: str) -> bool:
    return is_named(path, " ".join(_READERS))


def download_urls(path: str, content: bytes) -> Iterator[str]:
    """A file that its own tool could not read gives none, and nor does one of another kind."""
    if not (read := next((reader for names, reader in _READERS.items() if is_named(path, names)), None)):
        return
    with suppress(ValueError, RecursionError):
        found = read(content.decode("utf-8-sig", errors="replace"))
        yield from (url for url in found if isinstance(url, str) and not url.endswith(_CRATES_IO))


def _at(value: Any, *keys: str) -> Iterator[Any]:
    """What lies under these keys. `*` is each value of a table, and each item of a list is gone through."""
    if isinstance(value, list):
        for item in value:
            yield from _at(item, *keys)
    elif not keys:
        yield value
    elif isinstance(value, dict):
        yield from _at([*value.values()] if keys[0] == "*" else value.get(keys[0], []), *keys[1:])


def _fields(parse: Callable[[str], Any], paths: str) -> Callable[[str], Iterator[Any]]:
    def read(text: str) -> Iterator[Any]:
        document = parse(text)
        for path in paths.split():
            yield from _at(document, *path.split("."))

    return read


def _lines(pattern: str) -> Callable[[str], Iterator[str]]:
    return lambda text: (found[1] for found in re.finditer(rf"(?m){pattern}({_URL})", text))


def _npm(text: str) -> Iterator[Any]:
    level = [document := json.loads(text)]
    yield from _at(document, "packages", "*", "resolved")
    while level := [*_at(level, "dependencies", "*")]:
        yield from _at(level, "resolved")


def _requirements(text: str) -> Iterator[str]:
    return iter(re.findall(_URL, re.sub(r"(?m)(^|\s)#.*", "", text)))


_UV = "index.url index-url extra-index-url find-links"
_READERS: dict[str, Callable[[str], Iterator[Any]]] = {
    "package-lock.json npm-shrinkwrap.json": _npm,
    "pnpm-lock.yaml": _lines(r"^ {4}resolution: \{.*?\btarball: '?"),
    "yarn.lock": _lines(r'^  (?:resolved "?|resolution: "@?[^@"]+@)'),
    "bun.lock": _lines(r'^ {4}"[^"]+": \["[^"]+", "'),
    ".npmrc": _lines(r"^[ \t]*(?:@[\w.-]+:)?registry[ \t]*=[ \t]*[\"']?"),
    ".yarnrc .yarnrc.yml": _lines(r"^[ \t]*(?:npmRegistryServer:|\"?(?:@[\w.-]+:)?registry\"?)[ \t]+[\"']?"),
    # By lines, since these can be megabytes long. Quotes inside a TOML string are escaped, so none matches.
    "uv.lock poetry.lock pdm.lock pylock.toml": _lines(r'\b(?:url|registry|index) = "'),
    "Pipfile.lock": _fields(json.loads, "_meta.sources.url"),
    "uv.toml": _fields(tomllib.loads, _UV),
    "pyproject.toml": _fields(
        tomllib.loads,
        " ".join(f"tool.uv.{key}" for key in _UV.split()) + " tool.poetry.source.url tool.pdm.source.url",
    ),
    "*requirements*.txt *requirements*.in requirements/*.txt requirements/*.in": _requirements,
    "Cargo.lock": _lines(r'^source = "'),
    ".cargo/config .cargo/config.toml": _fields(tomllib.loads, "registries.*.index source.*.registry"),
    "Gemfile.lock": _lines(r"^GEM\r?\n  remote: "),
    "pubspec.lock": _lines(r'^ {6}url: "'),
}
