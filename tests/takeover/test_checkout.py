"""`checkout`: a task's work as a branch of the person's clone."""

import shutil

import pytest

from tests.support.repos import git, make_repo, write
from tests.support.waiting import until
from tests.takeover.conftest import by_hand, failed
from treeyard.base.locks import try_lock


def changed(yard, branch="treeyard/t"):
    return git(yard.checkout, "diff", "--name-only", "main", branch).split()


@pytest.mark.slow
def test_uncommitted_files_come_too_and_nothing_of_the_agents_runs(yard):
    ran = yard.shared / "ran"
    hook = f"#!/bin/sh\ntouch {ran}\n"
    script = f"""
    echo committed > c.txt; git add c.txt; git commit -qm 'Its own commit'
    echo edited > a.txt; echo new > new.txt; mkdir deps .husky; echo ignored > deps/x
    printf '{hook}' > .husky/post-checkout; chmod +x .husky/post-checkout; echo '* filter=own' > .gitattributes
    git config core.fsmonitor .husky/post-checkout; git config filter.own.clean .husky/post-checkout
    exit 1"""
    failed(yard, script=script)
    write(yard.checkout, {".git/hooks/reference-transaction": hook, "b.txt": "my own edit\n"})

    made = yard.json("checkout", "t")
    assert not ran.exists()
    assert (made["branch"], made["source"]) == ("treeyard/t", "workspace")
    assert made["protected"] == [".husky/post-checkout"]
    assert changed(yard) == [".gitattributes", ".husky/post-checkout", "a.txt", "c.txt", "new.txt"]
    assert git(yard.checkout, "log", "--format=%s", "main..treeyard/t").splitlines() == [
        "t",
        "Its own commit",
    ]
    assert git(yard.checkout, "status", "--short", "--branch").splitlines() == ["## main", " M b.txt"]
    git(yard.checkout, "fsck", "--strict")


@pytest.mark.slow
def test_a_branch_moves_only_while_it_is_as_checkout_left_it(yard):
    def edit(text):
        yard.cli("shell", "t", "--", "sh", "-c", f"echo {text} > b.txt")

    failed(yard)
    first = yard.json("checkout", "t")["commit"]
    assert changed(yard) == ["a.txt"]
    assert yard.json("checkout", "t")["commit"] == first
    edit("second")
    assert yard.json("checkout", "t")["commit"] != first

    git(yard.checkout, "switch", "-q", "treeyard/t")
    edit("third")
    assert "is checked out" in yard.cli("checkout", "t", status=1).stderr
    mine = by_hand(yard.checkout, {"mine.txt": "mine\n"})
    git(yard.checkout, "switch", "-q", "main")
    assert "--branch NAME" in yard.cli("checkout", "t", status=1).stderr
    assert git(yard.checkout, "rev-parse", "treeyard/t") == mine
    yard.cli("checkout", "t", "--branch", "main", status=1)
    yard.cli("checkout", "t", "--branch", "no..name", status=2)
    yard.cli("checkout", "t", "--branch", "beside")
    assert git(yard.checkout, "show", "beside:b.txt") == "third"


@pytest.mark.slow
def test_a_workspace_that_is_in_use_is_copied_and_left_as_it_is(yard):
    failed(yard, script="echo half > a.txt; exit 1")
    root = yard.home / "workspaces/t"
    before = {path: path.lstat().st_ctime_ns for path in root.rglob("*")}
    with try_lock(yard.settings.state, root):
        assert "in use" in yard.cli("checkout", "t").stderr
    assert changed(yard) == ["a.txt"]
    assert {path: path.lstat().st_ctime_ns for path in root.rglob("*")} == before


@pytest.mark.slow
def test_from_another_host_it_takes_the_candidate_or_says_what_to_do(
    yard, second_host, tmp_path, monkeypatch
):
    laptop = second_host(yard)
    failed(yard, "red")
    assert f"on host {yard.settings.state.host}" in laptop.cli("checkout", "red", status=1).stderr
    git(yard.checkout, "apply", "--3way", stdin=laptop.cli("diff", "--raw", "red").stdout)
    by_hand(yard.checkout, {})
    laptop.cli("submit", "--id", "mine", "--after", yard.add("t", "echo good > b.txt", approve=True).id)
    assert laptop.json("checkout", "mine")["source"] == "submission"

    yard.wait("t", "review")
    assert laptop.json("checkout", "t")["source"] == "candidate"
    assert git(yard.checkout, "show", "treeyard/t:b.txt") == "good"
    monkeypatch.chdir(make_repo(tmp_path / "unrelated"))
    assert "not a clone of app" in laptop.cli("checkout", "t", status=2).stderr


@pytest.mark.slow
def test_a_live_host_sends_the_files_of_its_workspace(make_yard, make, redis_url):
    laptop = make()
    server = make_yard(name="server", repo=laptop.config["repos"]["app"], redis_url=redis_url, workers=1)
    server.up()
    failed(server, script=r"printf '\0\1' > new.bin; exit 1")
    until(lambda: any("maintenance" in worker.queues for worker in server.client.status().workers))
    made = laptop.json("checkout", "t")
    assert (made["source"], made["warnings"]) == ("workspace", [])
    assert git(laptop.checkout, "show", "treeyard/t:new.bin") == "\0\1"

    shutil.rmtree(server.home / "workspaces/t")
    assert "it no longer has them" in laptop.cli("checkout", "t", status=1).stderr
    assert not server.client.store.redis.keys("treeyard:bundle:*")


@pytest.mark.slow
def test_files_in_git_lfs_go_out_and_come_back_with_their_content(make):
    rule = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "a.txt": "a\n"}
    yard = make(
        rule,
        bare=False,
        gates={"good": "! grep -s BAD a.txt && grep -q picture new.bin || test ! -e new.bin"},
    )
    git(yard.checkout, "lfs", "install", "--local")
    failed(yard, script="echo picture > new.bin; exit 1")
    yard.cli("checkout", "t")
    git(yard.checkout, "switch", "-q", "treeyard/t")
    assert (yard.checkout / "new.bin").read_text() == "picture\n"
    by_hand(yard.checkout, {"new.bin": "a better picture\n"})
    yard.cli("submit", "--id", "t")
    assert yard.wait("t").state == "landed"
    git(yard.checkout, "switch", "-q", "main")
    assert (yard.checkout / "new.bin").read_text() == "a better picture\n"
