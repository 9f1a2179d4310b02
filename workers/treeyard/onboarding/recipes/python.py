"""Python projects: what to install, with uv or pip."""

import re
import shlex
from dataclasses import dataclass
from typing import Any

from treeyard.onboarding.recipes.project import ProjectFiles, Recipe, strings, table
from treeyard.onboarding.recipes.python_gates import checks, config_files, test_files

_FOR_DEVELOPMENT = re.compile(r"dev|devel|develop|development|tests?|testing|lint|linting|typing|types|check")
_REQUIREMENTS = re.compile(
    rf"requirements\.txt|requirements/(base|common|main)\.txt|tests?/requirements\.txt"
    rf"|requirements[-_./]({_FOR_DEVELOPMENT.pattern})\.txt|({_FOR_DEVELOPMENT.pattern})[-_]requirements\.txt"
)
_NOT_PACKAGES = re.compile(r"(tests?|docs?|examples?|scripts|tools|bin|ci|benchmarks?|setup|conftest|[._].*)")
_PIP = ".venv/bin/pip install"
_GET_UV = [
    "python3 -m venv ~/.uv",
    "~/.uv/bin/pip install uv",
    "mkdir -p ~/.local/bin",
    "ln -sf ~/.uv/bin/uv ~/.local/bin/uv",
]


@dataclass(frozen=True)
class _Wanted:
    """The optional sets that hold development tools."""

    extras: list[str]
    groups: list[str]
    requirements: list[str]
    """All that these and the project itself ask for."""


def recipe(project: ProjectFiles) -> Recipe | None:
    files = sorted((p for p in project.files if _REQUIREMENTS.fullmatch(p)), key=lambda p: (len(p), p))
    described = bool(files or project.matching("pyproject.toml", "setup.py"))
    if not described and not test_files(project):
        return None
    pyproject = project.manifest("pyproject.toml")
    wanted = _wanted(project, pyproject)
    with_uv = "uv.lock" in project.files or bool(table(pyproject, "tool", "uv") and project.installed("uv"))
    with_poetry = "poetry.lock" in project.files and not with_uv
    asked = wanted.requirements + ([] if with_uv else _lines_of(project, files))
    if with_poetry:
        poetry = table(pyproject, "tool", "poetry")
        groups = [
            table(g, "dependencies") for g in table(poetry, "group").values() if not table(g).get("optional")
        ]
        asked += [name for group in (table(poetry, "dev-dependencies"), *groups) for name in group]
    found = checks(project, pyproject, {_name_of(line) for line in asked})
    if with_uv:
        kind, setup = "uv", _with_uv(project, pyproject, wanted, found.missing)
    elif with_poetry:
        kind, setup = "poetry", _with_poetry(wanted, found.missing)
    else:
        kind, setup = "pip", _with_pip(project, pyproject, wanted, files, found.missing)
    # Activated, so that tests find the project's own programs.
    lead = "uv run --no-sync " if with_uv else ". .venv/bin/activate && " if setup else ""
    gates = {
        name: lead + line if lead else re.sub("^python", "python3", line)
        for name, line in found.gates.items()
    }
    program = kind if with_poetry or (with_uv and project.installed("uv")) else "python3"
    return Recipe(kind, setup, gates, config_files(project), programs=(program,))


