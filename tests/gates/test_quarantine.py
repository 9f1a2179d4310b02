"""How a task's commits get from its workspace to the remote."""

import pytest

from tests.support.repos import git
from tests.workspace.harness import WorkspaceHarness
from treeyard.base.faults import WorkFailed
from treeyard.git.quarantine import Quarantine


@pytest.fixture
def host(tmp_path):
    return WorkspaceHarness(tmp_path)


@pytest.fixture
def quarantine(host):
    return Quarantine(host.context.mirror, host.folder / "quarantine")


def admit(host, quarantine, name):
    """Hand in a child of the target whose one file has this name, and return that commit."""
    blob = git(host.source, "rev-parse", "main:package.json")
    tree = git(host.source, "mktree", stdin=f"100644 blob {blob}\t{name}\n")
    made = git(host.source, "commit-tree", tree, "-p", host.target, "-m", "work")
    pack = git(host.source, "pack-objects", "-q", "objects", stdin=f"{made}\n{tree}\n")
    assert quarantine.admit(host.source / f"objects-{pack}.pack", made).tree == tree
    return made


def test_a_tree_that_would_harm_whoever_checks_it_out_is_refused(host, quarantine):
    admit(host, quarantine, "plain")
    with pytest.raises(WorkFailed, match="hasDotgit") as refusal:
        admit(host, quarantine, ".git")
    assert refusal.value.code == "bad_change"


def test_a_candidate_replaces_only_the_one_that_its_worker_knew_of(host, quarantine):
    first = admit(host, quarantine, "first")
    assert quarantine.publish("a", first, replacing="")
    second = admit(host, quarantine, "second")
    assert not quarantine.publish("a", second, replacing="")
    assert git(host.source, "rev-parse", "refs/treeyard/a") == first
    assert quarantine.publish("a", second, replacing=first)
    assert git(host.source, "rev-parse", "refs/treeyard/a") == second
