"""The version of a tool that a repo asks for, and how `setup` gets it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from treeyard.onboarding.recipes import ci
from treeyard.onboarding.recipes.project import ProjectFiles, strings, table

OWN_TOOLS_FIRST = 'export PATH="$HOME/.local/bin:$PATH" && '
"""A task's PATH ends with that folder, so otherwise the host's version of a tool would win."""
ACTIVATE = ". .venv/bin/activate && "

_VERSION = re.compile(r"[v=^~]*(\d+(?:\.\d+){0,2}(?:-[\w.]+)?)(?:\.[x*])*", re.ASCII)
_VERSION_FILES = {
    "node": (".nvmrc", ".node-version"),
    "python": (".python-version",),
    "bun": (".bun-version",),
}
_ACTIONS = {
    "node": ("actions/setup-node", "node-version"),
    "pnpm": ("pnpm/action-setup", "version"),
    "bun": ("oven-sh/setup-bun", "bun-version"),
    "uv": ("astral-sh/setup-uv", "version"),
    "poetry": ("snok/install-poetry", "version"),
}
_MISE = ("mise.toml", ".mise.toml", ".config/mise.toml", ".config/mise/config.toml")
_NEWEST_PYTHON = 15


@dataclass(frozen=True)
class Pin:
    version: str
    """It holds nothing that a shell would act on."""
    source: str

    @property
    def numbers(self) -> tuple[int, ...]:
        return numbers(self.version)

    def fits(self, version: str) -> bool:
        """Another patch release will do."""
        wanted = self.numbers[:2]
        return numbers(version)[: len(wanted)] == wanted


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def pin_of(project: ProjectFiles, tool: str) -> Pin | None:
    """What the tool itself obeys comes first, then version managers' files, then CI, then a lockfile."""
    for asked, source in _asked(project, tool):
        if isinstance(asked, str) and (version := _VERSION.fullmatch(asked.strip())):
            return Pin(version[1], source)
    return pin_of(project.outer, tool) if project.outer else None


def _asked(project: ProjectFiles, tool: str) -> Iterator[tuple[object, str]]:
    package = project.hints("package.json")
    name, _, version = str(package.get("packageManager")).partition("+")[0].partition("@")
    if name == tool:
        yield version, "packageManager in package.json"
    for engine in table(package, "devEngines").values():
        if table(engine).get("name") == tool:
            yield engine.get("version"), "devEngines in package.json"
    if tool == "uv":
        settings = project.hints("uv.toml") or table(project.hints("pyproject.toml"), "tool", "uv")
        yield settings.get("required-version"), "uv's required-version"
    for path in project.matching(*_VERSION_FILES.get(tool, ())):
        yield next(iter(re.sub(r"#.*", "", project.read(path)).split()), None), path
    yield table(package, "volta").get(tool), "volta in package.json"
    for version in re.findall(rf"^\s*{tool}(?:js)?\s+(\S+)", project.text(".tool-versions"), re.MULTILINE):
        yield version, ".tool-versions"
    for path in project.matching(*_MISE):
        asked = table(project.hints(path), "tools").get(tool)
        yield table(asked).get("version") or next(iter(strings(asked)), asked), path
    yield from _asked_by_ci(project, tool)
    if tool == "poetry" and (wrote := re.match(r"#.* by Poetry (\S+)", project.text("poetry.lock"))):
        yield wrote[1], "poetry.lock"


def _asked_by_ci(project: ProjectFiles, tool: str) -> Iterator[tuple[object, str]]:
    action, key = _ACTIONS.get(tool, (None, ""))
    for path, step in ci.steps(project):
        if action and isinstance(uses := step.get("uses"), str) and uses.startswith(f"{action}@"):
            asked = table(step, "with").get(key)
            if isinstance(asked, str) and (variable := re.fullmatch(r"\$\{\{ *env\.(\w+) *\}\}", asked)):
                asked = table(project.hints(path), "env").get(variable[1])
            yield asked, path
    for path, line in ci.commands(project):
        if given := re.search(rf"\b(?:install|i|add|prepare|use) (?:.* )?['\"]?{tool}(?:@|==)([\w.]+)", line):
            yield given[1], path


def oldest_python(project: ProjectFiles) -> Pin | None:
    pyproject = project.hints("pyproject.toml")
    asked = table(pyproject, "project").get("requires-python")
    asked = asked or table(pyproject, "tool", "poetry", "dependencies").get("python")
    oldest = re.search(r"(?:>=|==|~=?|\^) *(3\.\d+)", str(asked))
    return Pin(oldest[1], "pyproject.toml") if oldest else None


def python_for(project: ProjectFiles) -> str:
    """`python3`, unless the repo asks for another version and this host has it."""
    here = numbers(project.version_of("python3") or "")[:2]
    pin, oldest = pin_of(project, "python"), oldest_python(project)
    minors = list(pin.numbers[1:2]) if pin and pin.numbers[:2] != here else []
    if oldest and here < oldest.numbers:
        minors += range(oldest.numbers[1], _NEWEST_PYTHON + 1)
    return next(filter(project.version_of, (f"python3.{minor}" for minor in minors)), "python3")


def python_tool(name: str, pin: Pin | None, python: str) -> list[str]:
    """Steps that install a program from PyPI into HOME, apart from the project's own packages."""
    wanted = name if pin is None else f"'{name}=={pin.version}{'.*' * (len(pin.numbers) < 3)}'"
    folder = f"~/.tools/{name}"
    return [
        f"{python} -m venv {folder} && {folder}/bin/pip install {wanted}",
        f"mkdir -p ~/.local/bin && ln -sf {folder}/bin/{name} ~/.local/bin/",
    ]
