"""Python projects: what to install, with uv or pip."""

import re
import shlex
from dataclasses import dataclass, replace
from typing import Any

from treeyard.onboarding.recipes import tox
from treeyard.onboarding.recipes.pins import ACTIVATE, OWN_TOOLS_FIRST, pin_of, python_for, python_tool
from treeyard.onboarding.recipes.project import ProjectFiles, Recipe, strings, table
from treeyard.onboarding.recipes.python_gates import checks, config_files, test_files

MANIFESTS = ("pyproject.toml", "setup.py", "requirements.txt")
_OTHER_LOCKS = ("pdm.lock", "Pipfile.lock", "pixi.lock")
_FOR_DEVELOPMENT = re.compile(r"dev|devel|develop|development|tests?|testing|lint|linting|typing|types|check")
_REQUIREMENTS = re.compile(
    rf"requirements\.txt|requirements/(base|common|main)\.txt|tests?/requirements\.txt"
    rf"|requirements[-_./]({_FOR_DEVELOPMENT.pattern})\.txt|({_FOR_DEVELOPMENT.pattern})[-_]requirements\.txt"
)
_NOT_PACKAGES = re.compile(r"(tests?|docs?|examples?|scripts|tools|bin|ci|benchmarks?|setup|conftest|[._].*)")
_PIP = ".venv/bin/pip install"


@dataclass(frozen=True)
class _Wanted:
    """The optional sets that hold development tools."""

    extras: list[str]
    groups: list[str]
    requirements: list[str]
    """All that these and the project itself ask for."""


def recipe(project: ProjectFiles) -> Recipe | None:
    files = sorted((p for p in project.files if _REQUIREMENTS.fullmatch(p)), key=lambda p: (len(p), p))
    if not (files or project.matching(*MANIFESTS) or test_files(project)):
        return None
    pyproject = project.manifest("pyproject.toml")
    kind, python = _installer(project, pyproject), python_for(project)
    if kind == "pip" and (with_tox := tox.recipe(project, python)):
        return replace(with_tox, review=config_files(project))
    wanted = _wanted(project, pyproject)
    asked = wanted.requirements + (_lines_of(project, files) if kind == "pip" else [])
    asked += _asked_of_poetry(pyproject) if kind == "poetry" else []
    found = checks(project, pyproject, {_name_of(line) for line in asked})
    pin = pin_of(project, kind) if kind != "pip" else None
    if kind == "pip":
        setup = _with_pip(project, pyproject, wanted, files, found.missing)
    elif kind == "uv":
        setup = _with_uv(project, pyproject, wanted, found.missing)
    else:
        setup = _with_poetry(wanted, found.missing)
    setup = [f"{python} -m venv .venv"] * bool(setup and kind != "uv") + setup
    fetched = kind != "pip" and bool(pin or not project.installed(kind))
    if fetched:
        setup = [*python_tool(kind, pin, python), OWN_TOOLS_FIRST + setup[0], *setup[1:]]
    # Activated, so that tests find the project's own programs.
    enter = ACTIVATE if setup else ""
    gates = {
        name: enter + line if enter else re.sub(r"(^|&& )python\b", rf"\1{python}", line)
        for name, line in found.gates.items()
    }
    left_out = [f"{name}: pip chooses the versions instead" for name in project.matching(*_OTHER_LOCKS)]
    if tox.is_configured(project):
        left_out.append(f"tox: the gates run once, with what {kind} installs")
    return Recipe(
        kind,
        setup,
        gates,
        config_files(project),
        programs=(python if fetched or kind == "pip" else kind,),
        enter=enter,
        found=[f"Python, with {kind}" + (f" {pin.version}, from {pin.source}" if pin else "")],
        left_out=left_out + found.left_out,
    )


def _installer(project: ProjectFiles, pyproject: dict[str, Any]) -> str:
    if "uv.lock" in project.files:
        return "uv"
    if "poetry.lock" in project.files or _asked_of_poetry(pyproject):
        return "poetry"
    return "uv" if table(pyproject, "tool", "uv") else "pip"


def _asked_of_poetry(pyproject: dict[str, Any]) -> list[str]:
    poetry = table(pyproject, "tool", "poetry")
    groups = [
        table(g, "dependencies") for g in table(poetry, "group").values() if not table(g).get("optional")
    ]
    sets = (table(poetry, "dependencies"), table(poetry, "dev-dependencies"), *groups)
    return [name for each in sets for name in each]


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
    return [shlex.join(sync), *more]


def _with_poetry(wanted: _Wanted, missing: list[str]) -> list[str]:
    extras = [word for name in wanted.extras for word in ("--extras", name)]
    more = [f"{_PIP} {shlex.join(missing)}"] if missing else []
    return [shlex.join(["poetry", "install", *extras]), *more]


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
    return steps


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
