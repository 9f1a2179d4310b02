"""Tags are there for `setup`, and are an input of the templates whose `setup` listed them."""

import pytest

from tests.support.recent_git import recent_git  # noqa: F401
from tests.support.repos import commit, git
from tests.workspace.harness import WorkspaceHarness, sh


def version_in(host, task_id):
    host.advance({task_id: ""})
    with host.claim(task_id) as workspace:
        assert sh(workspace, "git describe --always; git tag") == "\n".join(
            filter(None, (git(host.source, "describe", "--always"), git(host.source, "tag")))
        )
        return sh(workspace, "cat version.local"), host.setups


def test_setup_runs_again_for_a_new_tag_and_not_for_a_landing(tmp_path):
    host = WorkspaceHarness(tmp_path, setup="echo ran-setup; git describe --abbrev=0 > version.local")
    git(host.source, "tag", "-am", "release", "v1")
    assert version_in(host, "one") == ("v1", 1)
    assert version_in(host, "two") == ("v1", 1)
    git(host.source, "tag", "-am", "release", "v2")
    assert version_in(host, "three") == ("v2", 2)


@pytest.mark.slow
def test_tags_that_are_merged_deleted_or_replaced_by_a_folder_are_noticed(tmp_path):
    host = WorkspaceHarness(tmp_path, setup="echo ran-setup; git describe --abbrev=0 > version.local")
    git(host.source, "tag", "-am", "release", "v1")
    git(host.source, "switch", "-qc", "hotfix")
    commit(host.source, {"fix": ""})
    git(host.source, "tag", "-am", "release", "v2")
    git(host.source, "switch", "-q", "main")
    assert version_in(host, "one") == ("v1", 1)
    git(host.source, "merge", "-q", "--no-edit", "hotfix")
    assert version_in(host, "two") == ("v2", 2)
    git(host.source, "tag", "-d", "v2")
    git(host.source, "tag", "-am", "release", "v2/final")
    assert version_in(host, "three") == ("v2/final", 3)


@pytest.mark.parametrize("recent", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_setup_that_lists_no_tags_does_not_run_again_for_one(tmp_path, request, recent):
    if recent:
        request.getfixturevalue("recent_git")
    setup = "echo ran-setup; git status -s; git rev-parse HEAD; git log -1; echo none > version.local"
    host = WorkspaceHarness(tmp_path, setup=setup)
    assert version_in(host, "one") == ("none", 1)
    git(host.source, "tag", "-am", "release", "v1")
    assert version_in(host, "two") == ("none", 1)


@pytest.mark.slow
def test_a_tag_that_cannot_be_fetched_does_not_hold_up_the_target(tmp_path):
    host = WorkspaceHarness(tmp_path)
    git(
        host.source,
        "tag",
        "broken",
        git(host.source, "mktree", "--missing", stdin=f"100644 blob {'1' * 40}\tx"),
    )
    assert host.advance({"new": ""}) == git(host.source, "rev-parse", "HEAD")
