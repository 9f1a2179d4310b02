"""Python projects that have no lockfile, and whose tox config says what to install and run."""

import configparser
import re
import shlex
from typing import Any

from treeyard.onboarding.recipes.pins import OWN_TOOLS_FIRST, pin_of, python_tool
from treeyard.onboarding.recipes.project import ProjectFiles, Recipe, strings, table
from treeyard_queue.errors import InvalidInput

_RUNS_TESTS = re.compile(
    r"\b(pytest|py\.test|unittest|nose2|stestr|trial|runtests|(manage\.py|django\S*) test)\b"
)
_CONDITION = re.compile(r"\s*([\w.!{},-]+):\s")
_LINTERS = re.compile(r"lint(ers|ing)?|flake8|pep8|ruff|style|mypy|pyright|typ(e|es|ing|e-?check)")
_PYTHONS = re.compile(r"(py|pypy)?[\d.]*t?(-.*)?")
_MOST_ENVIRONMENTS = 1000


def is_configured(project: ProjectFiles) -> bool:
    return bool(_environments(project)[1])


def recipe(project: ProjectFiles, python: str) -> Recipe | None:
    listed, commands = _environments(project)
    # A command under a condition may not be run at all, and tox then passes.
    if not any(_RUNS_TESTS.search(line) and not _CONDITION.match(line) for line in commands.get("", [])):
        return None
    # Where dependencies vary, as in `py312-django52`, only a listed name installs them all.
    own = "py" + "".join((project.version_of(python) or "").split(".")[:2])
    ours = [name for name in listed if own in name.split("-") and not re.search("main|dev|latest|pre", name)]
    chosen = {"test": own if own in ours else ours[-1] if ours else "py"}
    for name in filter(_LINTERS.fullmatch, listed):
        if commands.get(name) and not re.search(r"pre.commit|--fix", " ".join(commands[name])):
            chosen = {name: name} | chosen
    pin = pin_of(project, "tox")
    # In development mode the gates test the files as they are, with nothing to install first.
    run = f"{OWN_TOOLS_FIRST}tox --develop -e "
    rest = [n for n in listed if n not in chosen and not _PYTHONS.fullmatch(n)]
    rest = [name for name in rest if not re.search(r"pre.commit", " ".join(commands.get(name, [])))]
    return Recipe(
        "tox",
        [*python_tool("tox", pin, python), f"{run}{shlex.quote(','.join(chosen.values()))} --notest"],
        {gate: f"{run}{shlex.quote(name)} --skip-pkg-install" for gate, name in chosen.items()},
        programs=(python,),
        found=["Python, with tox" + (f" {pin.version}, from {pin.source}" if pin else "")],
        left_out=[f"tox's environments for other Pythons{''.join(f', {name}' for name in rest[:10])}"],
    )


def _environments(project: ProjectFiles) -> tuple[list[str], dict[str, list[str]]]:
    """Those that tox runs by default, and the commands of each. The common ones are under ""."""
    native = project.manifest("tox.toml") or table(project.manifest("pyproject.toml"), "tool", "tox")
    text = project.text("tox.ini") or str(native.get("legacy_tox_ini", ""))
    if native and not text:
        described = {"": table(native, "env_run_base")} | table(native, "env")
        return strings(native.get("env_list")), {name: _lines(each) for name, each in described.items()}
    ini = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        ini.read_string(text, "tox.ini")
    except configparser.Error as error:
        raise InvalidInput("bad_manifest", f"tox.ini, as committed, cannot be read: {error}") from error
    names = ini.get("tox", "env_list", fallback="") or ini.get("tox", "envlist", fallback="")
    return _expanded(names), {
        section.partition(":")[2]: ini.get(section, "commands", fallback="").strip().splitlines()
        for section in ini.sections()
        if section.partition(":")[0] == "testenv"
    }


def _lines(environment: Any) -> list[str]:
    commands = table(environment).get("commands")
    return [" ".join(strings(words)) for words in commands] if isinstance(commands, list) else []


def _expanded(text: str) -> list[str]:
    """`py{39,310}-a, lint` is `py39-a`, `py310-a` and `lint`."""
    names = re.findall(r"(?:[^\s,{}]|\{[^{}]*\})+", re.sub(r"#.*", "", text))
    done: list[str] = []
    while names and len(done) < _MOST_ENVIRONMENTS:
        if choice := re.search(r"\{([^{}]*)\}", name := names.pop(0)):
            names[:0] = [name.replace(choice[0], part.strip(), 1) for part in choice[1].split(",")]
        else:
            done.append(name)
    return done
