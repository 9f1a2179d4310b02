import shutil

import pytest

from tests.onboarding import samples
from tests.support.repos import commit, git, make_repo, write
from treeyard.settings import load_settings


@pytest.fixture(autouse=True)
def programs(tmp_path_factory, monkeypatch):
    """A PATH with git and nothing else."""
    folder = tmp_path_factory.mktemp("bin")
    (folder / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(folder))
    return folder


def test_from_any_folder_it_writes_a_config_at_the_root(treeyard, tmp_path, programs, monkeypatch):
    repo = make_repo(tmp_path / "My app.js", samples.NODE | {"src/a": ""})
    write(programs, {"codex": "#!/bin/sh\n", "gemini": "#!/bin/sh\n"})
    monkeypatch.chdir(repo / "src")
    assert "npm is not on PATH" in treeyard("init").err
    settings = load_settings()
    assert (settings.file, len(settings.agents)) == (repo / "treeyard.toml", 1)
    assert (settings.repos["My-app-js"].url, list(settings.repos["My-app-js"].gates)) == (
        str(repo),
        ["lint", "test"],
    )


def test_a_config_is_never_overwritten(treeyard, tmp_path):
    make_repo(tmp_path, {"treeyard.toml": "# mine\n"})
    said = treeyard("init", "--json")
    assert (said.status, said.json["error"]["code"]) == (1, "config_exists")
    assert "[repos." in treeyard("init", "--dry-run").out
    assert (tmp_path / "treeyard.toml").read_text() == "# mine\n"


def test_with_no_agent_and_no_gate_it_says_what_to_add(treeyard, tmp_path):
    make_repo(tmp_path)
    said = treeyard("init")
    assert said.status == 0
    assert "No agent is on PATH" in said.err
    assert "land unchecked" in said.err
    assert load_settings().agents == {}


def test_it_reads_the_default_branch_and_not_the_work_in_progress(treeyard, tmp_path):
    saved_on_windows = "\ufeff" + samples.NODE["package.json"].replace("\n", "\r\n")
    make_repo(tmp_path, {"package.json": saved_on_windows, "index.test.js": ""})
    git(tmp_path, "switch", "-qc", "feature")
    commit(tmp_path, samples.CARGO)
    said = treeyard("init", "--dry-run", "--json")
    assert (said.json["branch"], said.json["gates"]["test"]) == ("main", "npm test")
    assert "not on feature" in said.err
    assert "will not see: Cargo.toml" in said.err
    assert "cargo-test" in treeyard("init", "--branch", "feature", "--json").json["gates"]


def test_a_config_kept_elsewhere_points_back_at_the_repo(treeyard, tmp_path, monkeypatch):
    monkeypatch.chdir(make_repo(tmp_path / "app"))
    treeyard("init", "--config", tmp_path / "yard.toml")
    assert load_settings(tmp_path / "yard.toml").repos["app"].url == str(tmp_path / "app")


def test_no_repo_and_no_commit_are_refused_with_the_cause(treeyard, tmp_path):
    assert treeyard("init", "--json").json["error"]["code"] == "not_a_repo"
    git(tmp_path, "init", "-q")
    assert treeyard("init", "--json").json["error"]["code"] == "no_commits"


def test_it_says_what_ci_checks_beyond_the_gates_and_where_changes_go(treeyard, tmp_path):
    steps = "".join(f"      - run: npm run {name}\n" for name in ("lint", "test:browser"))
    make_repo(tmp_path, samples.NODE | {".github/workflows/ci.yml": f"jobs:\n  a:\n    steps:\n{steps}"})
    git(tmp_path, "remote", "add", "origin", tmp_path / "elsewhere")
    said = treeyard("init").out
    assert ["test:browser" in line for line in said.splitlines() if line.startswith("  left out")] == [True]
    assert "Nothing reaches origin" in said
