"""Small projects laid out as each tool's users lay them out. Each passes its own checks."""

import json
import tomllib

from treeyard.onboarding.config_text import config_text
from treeyard.onboarding.recipes.detect import recipe_for
from treeyard.onboarding.recipes.project import ProjectFiles
from treeyard.onboarding.sizing import Capacity
from treeyard.settings import Settings

CHECK_SUM = (
    'require("node:test")("adds", () => require("node:assert").equal(require("./index.js")(1, 2), 3));\n'
)
SUM = 'const isNumber = require("is-number");\nmodule.exports = (a, b) => isNumber(a) && a + b;\n'
PLACEHOLDER = 'echo "Error: no test specified" && exit 1'


def package(name, scripts=None, **more):
    return json.dumps({"name": name, "version": "1.0.0", "scripts": scripts or {}, **more}, indent=2)


def pyproject(more="", build=True):
    backend = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n' * build
    return f'{backend}[project]\nname = "calc"\nversion = "1.0"\ndependencies = ["six"]\n{more}'


NODE = {
    ".gitignore": "node_modules\n",
    "package.json": package(
        "calc", {"lint": "node --check index.js", "test": "node --test"}, dependencies={"is-number": "7.0.0"}
    ),
    "index.js": SUM,
    "index.test.js": CHECK_SUM,
}
MEMBERS = {
    ".gitignore": "node_modules\n",
    "packages/sum/package.json": package("sum", {"test": "node --test"}, dependencies={"is-number": "7.0.0"}),
    "packages/sum/index.js": SUM,
    "packages/sum/index.test.js": CHECK_SUM,
    "packages/app/index.js": 'module.exports = require("sum");\n',
    "packages/app/index.test.js": CHECK_SUM,
    "packages/docs/package.json": package("docs", {"test": PLACEHOLDER}),
}
NPM_WORKSPACES = MEMBERS | {
    "package.json": package("root", workspaces=["packages/*"]),
    "packages/app/package.json": package("app", {"test": "node --test"}, dependencies={"sum": "*"}),
}
PNPM_WORKSPACES = MEMBERS | {
    "package.json": package("root"),
    "pnpm-workspace.yaml": "packages:\n  - packages/*\n",
    "packages/app/package.json": package("app", {"test": "node --test"}, dependencies={"sum": "workspace:*"}),
}
CALC = "import six\n\n\ndef add(a, b):\n    return six.next(iter([a + b]))\n"
PYTHON = {
    ".gitignore": ".venv\n__pycache__\n",
    "src/calc/__init__.py": CALC,
    "tests/test_calc.py": "from calc import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n",
}
FLAT = {"calc.py": CALC, "tests/test_calc.py": PYTHON["tests/test_calc.py"]}
GROUPS = PYTHON | {
    "pyproject.toml": pyproject(
        '[dependency-groups]\ndev = [{include-group = "style"}, "pytest"]\nstyle = ["ruff"]\n'
        '[tool.ruff.lint]\nselect = ["F"]\n'
    )
}
EXTRAS = PYTHON | {"pyproject.toml": pyproject('[project.optional-dependencies]\ntest = ["pytest"]\n')}
REQUIREMENTS = FLAT | {"requirements.txt": "six\n", "requirements-dev.txt": "-r requirements.txt\npytest\n"}
APPLICATION = FLAT | {"main.py": "import calc\n", "pyproject.toml": pyproject(build=False)}
CARGO = {
    ".gitignore": "/target\n",
    "Cargo.toml": '[package]\nname = "calc"\nversion = "1.0.0"\nedition = "2021"\n',
    "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 {\n    a + b\n}\n",
    "tests/add.rs": "#[test]\nfn adds() {\n    assert_eq!(calc::add(1, 2), 3);\n}\n",
}
GO = {
    "go.mod": "module example.com/calc\n\ngo 1.19\n",
    "Makefile": "check:\n\tgofmt -l .\n\tgo vet ./...\n",
    "main.go": "package main\n\nfunc add(a, b int) int { return a + b }\n\nfunc main() { println(add(1, 2)) }\n",
    "main_test.go": 'package main\n\nimport "testing"\n\nfunc TestAdd(t *testing.T) {\n'
    "\tif add(1, 2) != 3 {\n\t\tt.Fail()\n\t}\n}\n",
}
POETRY = PYTHON | {
    "pyproject.toml": '[tool.poetry]\nname = "calc"\nversion = "1.0"\ndescription = ""\nauthors = []\n'
    '[tool.poetry.dependencies]\npython = "^3.11"\nsix = "*"\n[tool.poetry.group.dev.dependencies]\npytest = "*"\n'
}
TOX = EXTRAS | {"tox.ini": "[tox]\nenvlist = py\n[testenv]\ndeps = pytest\ncommands = pytest\n"}
CMAKE = {
    "CMakeLists.txt": 'cmake_minimum_required(VERSION 3.18)\nproject(calc C)\noption(CALC_TESTS "" OFF)\n'
    "if(CALC_TESTS)\n  enable_testing()\n  add_executable(adds calc.c)\n  add_test(adds adds)\nendif()\n",
    "calc.c": "int add(int a, int b) { return a + b; }\nint main(void) { return add(1, 2) != 3; }\n",
}
# In these, only a commit hook objects to a subtraction.
HOOKED = {"calc.py": "def add(a, b):\n    return a + b\n"}
PRE_COMMIT = HOOKED | {
    ".pre-commit-config.yaml": "repos:\n- repo: https://example.com/pre-commit-hooks\n  rev: v5.0.0\n"
    "  hooks: [{id: check-ast}]\n- repo: local\n"
    "  hooks: [{id: sign, name: sign, entry: a - b, language: pygrep, types: [python]}]\n"
}
LEFTHOOK = HOOKED | {
    "lefthook.yml": "pre-commit:\n  commands:\n    sign:\n      run: grep -F 'b + a' {staged_files}\n"
}
HUSKY = HOOKED | {
    ".gitignore": "node_modules\n",
    ".husky/pre-commit": "lint-staged\n",
    "package.json": package(
        "calc",
        {"prepare": "husky"},
        devDependencies={"husky": "9", "lint-staged": "15"},
        **{"lint-staged": {"*.py": "grep -F 'b + a'"}},
    ),
}
UNITTEST = "import unittest\nclass Adds(unittest.TestCase):\n    def test_it(self): pass\n"
GIB = 1024**3


def project(files, installed=True, version_of=lambda _: "3.11.7"):
    return ProjectFiles(frozenset(files), files.__getitem__, lambda _: installed, version_of)


def recipe(files, **host):
    """Whatever the project, the config that it leads to must load and say the same."""
    found = recipe_for(project(files, **host))
    text = config_text("app", ".", "main", found, [], Capacity(2, 8 * GIB))
    repo = Settings.model_validate(tomllib.loads(text)).repos["app"]
    assert {name: gate.command for name, gate in repo.gates.items()} == found.gates
    assert repo.setup == found.setup_command
    return found
