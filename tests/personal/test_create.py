import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.repos import commit, git, write
from treeyard.personal.config import load_user_settings
from treeyard.personal.create import CreateRequest, create
from treeyard.personal.names import slug_of
from treeyard_queue.errors import InvalidInput


def nothing_was_made(repo):
    return git(repo, "branch") == "* main" and len(git(repo, "worktree", "list").splitlines()) == 1


def test_a_workspace_is_an_ordinary_worktree_beside_the_repo(cli, repo):
    made = cli("create", "--name", "Fix the Login!")
    path = repo.parent / "app-worktrees/fix-the-login"
    assert (made["path"], made["branch"], made["seed_waited_ms"]) == (str(path), "fix-the-login", 0)
    assert git(path, "status", "--short", "--branch") == "## fix-the-login"
    assert (path / "app.js").read_text() == "1\n"


def test_with_a_claude_folder_it_goes_there_and_the_main_checkout_stays_clean(cli, repo, monkeypatch):
    (repo / ".claude").mkdir()
    first = cli.create("one")
    head = commit(first, {"app.js": "2\n"})
    monkeypatch.chdir(first)
    status, out, _ = cli.run("create", "--name", "two")
    assert (status, out) == (0, f"{repo}/.claude/worktrees/two\n")
    assert git(out.strip(), "rev-parse", "HEAD") == head
    assert git(repo, "status", "--short") == ""


def test_base_path_and_detach_are_followed_whatever_git_variables_are_set(cli, repo, monkeypatch):
    old = git(repo, "rev-parse", "HEAD")
    commit(repo, {"app.js": "2\n"})
    monkeypatch.setenv("GIT_DIR", "/nowhere")
    monkeypatch.setenv("GIT_INDEX_FILE", "/nowhere/index")
    made = cli("create", "--name", "x", "--base", "HEAD~", "--path", "../a b/c", "--detach")
    assert (made["path"], made["branch"]) == (str(repo.parent / "a b/c"), None)
    assert git(made["path"], "rev-parse", "HEAD") == old
    assert git(repo, "branch") == "* main"


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (["--name", "!!"], "invalid_name"),
        (["--name", "x" * 300], "invalid_name"),
        (["--name", "Main"], "branch_exists"),
        (["--name", "x", "--base=--all"], "unknown_base"),
        (["--name", "x", "--path", "."], "path_exists"),
        (["--name", "x", "--path", "app.js/below"], "git_failed"),
    ],
)
def test_a_refusal_makes_nothing(cli, repo, args, code):
    assert cli.refused("create", *args)["code"] == code
    assert nothing_was_made(repo)


def test_no_repo_and_no_commit_are_named_as_the_cause(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli.refused("create", "--name", "x")["code"] == "not_a_repo"
    git(tmp_path, "init", "-q")
    assert "no commits yet" in cli.refused("create", "--name", "x")["message"]


def test_a_bare_repo_gets_worktrees_too(cli, repo, monkeypatch):
    git(repo.parent, "clone", "-q", "--bare", repo, "bare.git")
    monkeypatch.chdir(repo.parent / "bare.git")
    path = cli.create()
    assert path == repo.parent / "bare-worktrees/task"
    assert (path / "app.js").exists()
    assert cli("remove", path)["deleted_branch"] == "task"


@settings(max_examples=60)
@given(st.text(max_size=20) | st.text("a.-/@{ lock", max_size=12) | st.just("x.lock"))
def test_any_name_gives_a_valid_branch_or_is_refused(name):
    try:
        slug = slug_of(name)
    except InvalidInput:
        return
    git("/", "check-ref-format", "--branch", slug)
    assert "/" not in slug


@pytest.mark.slow
def test_sixteen_at_once_all_succeed(cli, repo):
    user = load_user_settings()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda n: create(repo, CreateRequest(f"w{n}"), user, len), range(16)))
    assert len(list(repo.parent.glob("app-worktrees/*/app.js"))) == 16


def test_the_repos_post_checkout_hook_runs_as_for_any_worktree(cli, repo):
    write(repo, {".git/hooks/post-checkout": '#!/bin/sh\necho "$3" >ran'})
    assert (cli.create() / "ran").read_text() == "1\n"


HOOKS = """
[repos.app]
reconstructible = ["dist"]
gates = {}
hooks = { acquire = "./db.sh create", release = "./db.sh drop" }
"""
DB = '#!/bin/sh\necho "$1 $TREEYARD_WORKSPACE ${DB:-}" >>../calls\necho DB=db1\n[ ! -e "../fail-$1" ]'


def test_hooks_come_from_the_main_checkout_and_never_from_the_worktree(cli, repo, monkeypatch):
    commit(repo, {"treeyard.toml": HOOKS, "db.sh": DB})
    cli("trust")
    path = cli.create()
    assert "DB=db1" in (path / ".env.test").read_text()
    commit(path, {"treeyard.toml": HOOKS.replace("./db.sh drop", "false"), "db.sh": "#!/bin/sh\nexit 1"})
    git(path, "tag", "kept")
    write(path, {"dist/bundle.js": ""})
    monkeypatch.chdir(path)
    cli("remove", ".")
    assert (repo.parent / "calls").read_text() == f"create {path} \ndrop {path} db1\n"


def test_a_failed_acquire_is_released_and_undone(cli, repo):
    commit(repo, {"treeyard.toml": HOOKS, "db.sh": DB})
    cli("trust")
    (repo.parent / "fail-create").touch()
    assert cli.refused("create", "--name", "x")["code"] == "acquire_failed"
    assert (repo.parent / "calls").read_text().splitlines()[1].endswith(" db1")
    assert nothing_was_made(repo)
    assert os.listdir(repo.parent / "app-worktrees") == []


def test_a_failed_release_or_an_edited_env_file_keeps_the_workspace(cli, repo):
    commit(repo, {"treeyard.toml": HOOKS, "db.sh": DB})
    cli("trust")
    path = cli.create()
    (repo.parent / "fail-drop").touch()
    assert cli.refused("remove", path)["code"] == "release_failed"
    write(path, {".env.test": "MINE=1"})
    assert cli.refused("remove", path)["items"] == [{"kind": "ignored", "item": ".env.test"}]
    cli("remove", path, "--discard")
    assert not path.exists()


def test_another_users_config_runs_no_hook(cli, repo, monkeypatch):
    write(repo.parent, {"treeyard.toml": HOOKS.replace("gates", 'url = "app"\ngates')})
    if os.geteuid() == 0:
        os.chown(repo.parent / "treeyard.toml", 65534, -1)
    else:
        monkeypatch.setattr(os, "getuid", lambda: 65534)
    assert cli.refused("create", "--name", "x")["code"] == "untrusted_config"


def test_create_loads_none_of_the_fleets_libraries(cli, repo):
    script = (
        "import sys; from treeyard.cli.app import exit_status\n"
        "assert exit_status(['workspace', 'create', '--name', 'x']) == 0\n"
        "assert not {'redis', 'rq', 'fastapi', 'rich'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
