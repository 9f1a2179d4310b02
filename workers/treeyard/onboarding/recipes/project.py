"""A repo's committed files, which are all that a task will see, and what a kind of project asks for."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import yaml

from treeyard_queue.bounded_toml import parse_toml
from treeyard_queue.errors import InvalidInput

_AUTOMATION = (
    ".github/workflows/*", ".gitlab-ci.yml", ".circleci/config.yml", ".pre-commit-config.yaml",
    "Makefile", "justfile", "Justfile", "Taskfile.yml", "tox.ini", "noxfile.py",
)  # fmt: skip


def _yaml(text: str) -> Any:
    """Every value stays text, or the version 3.10 would become 3.1."""
    return yaml.load(text, yaml.BaseLoader)


_PARSERS: dict[str, Callable[[str], Any]] = {
    "json": json.loads,
    "toml": parse_toml,
    "yaml": _yaml,
    "yml": _yaml,
}


@dataclass(frozen=True)
class Recipe:
    kind: str
    setup: list[str] = field(default_factory=list)
    """Steps, each to run if the last succeeded."""
    gates: dict[str, str] = field(default_factory=dict)
    review: list[str] = field(default_factory=list)
    warm: str | None = None
    programs: tuple[str, ...] = ()
    """What the host must have on PATH."""
    enter: str = ""
    """Starts a command that needs what `setup` installed, as by activating a `.venv`."""
    staged: tuple[str, ...] = ()
    """The gates that are commit hooks, and so look at what is staged."""
    found: list[str] = field(default_factory=list)
    """What this rests on, for a person to check."""
    left_out: list[str] = field(default_factory=list)
    """Checks that the repo has and no gate runs, each with the reason."""

    @property
    def setup_command(self) -> str | None:
        line = " && ".join(self.setup)
        return (line if len(line) < 100 else " &&\n".join(self.setup)) or None


@dataclass(frozen=True)
class ProjectFiles:
    files: frozenset[str]
    read: Callable[[str], str]
    installed: Callable[[str], bool]
    """Whether this host has a program."""
    version_of: Callable[[str], str | None] = lambda _: None
    """The version of one of this host's programs; None if it does not run."""
    outer: "ProjectFiles | None" = None

    def under(self, folder: str) -> "ProjectFiles":
        prefix = f"{folder}/"
        files = frozenset(path.removeprefix(prefix) for path in self.files if path.startswith(prefix))
        return ProjectFiles(
            files, lambda path: self.read(prefix + path), self.installed, self.version_of, self
        )

    def matching(self, *patterns: str) -> list[str]:
        """A `*` stays within one folder."""
        depths = [(pattern, pattern.count("/")) for pattern in patterns]
        return sorted(
            path
            for pattern, depth in depths
            for path in self._by_depth.get(depth, ())
            if fnmatchcase(path, pattern)
        )

    @cached_property
    def _by_depth(self) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for path in self.files:
            found.setdefault(path.count("/"), []).append(path)
        return found

    def text(self, path: str) -> str:
        return self.read(path) if path in self.files else ""

    def manifest(self, path: str) -> dict[str, Any]:
        """A JSON, TOML or YAML file; empty if there is none."""
        if path not in self.files:
            return {}
        try:
            parsed = _PARSERS[path.rpartition(".")[2]](self.read(path))
        except (ValueError, RecursionError, yaml.YAMLError) as error:
            raise InvalidInput("bad_manifest", f"{path}, as committed, cannot be read: {error}") from error
        return table(parsed)

    def hints(self, path: str) -> dict[str, Any]:
        """Like `manifest`, for a file that no task needs: one that cannot be read says nothing."""
        try:
            return self.manifest(path)
        except InvalidInput:
            return {}

    def runs(self, command: str) -> bool:
        """Whether the repo's own automation has a line that matches this regular expression."""
        return bool(re.search(rf"^[^#\n]*(?:{command})", self.automation, re.MULTILINE))

    @cached_property
    def automation(self) -> str:
        above = [self.outer.automation] if self.outer else []
        return "\n".join([*map(self.read, self.matching(*_AUTOMATION)[:30]), *above])

    def scripts_named_in(self, commands: Iterable[str]) -> list[str]:
        """Committed scripts that these commands run. Tests are left out: tasks are meant to add to them."""
        words = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", " ".join(commands))}
        return sorted(w for w in words & self.files if re.search(r"^(scripts?|tools|ci)/|\.sh$", w))


def table(value: Any, *keys: str) -> dict[str, Any]:
    """The table at these keys; empty if it is missing or is something else."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def tables(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def strings(value: Any) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