def _name_of(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def _wanted(project: ProjectFiles, pyproject: dict[str, Any]) -> _Wanted:
    extras = table(pyproject, "project", "optional-dependencies") or _extras_of_setuptools(project)
    groups = table(pyproject, "dependency-groups")
    chosen_extras, chosen_groups = _for_development(extras), _for_development(groups)
    own = _name_of(str(table(pyproject, "project").get("name", "")))
    reached = [(extras, name) for name in chosen_extras] + [(groups, name) for name in chosen_groups]
    requirements = strings(table(pyproject, "project").get("dependencies"))
    requirements += strings(table(pyproject, "tool", "uv").get("dev-dependencies")) * (
        "uv.lock" in project.files
    )
    # The list grows as one set is found to include another.
    for sets, name in reached:
        requirements += strings(sets.get(name))
        for item in sets[name] if isinstance(sets.get(name), list) else ():
            included = [(groups, str(item.get("include-group")))] if isinstance(item, dict) else []
            if isinstance(item, str) and _name_of(item) == own:
                included = [(extras, extra) for extra in re.findall(r"[\w.-]+", item.partition("[")[2])]
            reached += [pair for pair in included if pair not in reached]
    return _Wanted(chosen_extras, chosen_groups, requirements)


def _for_development(sets: dict[str, Any]) -> list[str]:
    return [
        name
        for name, requirements in sets.items()
        if _FOR_DEVELOPMENT.fullmatch(name.lower()) or "pytest" in map(_name_of, strings(requirements))
    ]


def _extras_of_setuptools(project: ProjectFiles) -> dict[str, Any]:
    """From setup.cfg, or from setup.py as far as it can be read without running it."""
    section = re.search(
        r"^\[options\.extras_require\](.*?)(?=^\[|\Z)", project.text("setup.cfg"), re.M | re.S
    )
    found = re.findall(r"^([\w-]+) *=(.*(?:\n[ \t]+.*)*)", section[1] if section else "", re.M)
    listed = project.text("setup.py").partition("extras_require")[2]
    literal = re.findall(r"""["']([\w-]+)["']\s*:\s*\[((?:"[^"]*"|'[^']*'|[^]"'])*)\]""", listed)
    return {name: body.split("\n") for name, body in found} | {
        name: re.findall(r"""["']([^"']+)["']""", body) for name, body in literal
    }


def _lines_of(project: ProjectFiles, files: list[str]) -> list[str]:
    return [line for path in files for line in project.text(path).splitlines()]


def _with_uv(
    project: ProjectFiles, pyproject: dict[str, Any], wanted: _Wanted, missing: list[str]
) -> list[str]:
    sync = ["uv", "sync", *["--frozen"] * ("uv.lock" in project.files)]
    sync += ["--all-packages"] * bool(table(pyproject, "tool", "uv", "workspace"))
    sync += [word for name in wanted.extras for word in ("--extra", name)]
    sync += [word for name in wanted.groups if name != "dev" for word in ("--group", name)]
    more = [shlex.join(["uv", "pip", "install", *missing])] if missing else []
    return [*([] if project.installed("uv") else _GET_UV), shlex.join(sync), *more]


def _with_poetry(wanted: _Wanted, missing: list[str]) -> list[str]:
    extras = [word for name in wanted.extras for word in ("--extras", name)]
    more = [f"{_PIP} {shlex.join(missing)}"] if missing else []
    return ["python3 -m venv .venv", shlex.join(["poetry", "install", *extras]), *more]


def _with_pip(
    project: ProjectFiles, pyproject: dict[str, Any], wanted: _Wanted, files: list[str], missing: list[str]
) -> list[str]:
    # One call for each file: pip refuses to mix pins that have hashes with those that have none.
    steps = [f"{_PIP} -r {path}" for path in files]
    words = [word for name in wanted.groups for word in ("--group", name)] + missing
    if _is_installable(project, pyproject):
        words = ["-e", f".[{','.join(wanted.extras)}]" if wanted.extras else ".", *words]
    elif table(pyproject, "project").get("dependencies") or wanted.extras:
        extras = [word for name in wanted.extras for word in ("--extra", name)]
        steps += [
            f"{_PIP} uv",
            shlex.join([".venv/bin/uv", "pip", "install", "-r", "pyproject.toml", *extras]),
        ]
    steps += [f"{_PIP} 'pip>=25.1'"] * bool(wanted.groups)
    steps += [f"{_PIP} {shlex.join(words)}"] * bool(words)
    return ["python3 -m venv .venv", *steps] if steps else []


def _is_installable(project: ProjectFiles, pyproject: dict[str, Any]) -> bool:
    if "setup.py" in project.files or "build-system" in pyproject:
        return True
    if "project" not in pyproject:
        return False
    if table(pyproject, "tool", "setuptools") or any(path.startswith("src/") for path in project.files):
        return True
    # Left to itself, setuptools refuses a flat layout with several packages or modules.
    tops = {path.split("/")[0] for path in project.files if "/" in path}
    tops = {top for top in tops if top.isidentifier() and not _NOT_PACKAGES.fullmatch(top)}
    return len(tops or {p for p in project.matching("*.py") if not _NOT_PACKAGES.fullmatch(p[:-3])}) <= 1
