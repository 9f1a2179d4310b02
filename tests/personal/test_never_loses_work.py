"""Whatever is put wherever in a workspace, neither eviction nor a plain `remove` deletes the only copy."""

import itertools
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from tests.personal.conftest import FILES, MARKED
from tests.personal.test_remove import unsaved
from tests.support.recent_git import recent_git  # noqa: F401
from tests.support.repos import commit, git, make_repo, write
from treeyard.disk.processes import occupants
from treeyard.personal import remove

DAY = 86400
CACHES = {"src/__pycache__/a.cpython-311.pyc": "", ".pytest_cache/CACHEDIR.TAG": ""}
TOOLS_OWN = ("node_modules", "target", ".venv", ".pytest_cache")
NAMES = [*TOOLS_OWN, "src", "data", "dist", "debug", "__pycache__", "venv", ".tox", "a b", "é\n"]
folders = st.lists(st.sampled_from(NAMES), max_size=3).map("/".join)
plants = st.tuples(
    st.sampled_from(["file", "ignored file", "repo", "bare repo", "commit", "detached"]), folders
)


def plant(workspace, kind, folder, unique):
    """Returns whether it must survive, and a check that it has."""
    place = workspace / folder
    place.mkdir(parents=True, exist_ok=True)
    if kind.endswith("file"):
        file = place / (f"{unique}.csv" if kind == "ignored file" else unique)
        file.write_text(unique)
        return folder.split("/")[0] not in TOOLS_OWN, file.exists
    if kind.endswith("repo"):
        home = place / unique if kind == "bare repo" or not folder else place
        git(workspace, "init", "-q", *["--bare"] * (kind == "bare repo"), home)
        git_dir = home if kind == "bare repo" else home / ".git"
        made = git(git_dir, "commit-tree", "-m", unique, git(git_dir, "mktree", stdin=""))
        git(git_dir, "update-ref", "HEAD", made)
        return True, (git_dir / "objects" / made[:2] / made[2:]).exists
    if kind == "detached":
        git(workspace, "switch", "-q", "--detach")
    git(workspace, "commit", "-q", "--allow-empty", "-m", unique)
    git(workspace, "switch", "-q", workspace.name)
    return True, lambda: workspace.exists() and unique in git(workspace, "log", "--reflog", "--format=%s")


def check_plants(cli, tmp_path, examples):
    files = FILES | {".gitignore": FILES[".gitignore"] + "*.csv\n__pycache__/\n", "src/a.py": ""}
    repo, numbers = cli.enter(tmp_path / "app", files), itertools.count()

    @settings(
        max_examples=examples,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.lists(plants, min_size=1, max_size=2))
    @example([("ignored file", "data/target")])
    @example([("repo", ".venv/src/lib")])
    @example([("repo", "src")])
    @example([("bare repo", ".pytest_cache")])
    @example([("detached", "")])
    @example([("file", "target/debug")])
    def holds(wanted):
        workspace = cli.create(f"w{next(numbers)}")
        write(workspace, MARKED | CACHES)
        # Two examples in one second would otherwise make the same commit.
        planted = [plant(workspace, *each, f"unique-{workspace.name}-{n}") for n, each in enumerate(wanted)]
        checks = [is_there for must_survive, is_there in planted if must_survive]
        cli.backdate(2 * DAY, workspace, repo / ".git/worktrees" / workspace.name)
        # At most two of the three installs hold a repo.
        assert cli("gc")["evicted"]
        assert all(is_there() for is_there in checks)
        status, *_ = cli.run("remove", workspace)
        assert all(is_there() for is_there in checks)
        assert status == (1 if checks else 0)
        if checks:
            shutil.rmtree(workspace)
            git(repo, "worktree", "prune")

    holds()


def test_nothing_unique_is_lost_outside_a_folder_that_a_tool_made(cli, tmp_path):
    check_plants(cli, tmp_path, 4)


@pytest.mark.slow
def test_nothing_unique_is_lost_in_many_more_places(cli, tmp_path):
    check_plants(cli, tmp_path, 40)


