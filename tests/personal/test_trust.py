import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.repos import commit, git, write
from treeyard.cli.app import exit_status


def config(log, word=""):
    commands = {name: f"echo {name}{word} >>{log}" for name in ("setup", "hooks.acquire", "hooks.release")}
    return "[repos.app]\ngates = {}\n" + "".join(f'{key} = "{line}"\n' for key, line in commands.items())


@pytest.fixture
def log(repo):
    (file := repo.parent / "log").touch()
    commit(repo, {"treeyard.toml": config(file)})
    return file


ALL = ["setup", "hooks.acquire", "hooks.release"]


@pytest.mark.slow
def test_a_repos_config_runs_nothing_until_it_is_trusted_and_again_once_it_changes(cli, repo, log):
    _, out, err = cli.run("hook", "claude-create", stdin=json.dumps({"cwd": str(repo), "name": "a"}))
    assert "treeyard workspace trust" in err
    cli("hook", "claude-remove", stdin=json.dumps({"worktree_path": out.strip()}))
    unacquired = cli.create("unacquired")
    assert list(cli("trust")["commands"]) == ["setup", "acquire", "release"]
    cli("remove", unacquired)
    assert log.read_text() == ""

    cli.create("b")
    write(repo, {"treeyard.toml": config(log, "-changed")})
    made = cli("create", "c")
    assert (made["trusted"], made["setup"]) == (False, "untrusted")
    # What was acquired is released, by the command that was trusted then.
    cli("remove", "b")
    assert log.read_text().split() == ALL


def test_trust_can_be_taken_back_and_passes_to_no_other_repo_at_that_path(cli, repo, log, monkeypatch):
    cli("trust")
    cli("trust", "--revoke")
    assert not cli("create", "a")["trusted"]
    cli("trust")
    repo.rename(repo.with_name("moved"))
    git(repo.parent, "clone", "-q", "moved", repo)
    monkeypatch.chdir(repo)
    assert not cli("create", "b")["trusted"]
    assert log.read_text() == ""


def test_a_named_config_and_one_outside_any_checkout_are_the_users_own(cli, repo, log):
    assert cli("create", "a", "--config", "treeyard.toml")["trusted"]
    write(repo.parent, {"treeyard.toml": config(log).replace("gates", 'url = "app"\ngates')})
    commit(repo, {"treeyard.toml": None})
    assert cli("create", "b")["trusted"]
    git(repo.parent, "init", "-q")
    assert not cli("create", "c")["trusted"]
    assert log.read_text().split() == ALL[:2] * 2


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "ran"), [("Y", ALL[:2]), ("", [])])
def test_a_terminal_is_shown_the_commands_and_asked(cli, log, answer, ran):
    ours, theirs = os.openpty()
    os.write(ours, f"{answer}\n".encode())
    command = [sys.executable, "-m", "treeyard", "workspace", "create", "a"]
    subprocess.run(command, stdin=theirs, stderr=theirs, stdout=subprocess.DEVNULL, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as screen:
        assert b"acquire: echo hooks.acquire" in screen.read(4096)
    assert log.read_text().split() == ran
    assert cli("create", "b")["trusted"] == bool(ran)


def test_what_init_wrote_is_trusted_here_but_not_in_a_copy(cli, repo, monkeypatch):
    commit(repo, {"package.json": '{"scripts": {"test": "node app.js"}}'})
    assert exit_status(["init"]) == 0
    assert "npm ci" in cli.capsys.readouterr().out
    assert cli("create", "a", "--no-setup")["trusted"]
    monkeypatch.chdir(shutil.copytree(repo, repo.with_name("copy")))
    assert not cli("create", "b", "--no-setup")["trusted"]


def test_trust_in_a_config_outside_any_checkout_can_be_taken_back_too(cli, repo, log):
    write(repo.parent, {"treeyard.toml": config(log).replace("gates", 'url = "app"\ngates')})
    commit(repo, {"treeyard.toml": None})
    cli("trust", "--revoke")
    assert not cli("create", "a")["trusted"]
    assert log.read_text() == ""
    cli("trust")
    assert cli("create", "b")["trusted"]


def test_without_setup_none_of_a_branchs_own_git_hooks_runs(cli, repo):
    (log := repo.parent / "log").touch()
    names = ("post-checkout", "post-index-change", "reference-transaction")
    git(repo, "switch", "-q", "-c", "theirs")
    commit(repo, {f".githooks/{name}": f"#!/bin/sh\necho {name} >>{log}" for name in names})
    git(repo, "switch", "-q", "main")
    git(repo, "config", "core.hooksPath", ".githooks")
    path = cli.create("theirs", "--no-setup")
    git(path, "-c", "core.hooksPath=/dev/null", "update-index", "--assume-unchanged", "app.js")
    cli("list")
    cli("remove", path)
    assert log.read_text() == ""


def test_a_config_cannot_call_files_removable_until_it_is_trusted(cli, repo):
    commit(
        repo, {".gitignore": "data\n", "treeyard.toml": '[repos.app]\ngates = {}\nreconstructible = "data"'}
    )
    made = cli("create", "a")
    assert not made["trusted"]
    write(Path(made["path"]), {"data/labels.csv": "a week's work"})
    status, _, err = cli.run("remove", "a")
    assert status
    assert "data/" in err
    assert cli("trust")["reconstructible"] == ["data"]
    cli("remove", "a")
