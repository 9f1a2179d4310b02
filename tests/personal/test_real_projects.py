"""`create`, and at once the project's own tests, with the real package managers on each filesystem."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.personal.test_seeding import crate
from tests.support.needs import need
from tests.support.repos import commit, git, write
from tests.support.volumes import volume  # noqa: F401

NPM = {
    ".gitignore": "node_modules\n",
    "package.json": json.dumps(
        {"workspaces": ["lib"], "dependencies": {"is-number": "7.0.0"}, "scripts": {"test": "node test.js"}}
    ),
    "lib/package.json": '{"name": "lib", "version": "1.0.0", "dependencies": {"is-number": "5.0.0"}}',
    "lib/index.js": "exports.n = 1",
    "test.js": "require('assert')(require('is-number')(1) && require('lib').n === 1)",
}
UV = {
    "pyproject.toml": '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\n'
    '[dependency-groups]\ndev = ["pytest"]\n'
    '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n',
    "src/app/__init__.py": "n = 1",
    "tests/test_app.py": "import app\ndef test_n(): assert app.n == 1",
}
CARGO = {
    ".gitignore": "target\n",
    "Cargo.toml": '[workspace]\nresolver = "2"\nmembers = ["app", "base"]',
    **crate("base", "pub const N: u8 = 1;"),
    **crate("app", "#[test] fn n() { assert_eq!(base::N, 1) }", "base"),
}
PROJECTS = {
    "npm": (
        NPM,
        "npm install --no-audit --prefer-offline",
        "npm ci --no-audit --prefer-offline",
        "npm test",
        "lib/index.js",
    ),
    "uv": (UV, "uv sync", "uv sync --locked", ".venv/bin/pytest", "src/app/__init__.py"),
    "cargo": (
        CARGO,
        "cargo test --offline --lib",
        "cargo fetch --offline",
        "cargo test --offline --lib",
        "base/src/lib.rs",
    ),
}


@pytest.fixture
def real_home(monkeypatch):
    """The registries' addresses and the caches are under the real HOME, which `cli` replaces."""
    kept = {"HOME": str(Path.home()), "PATH": f"{os.environ['PATH']}:{Path(sys.executable).parent}"}
    return lambda: [monkeypatch.setenv(*each) for each in kept.items()]


def run(command, folder):
    return subprocess.run(
        command, shell=True, cwd=folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


@pytest.mark.parametrize("tool", PROJECTS)
def test_the_projects_tests_pass_at_once_and_test_the_workspaces_own_code(real_home, cli, volume, tool):  # noqa: F811
    real_home()
    need(shutil.which(tool), tool)
    files, install, setup, test, source = PROJECTS[tool]
    repo = cli.enter(volume / "app", files)
    done = run(install, repo)
    assert done.returncode == 0, done.stdout
    commit(repo, {})
    cli.backdate(60, repo)

    def check(name):
        made = cli("create", name)
        path = Path(made["path"])
        done = run(test, path)
        assert done.returncode == 0, done.stdout
        write(path, {source: files[source].replace("1", "2")})
        assert run(test, path).returncode != 0
        git(path, "checkout", "-q", ".")
        cli("remove", name)
        return made["setup"], made["seed_method"], done.stdout

    on_ext4 = run("findmnt -no FSTYPE .. ", repo).stdout.strip() == "ext4"
    outcome, method, said = check("no-config")
    assert (outcome, method, "Compiling" in said) == (None, "copy" if on_ext4 else "reflink", False)

    commit(repo, {"treeyard.toml": f'[repos.app]\ngates = {{}}\nsetup = "{setup}"'})
    cli("trust")
    assert cli("create", "chosen")["setup"] == ("ran" if on_ext4 and tool == "uv" else "not_needed")
    cli("remove", "chosen")

    git(repo, "clean", "-qdxf")
    assert check("nothing-to-borrow")[:2] == ("ran", None)
