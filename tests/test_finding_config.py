"""Every worktree of a project finds the same config, and so the same home and queue."""

import pytest

from tests.support.repos import commit, git, make_repo, write
from treeyard.onboarding.proposal import propose
from treeyard.settings import load_settings
from treeyard_queue import InvalidInput

CONFIG = "workers = 1\n[repos.app.gates]\n"
EDITED = CONFIG.replace("1", "2")


@pytest.fixture
def main(tmp_path):
    return make_repo(tmp_path / "app", {"src/a.txt": "a"})


@pytest.fixture
def seen_from(monkeypatch):
    def seen(folder):
        folder.mkdir(parents=True, exist_ok=True)
        monkeypatch.chdir(folder)
        settings = load_settings()
        return settings.file, settings.state

    return seen


def linked(repo, path):
    git(repo, "worktree", "add", "-q", "-b", path.name, path, "main")
    return path


@pytest.mark.parametrize("place", ["beside", "app/.worktrees/inside"])
def test_a_worktree_goes_by_the_main_checkout_with_or_without_a_copy(main, tmp_path, seen_from, place):
    write(main, {"treeyard.toml": CONFIG})
    side = linked(main, tmp_path / place)
    assert seen_from(side / "only/on/this/branch") == seen_from(main)

    commit(side, {"treeyard.toml": EDITED})
    assert seen_from(side) == seen_from(side / "src") == seen_from(main)
    assert seen_from(make_repo(side / "vendored")) == seen_from(main)

    write(side / "vendored", {"treeyard.toml": CONFIG})
    assert seen_from(side / "vendored")[0] == side / "vendored/treeyard.toml"


def test_a_config_in_a_subfolder_is_found_from_the_same_subfolder(main, tmp_path, seen_from):
    write(main, {"src/treeyard.toml": CONFIG})
    side = linked(main, tmp_path / "side")
    assert seen_from(side / "src") == seen_from(main / "src")
    with pytest.raises(InvalidInput, match=r"No treeyard\.toml"):
        seen_from(side)


def test_the_worktrees_of_a_bare_repo_share_the_config_that_was_used_first(main, tmp_path, seen_from):
    commit(main, {"treeyard.toml": CONFIG})
    git(tmp_path, "clone", "-q", "--bare", main, "app.git")
    first, second = (linked(tmp_path / "app.git", tmp_path / name) for name in ("z", "a"))
    assert seen_from(first) == seen_from(second)
    assert seen_from(second)[0] == first / "treeyard.toml"


def test_the_main_checkout_finds_a_config_that_only_a_worktree_has(main, tmp_path, seen_from):
    side = linked(main, tmp_path / "side")
    write(side, {"treeyard.toml": CONFIG})
    assert seen_from(side) == seen_from(main)


def test_no_second_queue_is_made_while_the_main_checkout_lacks_the_file(main, tmp_path, seen_from):
    commit(main, {"treeyard.toml": CONFIG})
    side = linked(main, tmp_path / "side")
    seen_from(main)
    git(main, "switch", "-q", "--detach", "HEAD^")
    with pytest.raises(InvalidInput, match=f"Cannot read {main}/treeyard.toml"):
        seen_from(side)


def test_a_worktree_that_has_run_tasks_from_its_own_home_keeps_it(main, tmp_path, seen_from):
    commit(main, {"treeyard.toml": CONFIG})
    side = linked(main, tmp_path / "side")
    home = load_settings(side / "treeyard.toml").state
    assert seen_from(side) == seen_from(main)

    (home.mirrors / "0123.git").mkdir()
    assert seen_from(side) == (side / "treeyard.toml", home)


def test_init_in_a_worktree_writes_where_the_others_look(main, tmp_path):
    assert propose(linked(main, tmp_path / "side")).file == main / "treeyard.toml"
