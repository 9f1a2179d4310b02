import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.repos import commit, git
from treeyard.personal.config import load_user_settings
from treeyard.personal.create import CreateRequest, find_or_create


def from_claude(cli, repo, name):
    return Path(cli("hook", "claude-create", stdin=json.dumps({"cwd": str(repo), "name": name}))["path"])


def test_names_with_one_slug_get_a_workspace_each_and_find_their_own(cli, repo):
    names = ["C++ fix", "C# fix", "c fix"]
    paths = [from_claude(cli, repo, name) for name in names]
    assert len(set(paths)) == 3
    assert [from_claude(cli, repo, name) for name in names] == paths
    assert cli.create("C! fix") not in paths
    assert cli.refused("create", "C# fix")["code"] == "path_exists"
    assert cli("remove", "C# fix")["path"] == str(paths[1])
    assert cli.refused("remove", "C# fix")["code"] == "not_a_worktree"
    assert paths[0].exists()


def test_an_agent_is_never_sent_to_an_adopted_worktree(cli, repo):
    theirs = repo.parent / "app-worktrees/try"
    git(repo, "worktree", "add", "-q", theirs)
    assert cli("adopt", "try")["path"] == str(theirs)
    own = from_claude(cli, repo, "try")
    assert own != theirs
    assert from_claude(cli, repo, "try") == own
    assert cli.refused("remove", "try")["code"] == "ambiguous_name"


def test_agents_that_ask_for_one_name_at_once_get_one_workspace(cli, repo):
    request, user = CreateRequest("same", for_agent=True), load_user_settings()
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda _: find_or_create(repo, request, user, len), range(3)))
    assert {(each.path.name, each.record.ready) for each in found} == {("same", True)}


def test_an_existing_branch_is_opened_and_outlives_the_workspace(cli, repo):
    git(repo, "switch", "-q", "-c", "feature/Login")
    head = commit(repo, {"app.js": "2"})
    git(repo, "switch", "-q", "main")
    assert cli.refused("create", "feature/Login", "--base", "main")["code"] == "branch_exists"
    made = cli("create", "feature/Login")
    assert (made["branch"], made["opened"], made["name"]) == ("feature/Login", True, "feature-login")
    assert git(made["path"], "status", "--short", "--branch") == "## feature/Login"
    assert Path(made["path"], "app.js").read_text() == "2"
    assert cli("remove", "feature-login")["deleted_branch"] is None
    assert git(repo, "rev-parse", "feature/Login") == head


def test_a_branch_that_only_a_remote_has_is_tracked(cli, repo, monkeypatch):
    git(repo, "branch", "theirs", git(repo, "commit-tree", "-p", "HEAD", "-m", "theirs", "HEAD^{tree}"))
    git(repo.parent, "clone", "-q", repo, "clone")
    monkeypatch.chdir(repo.parent / "clone")
    assert git(cli.create("theirs"), "status", "--short", "--branch") == "## theirs...origin/theirs"


@pytest.mark.slow
def test_a_name_and_the_list_mean_this_repo(cli, repo, monkeypatch):
    first, only = cli.create("src"), cli.create("only")
    other = cli.enter(repo.parent / "other", {"src/a": ""})
    second = cli.create("src")
    assert [row["path"] for row in cli("list")] == [str(second)]
    assert len(cli("list", "--all")) == 3
    assert cli("path", "src")["path"] == str(second)
    assert cli.refused("remove", "only")["code"] == "not_a_worktree"
    monkeypatch.chdir(other.parent)
    assert len(cli("list")) == 3
    assert cli.refused("remove", "src")["code"] == "ambiguous_name"
    git(repo, "worktree", "add", "-q", "--detach", other.parent / "only")
    assert cli.refused("remove", "only", "--discard")["code"] == "not_adopted"
    git(repo, "worktree", "remove", other.parent / "only")
    cli("remove", "only")
    assert (first.exists(), only.exists()) == (True, False)


def test_a_mistyped_name_is_reported_as_a_name(cli, repo):
    assert cli.refused("remove", "fix-logn")["message"].startswith("No workspace is named 'fix-logn'")
