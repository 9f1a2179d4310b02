import pytest

from tests.onboarding import samples
from tests.onboarding.samples import GIB, UNITTEST, package, pyproject, recipe
from treeyard.onboarding.sizing import Capacity
from treeyard_queue import InvalidInput


def test_npm_gets_the_scripts_that_it_has_and_their_files_need_review():
    scripts = {"test": "vitest", "lint": "sh scripts/lint.sh", "build": "tsc", "start": "node ."}
    files = {"package-lock.json": "", "tsconfig.json": "", "scripts/lint.sh": "", "README.md": ""}
    found = recipe(files | {"package.json": package("a", scripts)})
    assert found.setup == ["npm ci"]
    assert found.gates == {"lint": "npm run lint", "build": "npm run build", "test": "npm test"}
    assert found.review == ["package.json", "tsconfig.json", "scripts/lint.sh"]


@pytest.mark.parametrize("script", [samples.PLACEHOLDER, "jest --watch", "echo todo", "", "eslint --fix ."])
def test_a_script_that_checks_nothing_or_never_ends_is_no_gate(script):
    assert recipe({"package.json": package("a", {"test": script})}).gates == {}


def test_a_script_that_runs_once_stands_in_for_one_that_watches():
    scripts = {"test": "jest --watchAll", "test:ci": "jest --watchAll=false"}
    assert recipe({"package.json": package("a", scripts)}).gates == {"test": "npm run test:ci"}


def test_workspace_members_with_a_placeholder_are_left_out():
    found = recipe(samples.NPM_WORKSPACES)
    assert found.gates == {"test": "npm run test --workspace=packages/app --workspace=packages/sum"}
    assert "packages/*/package.json" in found.review


def test_setup_installs_a_pnpm_that_reads_the_lockfile_if_the_host_has_none():
    files = {"package.json": package("a"), "pnpm-lock.yaml": "lockfileVersion: '6.0'"}
    assert recipe(files).setup == ["pnpm install --frozen-lockfile"]
    assert recipe(files, installed=False).setup[0].endswith(" pnpm@8")


def test_uv_syncs_development_groups_but_not_the_docs():
    groups = '[dependency-groups]\ntests = ["pytest"]\ndocs = ["sphinx"]\n'
    found = recipe(samples.PYTHON | {"uv.lock": "", "pyproject.toml": pyproject(groups)})
    assert (found.setup, list(found.gates)) == (["uv sync --frozen --group tests"], ["test"])


def test_a_tool_is_found_through_groups_and_extras_that_include_others():
    assert "lint" in recipe(samples.GROUPS).gates
    extras = '[project.optional-dependencies]\ndev = ["calc[style]"]\nstyle = ["Ruff>=0.4"]\n'
    assert "lint" in recipe({"pyproject.toml": pyproject(extras)}).gates


def test_a_linter_that_the_repo_does_not_install_and_tests_that_it_does_not_have_are_no_gates():
    more = '[project.optional-dependencies]\ndev = ["pytest"]\n[tool.ruff]\n[tool.mypy]\n'
    assert recipe({"pyproject.toml": pyproject(more), "src/calc/__init__.py": ""}).gates == {}


def test_a_linter_gets_the_paths_that_the_repo_gives_it():
    found = recipe(samples.GROUPS | {"Makefile": "lint:\n\truff check src\n"})
    assert found.gates["lint"].endswith("ruff check --no-fix src")


def test_extras_are_read_from_setup_py_without_running_it():
    found = recipe(samples.PYTHON | {"setup.py": "setup(extras_require={'dev': ['a[b]', 'pytest>=7']})"})
    assert found.setup[-1] == ".venv/bin/pip install -e '.[dev]'"


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"test_calc.py": UNITTEST}, "python3 -m unittest discover"),
        ({"tests/test_calc.py": UNITTEST}, "python3 -m unittest discover -s tests"),
        ({"tests/test_calc.py": UNITTEST, "tests/__init__.py": ""}, "python3 -m unittest discover"),
    ],
)
def test_unittest_needs_no_setup_and_starts_where_it_finds_the_tests(files, command):
    assert (recipe(files).setup, recipe(files).gates["test"].split(" && ")[0]) == ([], command)


def test_clippy_is_a_gate_only_where_the_repo_runs_it():
    assert list(recipe(samples.CARGO).gates) == ["test"]
    workflow = {".github/workflows/ci.yml": "- run: cargo clippy -- -D warnings\n# - run: cargo fmt\n"}
    assert recipe(samples.CARGO | workflow).gates == {
        "lint": "cargo clippy -- -D warnings",
        "test": "cargo test",
    }


def test_a_go_workspace_tests_each_module():
    found = recipe({"go.work": "go 1.21\nuse (\n\t./api\n\t./lib // shared\n)\n", "lib/a_test.go": ""})
    assert found.gates == {"test": "go test ./api/... ./lib/..."}


def test_projects_in_folders_side_by_side_each_get_their_gates():
    files = {f"web app/{path}": text for path, text in samples.NODE.items()}
    files |= {f"api/{path}": text for path, text in samples.GO.items()} | {"docs/Cargo.toml": ""}
    found = recipe(files)
    assert found.gates["web-app-test"] == "cd 'web app' && npm test"
    assert found.gates["api-test"] == "cd api && go test ./..."
    assert found.review == ["web app/package.json", "api/go.mod"]


def test_a_makefile_serves_where_nothing_else_does():
    assert recipe({"Makefile": "check: all\n\t./run\ntest:=1\n"}).gates == {"check": "make check"}


@pytest.mark.parametrize(
    "text", ["[]", '{"scripts": 3, "workspaces": {"packages": 7}}', '{"scripts": {"test": 1}}']
)
def test_a_manifest_of_an_odd_shape_gives_no_gates(text):
    assert recipe({"package.json": text}).gates == {}


def test_a_broken_manifest_is_named():
    with pytest.raises(InvalidInput, match=r"pyproject\.toml, as committed"):
        recipe({"pyproject.toml": "[project"})


@pytest.mark.parametrize(
    ("cores", "memory", "sizes"), [(1, 1, (1, 1)), (2, 24, (4, 2)), (16, 8, (3, 1)), (128, 512, (16, 8))]
)
def test_sizes_follow_whichever_of_cores_and_memory_is_scarcer(cores, memory, sizes):
    machine = Capacity(cores, memory * GIB)
    assert (machine.workers, machine.sweep_parallel) == sizes


def test_the_manifests_of_a_cargo_workspace_s_members_need_review():
    assert "**/Cargo.toml" in recipe({"Cargo.toml": '[workspace]\nmembers = ["crates/*"]\n'}).review