@pytest.mark.parametrize("rules", ["", "__pycache__/\n.*_cache\n.coverage\n*.egg-info\n"])
def test_caches_are_not_work_whether_or_not_git_ignores_them(cli, tmp_path, rules):
    cli.enter(tmp_path / "app", {".gitignore": rules, "src/a.py": ""})
    path = cli.create()
    write(
        path, CACHES | dict.fromkeys([".pytest_cache/v/lastfailed", ".coverage", "a.egg-info/PKG-INFO"], "")
    )
    write(path, {"src/__pycache__/notes": "mine"})
    assert [os.path.dirname(item) for _, item in unsaved(cli, path)] == ["src/__pycache__"]
    write(path, {"src/__pycache__/notes": None})
    cli("remove", path)


def test_a_submodules_commit_that_only_a_tag_holds_counts_and_a_fetched_one_does_not(cli, repo, tmp_path):
    local, lib = ("-c", "protocol.file.allow=always", "submodule"), make_repo(tmp_path / "lib")
    git(lib, "tag", "off-branch", git(lib, "commit-tree", "-m", "release", "HEAD^{tree}"))
    git(repo, *local, "add", "-q", lib, "lib")
    commit(repo, {})
    path = cli.create("task", "--no-setup")
    git(path, *local, "update", "-q", "--init")
    git(path / "lib", "tag", "mine", commit(path / "lib", {"x": ""}, "tagged"))
    git(path / "lib", "reset", "-q", "--hard", "HEAD~")
    assert unsaved(cli, path) == {("commit", "tagged (in lib)")}


def test_a_report_written_into_a_source_folder_does_not_make_it_a_cache(cli, tmp_path):
    cli.enter(tmp_path / "app", {"coverage/plans.js": ""})
    path = cli.create()
    write(path, {"coverage/lcov-report/index.html": "", "coverage/claims.js": "mine"})
    assert ("untracked", "coverage/claims.js") in unsaved(cli, path)


def test_an_untracked_folder_that_cannot_be_read_counts(cli, repo):
    path = cli.create()
    write(path, {"private/notes": "mine"})
    (path / "private").chmod(0)
    # Root reads every folder, unless it gives up the right.
    plain = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    command = [*plain, sys.executable, "-m", "treeyard", "workspace", "remove", path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "untracked: private/" in done.stderr
    (path / "private").chmod(0o700)
    assert (path / "private/notes").exists()


def test_two_removals_at_once_leave_a_branch_for_the_commits_that_they_share(cli, repo, monkeypatch):
    commit(cli.create("first"), {"app.js": "2"}, "shared")
    cli.create("second", "--base", "first")

    def remove_the_other_after_the_check(paths):
        monkeypatch.setattr(remove, "occupants", occupants)
        assert cli("remove", "second")["deleted_branch"] == "second"
        return occupants(paths)

    monkeypatch.setattr(remove, "occupants", remove_the_other_after_the_check)
    assert cli("remove", "first")["deleted_branch"] is None
    assert git(repo, "log", "-1", "--format=%s", "first") == "shared"


@pytest.mark.slow
@pytest.mark.usefixtures("recent_git")
def test_a_commit_left_on_a_detached_head_counts_in_a_reftable(cli, repo):
    git(repo, "refs", "migrate", "--ref-format=reftable")
    path = cli.create()
    git(path, "switch", "-q", "--detach")
    commit(path, {"app.js": "2"}, "left behind")
    git(path, "switch", "-q", "task")
    assert unsaved(cli, path) == {("commit", "left behind")}


@pytest.mark.parametrize("refs", ["files", pytest.param("reftable", marks=pytest.mark.slow)])
@pytest.mark.parametrize("then", ["stay", "commit", "return"])
def test_a_detached_head_that_was_left_for_an_orphan_branch_counts(cli, repo, request, refs, then):
    if refs == "reftable":
        request.getfixturevalue("recent_git")
        git(repo, "refs", "migrate", "--ref-format=reftable")
    path = cli.create()
    git(path, "switch", "-q", "--detach")
    commit(path, {"app.js": "2"}, "left behind")
    git(path, "switch", "-q", "--orphan", "pages")
    if then == "commit":
        commit(path, {"index.html": ""})
    elif then == "return":
        git(path, "switch", "-q", "task")
    if (refs, then) == ("reftable", "stay"):
        assert [kind for kind, _ in unsaved(cli, path)] == ["operation"]
    else:
        assert unsaved(cli, path) == {("commit", "left behind")}
