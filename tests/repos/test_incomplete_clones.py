"""Shallow and partial clones as a repo's source."""

import shutil

import pytest

from tests.support.repos import commit, git, make_repo
from tests.sweep.harness import SweepHarness
from treeyard.base.faults import Transient
from treeyard.git.objects import HistoryUnknown, is_ancestor, read_objects
from treeyard.git.repository import Repository


def cloned(yard, *how):
    """Make the yard's target a clone of a forge with three commits, and return that forge."""
    forge = yard.checkout.rename(yard.folder / "forge")
    git(forge, "config", "uploadpack.allowFilter", "true")
    for text in ("two", "three"):
        commit(forge, {"src/data": f"{text}\n"}, text)
    git(yard.folder, "clone", "-q", *how, f"file://{forge}", yard.checkout)
    return forge


def missing_in(clone):
    return git(clone, "rev-list", "--objects", "--missing=print", "--all").count("?")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["blob:none", pytest.param("tree:0", marks=pytest.mark.slow)])
def test_a_partial_clone_gives_whole_history_and_stays_partial(make_inline_yard, kind):
    yard = make_inline_yard({"src/data": "one\n"})
    forge = cloned(yard, f"--filter={kind}")
    left_out = missing_in(yard.checkout)
    assert yard.run("first", "git show HEAD~2:src/data | tr a-z A-Z > oldest").state == "landed"
    assert yard.show("oldest") == "ONE"
    assert missing_in(yard.checkout) == left_out > 0

    for text in ("four", "five"):
        commit(forge, {"src/data": f"{text}\n"})
    git(yard.checkout, "pull", "-q", "--no-rebase", "--no-edit")
    assert yard.run("second", "git show HEAD^2^:src/data > skipped").state == "landed"
    assert yard.show("skipped") == "four"


@pytest.mark.slow
def test_a_partial_clone_whose_remote_is_away_says_so(make_inline_yard):
    yard = make_inline_yard({"src/data": "one\n"})
    shutil.rmtree(cloned(yard, "--filter=blob:none"))
    yard.add("one", "touch new")
    assert "is a partial clone" in yard.wait_for_reason("one", "remote_unreachable").reason.message


@pytest.mark.slow
def test_a_shallow_clone_lands_and_its_deepening_is_noticed(make_inline_yard):
    yard = make_inline_yard({"src/data": "one\n"}, gates={"log": "git log --oneline"})
    cloned(yard, "--depth=1")
    count = "git rev-list --count HEAD > count; git rev-parse --is-shallow-repository >> count"
    assert yard.run("shallow", count).state == "landed"
    assert yard.show("count").split() == ["1", "true"]
    git(yard.checkout, "fetch", "-q", "--unshallow")
    assert yard.run("whole", count).state == "landed"
    assert yard.show("count").split() == ["4", "false"]


@pytest.mark.slow
def test_a_task_outlives_a_cut_in_the_history_behind_it(make_inline_yard):
    yard = make_inline_yard({"src/data": "one\n"}, gates={"log": "git log --oneline"})
    forge = cloned(yard, "--depth=1")
    yard.add("one", "touch new")
    yard.run_task()
    for text in ("four", "five"):
        commit(forge, {"src/data": f"{text}\n"})
    git(yard.checkout, "fetch", "-q", "--depth=1")
    git(yard.checkout, "reset", "-q", "--hard", "origin/main")
    assert yard.wait("one").state == "landed"
    assert "does not reach back" in yard.log("one")
    assert (yard.show("src/data"), yard.landed()) == ("five", ["one"])


def test_a_push_hidden_behind_a_cut_is_not_made_again(tmp_path, client):
    repo = SweepHarness(tmp_path, client)
    repo.ready("one")
    repo.sweep_until_killed(before="settle")
    repo.push_outside({"one": None}, "a revert")
    repo.push_outside({"other": "new\n"})
    whole = repo.origin.rename(tmp_path / "whole")
    git(tmp_path, "clone", "-q", "--bare", "--depth=1", f"file://{whole}", repo.origin)
    repo.configure(home="another-host")
    repo.sweep()
    assert (repo.block.code, repo.state("one")[0]) == ("history_unknown", "merging")
    git(repo.origin, "fetch", "-q", "--unshallow", "origin", "main")
    repo.drain()
    assert (repo.state("one")[0], repo.landed()) == ("landed", ["one"])


@pytest.fixture
def line(tmp_path):
    source = make_repo(tmp_path / "source")
    return source, [git(source, "rev-parse", "HEAD"), *(commit(source, {"n": n}) for n in "123")]


def test_a_shallow_repo_says_no_only_where_it_knows(line, tmp_path):
    source, (first, _, third, tip) = line
    git(tmp_path, "clone", "-q", "--bare", "--depth=2", f"file://{source}", "cut")
    cut, stranger = Repository(tmp_path / "cut"), "1" * 40
    assert is_ancestor(cut, third, tip)
    assert not is_ancestor(cut, tip, third)
    assert not is_ancestor(cut, stranger, tip, since=third)
    with pytest.raises(HistoryUnknown):
        is_ancestor(cut, first, tip)


def test_a_damaged_repo_is_an_error_and_not_a_no(line):
    source, (first, second, _, tip) = line
    damaged = Repository(source / ".git")
    assert not is_ancestor(damaged, "1" * 40, tip)
    file = damaged.path / "objects" / second[:2] / second[2:]
    file.unlink()
    for sought in (first, second):
        with pytest.raises(Transient):
            is_ancestor(damaged, sought, tip)
    file.write_bytes(b"")
    with pytest.raises(Transient):
        read_objects(damaged, [second])
