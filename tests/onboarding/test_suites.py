"""`init` finds the repo's real suite, and never writes a gate that passes with no test run."""

import subprocess

import pytest

from tests.onboarding import samples
from tests.onboarding.samples import package, recipe
from tests.support.repos import write
from treeyard_queue import InvalidInput


def test_cmake_beats_a_makefile_and_gets_the_options_that_ci_always_sets():
    lists = "".join(
        f'option({name} "" OFF)\n' for name in ("CALC_TESTS", "EXTRAS", "FAST", "NO_TESTS", "ASAN")
    )
    ci = "run: cmake -DEXTRAS=ON -DFAST=ON -DASAN=ON\nrun: cmake -DFAST=OFF\n"
    files = {"CMakeLists.txt": lists, "t/CMakeLists.txt": "add_test(a a)", ".github/workflows/ci.yml": ci}
    found = recipe(files | {"Makefile": "test:\n\t./demo\n"})
    assert found.gates["build"].startswith("cmake -S . -B build -DCALC_TESTS=ON -DEXTRAS=ON && ")
    assert "ctest --output-on-failure --no-tests=error" in found.gates["test"]


def test_a_makefile_with_tests_beats_cmake_with_none():
    assert recipe({"CMakeLists.txt": "project(a)", "Makefile": "all test: a\n"}).gates == {
        "test": "make test"
    }


def test_tox_runs_its_tests_and_linters_and_names_the_rest():
    tox = (
        "[tox]\nenvlist = py{310,311}-web{4,5}, lint,\n  docs\n[testenv]\ncommands = pytest {posargs}\n"
        "[testenv:lint]\ncommands = flake8\n[testenv:docs]\ncommands = sphinx-build\n"
    )
    found = recipe(samples.EXTRAS | {"tox.ini": tox})
    assert [gate.split(" -e ")[1].split()[0] for gate in found.gates.values()] == ["lint", "py311-web5"]
    assert "docs" in found.left_out[0]


def test_a_tox_whose_tests_run_only_under_a_condition_is_passed_over():
    found = recipe(samples.EXTRAS | {"tox.ini": "[testenv]\ncommands =\n  unit: pytest\n"})
    assert found.gates["test"].endswith("python -m pytest")
    assert found.left_out[0].startswith("tox:")


def test_a_broken_tox_config_is_named():
    with pytest.raises(InvalidInput, match=r"tox\.ini, as committed"):
        recipe(samples.EXTRAS | {"tox.ini": "commands = pytest\n"})


@pytest.mark.parametrize(
    "files",
    [
        {
            "manage.py": "",
            "requirements.txt": "django\n",
            "shop/tests.py": "from django.test import TestCase\n",
        },
        {"package.json": package("a", {"test": "node --test"}), "index.js": ""},
        {"Cargo.toml": "", "src/main.rs": "fn main() {}\n"},
        {"go.mod": "module a\n", "main.go": ""},
        {"CMakeLists.txt": "project(a)\n# add_test(a a)\n"},
    ],
)
def test_a_project_with_no_test_gets_no_test_gate(files):
    assert "test" not in recipe(files).gates


def test_the_unittest_gate_fails_once_there_is_no_test_left(tmp_path):
    files = {"tests/test_calc.py": samples.UNITTEST}
    gate = recipe(files).gates["test"]
    write(tmp_path, files)
    assert subprocess.run(gate, shell=True, cwd=tmp_path, capture_output=True).returncode == 0
    write(tmp_path, {"tests/test_calc.py": "import unittest\n"})
    assert subprocess.run(gate, shell=True, cwd=tmp_path, capture_output=True).returncode != 0


def test_a_script_that_is_no_check_and_a_build_system_that_is_not_known_are_named():
    found = recipe({"package.json": package("a", {"lint": "eslint --fix ."}), "pom.xml": ""})
    assert ["eslint --fix" in found.left_out[0], "pom.xml" in found.left_out[1]] == [True, True]


def test_the_code_of_a_submodule_is_not_linted():
    more = '[dependency-groups]\ndev = ["mypy", "ruff"]\n[tool.mypy]\nfiles = "tests"\n'
    files = {"pyproject.toml": samples.pyproject(more), ".gitmodules": '[submodule "a"]\n\tpath = tests/a\n'}
    gates = recipe(files).gates
    assert gates["typecheck"].endswith("mypy --exclude '^tests/a/'")
    assert gates["lint"].endswith('extend-exclude = ["tests/a"]\'')


def test_meson_builds_with_its_tests_turned_on_and_is_installed_if_need_be():
    options = "option('tests',\n  type : 'feature', value : 'disabled')\n"
    files = {"meson.build": "", "t/meson.build": "test('a', a)\n", "meson.options": options}
    assert " -Dtests=enabled " in recipe(files).gates["build"]
    assert (recipe(files).setup, list(recipe(files).gates)) == ([], ["build", "test"])
    assert "pip install meson" in recipe(files, installed=False).setup_command


@pytest.mark.parametrize(("step", "gates"), [("pytest", ["test"]), ("ruff check .", ["lint", "test"])])
def test_a_linter_that_ci_does_not_run_is_left_out_and_named(step, gates):
    found = recipe(samples.GROUPS | {".github/workflows/ci.yml": f"jobs: {{a: {{steps: [run: {step}]}}}}"})
    assert (list(found.gates), "ruff" in str(found.left_out)) == (gates, "lint" not in gates)
