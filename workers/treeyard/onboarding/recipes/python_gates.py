"""Python projects: which checks the repo really has."""

import json
import re
import shlex
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from treeyard.onboarding.recipes import ci
from treeyard.onboarding.recipes.project import ProjectFiles, table

_TEST_FILE = re.compile(r"(tests?/(.*/)?|[^/]+/tests?/|(src/)?[^/]+/(tests?/)?)?(test[^/]*|[^/]*_test)\.py")
_NOT_OURS = re.compile(r"(docs?|examples?|vendor|third_party|node_modules|scripts|tools|\.[^/]*)/")
_PYTEST_STYLE = re.compile(r"^(import pytest|from pytest|(async )?def test|class Test\w*(\(\))?:)", re.M)
# Before Python 3.12, unittest passes when it finds no test.
_SOME_TESTS = 'import unittest; assert unittest.TestLoader().discover({}).countTestCases(), "no tests"'
_CONFIGS = (
    "pyproject.toml", "setup.cfg", "tox.ini", "tox.toml", "pytest.ini", "pytest.toml", "conftest.py", "ruff.toml",
    ".ruff.toml", "mypy.ini", ".mypy.ini", ".flake8",
)  # fmt: skip


@dataclass(frozen=True)
class Checks:
    gates: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    """Tools that the gates need and the project's dependencies leave out."""
    left_out: list[str] = field(default_factory=list)


def config_files(project: ProjectFiles) -> list[str]:
    return project.matching(*_CONFIGS)


def test_files(project: ProjectFiles) -> list[str]:
    return sorted(
        p for p in project.files if p.endswith(".py") and _TEST_FILE.fullmatch(p) and not _NOT_OURS.match(p)
    )


def checks(project: ProjectFiles, pyproject: dict[str, Any], declared: set[str]) -> Checks:
    """A linter counts only if the repo installs it: some other version would find other faults."""
    found = Checks()
    tools = table(pyproject, "tool")
    ini = "\n".join(map(project.text, project.matching("*.ini", ".*.ini", "setup.cfg", ".flake8")))
    has_ruff = "ruff" in declared
    if has_ruff and project.runs(r"ruff[ -]format"):
        found.gates["format"] = f"ruff format --check {_paths_given(project, 'ruff format')}"
    elif "black" in declared and project.runs(r"\bblack\b"):
        found.gates["format"] = f"black --check {_paths_given(project, 'black')}"
    if has_ruff:
        found.gates["lint"] = f"ruff check --no-fix {_paths_given(project, 'ruff check')}"
    elif "flake8" in declared and ("[flake8]" in ini or project.runs("flake8")):
        found.gates["lint"] = f"flake8 --extend-exclude .venv {_paths_given(project, 'flake8')}"
    if "mypy" in declared and ("mypy" in tools or "[mypy]" in ini or project.runs("mypy")):
        named = {"files", "packages", "modules"} & table(tools, "mypy").keys()
        knows_what = named or re.search(r"^\[mypy\][^[]*^(files|packages|modules) *=", ini, re.M)
        paths = _paths_given(project, "mypy", _sources(project))
        found.gates["typecheck"] = "mypy" if knows_what else f"mypy {paths}"
    _drop_unenforced(found, project)
    _spare_submodules(found, project)
    configured = "pytest" in tools or bool(re.search(r"^\[(tool:)?pytest\]", ini, re.M))
    _add_tests(found, project, declared, configured)
    return found


def _drop_unenforced(found: Checks, project: ProjectFiles) -> None:
    """In a repo that has CI, a linter that nothing runs has usually stopped passing."""
    for name, command in list(found.gates.items()) if any(ci.steps(project)) else ():
        if not project.runs(rf"\b{(tool := command.split()[0])}\b"):
            del found.gates[name]
            found.left_out.append(f"`{command}`: neither CI nor a hook runs {tool}, so it may not pass")


def _spare_submodules(found: Checks, project: ProjectFiles) -> None:
    """Their code is another project's, and no task can mend it."""
    paths = re.findall(r"^\s*path *= *(\S.*?)\s*$", project.text(".gitmodules"), re.M)
    for name, command in found.gates.items() if paths else ():
        if command.startswith("mypy"):
            words = [word for path in paths for word in ("--exclude", f"^{re.escape(path)}/")]
        elif command.startswith("ruff"):
            words = ["--config", f"extend-exclude = {json.dumps(paths)}"]
        else:
            continue
        found.gates[name] = f"{command} {shlex.join(words)}"


def _add_tests(found: Checks, project: ProjectFiles, declared: set[str], configured: bool) -> None:
    if not (tests := test_files(project)):
        return
    texts = [project.read(path) for path in tests[:20]]
    if not any(re.search(r"\bdef test|import \*|\bload_tests\b", text) for text in texts):
        found.left_out.append(f"{tests[0]}: it holds no test, so a gate would pass without checking anything")
        return
    has_pytest = any(name == "pytest" or name.startswith("pytest-") for name in declared)
    if "manage.py" in project.files and not has_pytest:
        found.gates["test"] = "python manage.py test"
    elif has_pytest or configured or any(map(_PYTEST_STYLE.search, texts)):
        found.missing.extend([] if has_pytest else ["pytest"])
        # pytest would not collect a lone `tests.py` by itself.
        odd = [] if any(re.search(r"(^|/)test_[^/]*$|_test\.py$", path) for path in tests) else tests
        found.gates["test"] = shlex.join(["python", "-m", "pytest", *odd])
    elif not any("TestCase" in text for text in texts):
        found.left_out.append(f"{tests[0]}: neither pytest nor unittest seems to run it")
    else:
        folder = Counter(path.rpartition("/")[0] for path in tests).most_common(1)[0][0]
        top = folder.split("/")[0]
        reachable = not top or f"{top}/__init__.py" in project.files
        start = (
            [] if reachable and (not folder or f"{folder}/__init__.py" in project.files) else ["-s", folder]
        )
        pattern = [] if any(p.rpartition("/")[2].startswith("test") for p in tests) else ["-p", "*_test.py"]
        run = shlex.join(["python", "-m", "unittest", "discover", *start, *pattern])
        where = json.dumps([folder if start else ".", *pattern[1:]])[1:-1]
        found.gates["test"] = f"{run} && python -c {shlex.quote(_SOME_TESTS.format(where))}"


def _sources(project: ProjectFiles) -> str:
    if any(path.startswith("src/") for path in project.files):
        return "src"
    packages = [path.split("/")[0] for path in project.matching("*/__init__.py")]
    return shlex.join(name for name in packages if not name.startswith("test")) or "."


def _paths_given(project: ProjectFiles, tool: str, default: str = ".") -> str:
    """The paths that the repo's own automation hands this tool. What it leaves out may not pass."""
    tops = {path.split("/")[0] for path in project.files}
    for line in re.findall(rf"^[^#\n]*\b{tool} +([^#&|;\n]+)", project.automation, re.M):
        words = [word for word in line.split() if not word.startswith("-")]
        if words and all(word.removeprefix("./").split("/")[0] in tops and "*" not in word for word in words):
            return shlex.join(words)
    return default
