"""Choosing between another checkout's dependencies and `setup`, with stand-ins for the package managers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.personal.conftest import NPM
from tests.personal.test_remove import unsaved
from tests.support.repos import commit, git, write
from treeyard.ecosystems.installs import steps_of
from treeyard.personal.dependencies import Timings

# Like some real ones, it refuses a folder that is there already.
INSTALLER = """#!/bin/sh -e
echo installing
mkdir node_modules
touch node_modules/.package-lock.json
cp package-lock.json node_modules/from
"""


@pytest.fixture
def project(cli, repo, tmp_path, monkeypatch):
    """Commits and trusts a `setup`, in a repo whose main checkout has an install and a build."""
    write(tmp_path, {"bin/npm": INSTALLER, "bin/pnpm": INSTALLER})
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setattr("treeyard.personal.seed.supports_reflinks", lambda _: False)

    def make(setup, files=None, more=""):
        text = f"[repos.app]\ngates = {{}}\nsetup = {json.dumps(setup)}\n{more}"
        commit(repo, {"treeyard.toml": text, "Cargo.toml": ""} | (files or {}))
        write(repo, NPM | {"node_modules/from": "main", "target/CACHEDIR.TAG": ""})
        cli.backdate(60, repo)
        cli("trust")

    return make


def outcome(cli, *args):
    made = cli("create", *args)
    return made["setup"], made["seeded"], Path(made["path"], "node_modules/from").read_text()


def test_a_copy_stands_in_for_a_plain_install_until_the_lockfile_differs(cli, repo, project):
    project("npm ci --no-audit")
    write(repo, {"app.js": "edited"})
    assert outcome(cli, "a") == ("not_needed", ["node_modules", "target"], "main")
    git(repo, "branch", "newer", commit(repo, {"package-lock.json": "new"}))
    git(repo, "reset", "-q", "--hard", "HEAD~")
    assert outcome(cli, "newer") == ("ran", ["target"], "new")


def test_an_install_that_is_older_than_its_lockfile_is_not_copied(cli, repo, project):
    project("npm ci")
    commit(repo, {"package-lock.json": "pulled"})
    assert outcome(cli, "a") == ("ran", ["target"], "pulled")


def test_an_installer_that_links_from_its_cache_is_preferred_to_a_copy(cli, project):
    project("pnpm install")
    _, _, said = cli.run("create", "a")
    assert "Running setup: pnpm install\n  installing\n" in said
    assert "Ran setup.\nCopied target from" in said


@pytest.mark.parametrize(
    ("copy", "setup", "links", "copies"),
    [
        (None, None, False, True),
        (None, 1, True, False),
        (None, 60, True, True),
        (9, 2, False, False),
        (2, 9, True, True),
    ],
)
def test_measured_times_overrule_the_first_guess(copy, setup, links, copies):
    steps = steps_of("uv sync" if links else "npm ci")
    assert Timings(command="", by_copy=copy, by_setup=setup).favour_copy(steps) == copies


def test_a_setup_that_makes_more_runs_each_time_and_what_it_made_is_not_work(cli, project):
    project("npm ci && mkdir dist && touch dist/client.js generated && echo 2 >>app.js")
    assert [outcome(cli, name)[0] for name in "ab"] == ["ran", "ran"]
    path = Path(cli("path", "b")["path"])
    write(path, {"dist/client.js": "edited", "app.js": "edited"})
    assert unsaved(cli, path) == {("ignored", "dist/"), ("changed", "app.js")}
    cli("remove", "a")


def test_an_unusual_setup_is_replaced_only_by_a_copy_of_its_own_result(cli, repo, project):
    project("npm ci", {"package.json": '{"scripts": {"postinstall": "generate"}}'})
    first = cli.create("a")
    assert (first / "node_modules/from").read_text() == "{}"
    cli.backdate(60, first)
    assert cli("create", "b")["seed_from"] == str(first)
    commit(repo, {"app.js": "a schema, for all we know"})
    assert outcome(cli, "c")[0] == "ran"


@pytest.mark.slow
@pytest.mark.parametrize("setup", ["echo broken; exit 3", "sleep 600", ["no-such-program"]])
def test_a_failed_setup_undoes_create_but_leaves_an_agent_its_workspace(cli, repo, project, setup):
    project(setup, more='setup_timeout = "100ms"')
    assert cli.refused("create", "a")["code"] == "setup_failed"
    assert (cli("list"), git(repo, "branch")) == ([], "* main")
    status, out, said = cli.run("hook", "claude-create", stdin=json.dumps({"cwd": str(repo), "name": "a"}))
    assert (status, Path(out.strip()).is_dir(), "may lack" in said) == (0, True, True)


def test_no_setup_gives_a_plain_worktree(cli, project):
    project("exit 1")
    made = cli("create", "a", "--no-setup")
    assert (made["setup"], made["seeded"], made["seed_skipped"]) == ("skipped", [], "no_setup")


def test_setup_touches_neither_the_users_own_tools_nor_the_active_venv(cli, repo, project, monkeypatch):
    write(Path.home(), {".local/bin/uv": "mine", ".npmrc": "login"})
    write(repo, {".venv/pyvenv.cfg": ""})
    monkeypatch.setenv("VIRTUAL_ENV", f"{repo}/.venv")
    monkeypatch.setenv("PATH", f"{repo}/.venv/bin:{os.environ['PATH']}")
    pin = "mkdir -p ~/.local/bin && ln -sf ~/.tools/uv/bin/uv ~/.local/bin/"
    project(f'{pin} && cp ~/.npmrc seen && echo "$VIRTUAL_ENV $PATH" >>seen')
    seen = (cli.create() / "seen").read_text()
    assert (seen.startswith("login"), str(repo) in seen) == (True, False)
    assert (Path.home() / ".local/bin/uv").read_text() == "mine"


@pytest.mark.parametrize(
    ("command", "installs", "usual", "reads_sources"),
    [
        (
            "cargo fetch --locked &&\n(cd web && yarn --immutable)",
            {("", "target"), ("web", "node_modules")},
            True,
            False,
        ),
        ("python3 -m venv .venv && .venv/bin/pip install -e .", {("", ".venv")}, True, False),
        (
            'export PATH="$HOME/.local/bin:$PATH" && uv sync --locked --extra dev',
            {("", ".venv")},
            False,
            False,
        ),
        ("cargo build --offline", {("", "target")}, True, True),
        *(
            (line, set(), False, True)
            for line in ("npm ci && make", "npm ci >log", "yarn build", "npm ci '", "npm ci `x`")
        ),
    ],
)
def test_what_a_setup_command_does_is_read_or_assumed_the_worst_of(command, installs, usual, reads_sources):
    steps = steps_of(command)
    assert {(folder, each.folders) for folder, each in steps.installs} == installs
    assert (steps.usual, steps.reads_sources) == (usual, reads_sources)


@pytest.fixture
def with_venv(cli, repo):
    """A venv as an editable install leaves it. Returns its site-packages."""
    commit(
        repo,
        {
            "src/app.py": "import sys, _version\nprint(__file__, sys.prefix)",
            ".gitignore": ".venv\n_version.py",
        },
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    (packages,) = repo.glob(".venv/lib/*/site-packages")
    write(packages, {"app.pth": f"{repo}/src\n{repo}-neighbour\n"})
    write(repo, {".venv/bin/app": f"#!{repo}/.venv/bin/python\nimport app", "src/_version.py": ""})
    return packages


@pytest.mark.slow
@pytest.mark.parametrize("place", ["app/.claude/worktrees/a", "a b", "long" * 60])
def test_a_copied_venv_runs_the_workspaces_own_code(cli, repo, with_venv, place):
    cli.backdate(60, repo)
    path = cli.create("a", "--path", repo.parent / place)
    said = subprocess.check_output(["sh", "-c", ". .venv/bin/activate && app"], cwd=path, text=True)
    assert said == f"{path}/src/app.py {path}/.venv\n"
    assert f"\n{repo}-neighbour\n" in (path / with_venv.relative_to(repo) / "app.pth").read_text()
    assert (with_venv / "app.pth").read_text().startswith(f"{repo}/src")
    cli("remove", path)


def test_a_venv_that_holds_a_copy_of_the_other_checkouts_code_is_left_out(cli, repo, with_venv):
    write(with_venv, {"app-1.dist-info/direct_url.json": json.dumps({"dir_info": {}, "url": repo.as_uri()})})
    made = cli("create", "a")
    assert (made["seeded"], made["seed_skipped"]) == ([], "not_relocatable")
