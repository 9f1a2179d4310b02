"""The target is checked out in a person's own folder."""

import subprocess

import pytest

from tests.support.repos import GIT_ENV, commit, git, write

FILES = {"a": "a\n", "b": "b\n", "c": "c\n", "gone": "gone\n", "dir/d": "d\n"}


@pytest.fixture
def harness(make_harness):
    harness = make_harness(FILES, bare=False)
    write(harness.origin, {".git/info/exclude": "*.local\n"})
    return harness


@pytest.mark.slow
@pytest.mark.parametrize("linked", [False, True])
def test_landing_updates_the_checkout_and_keeps_every_kind_of_edit(harness, linked):
    folder = harness.origin
    if linked:
        folder = harness.folder / "linked"
        git(harness.origin, "switch", "-qc", "other")
        git(harness.origin, "worktree", "add", "-q", folder, "main")
    edits = {"a": "staged\n", "b": "unstaged\n", "new/untracked": "u\n", "notes.local": "ignored\n"}
    write(folder, edits)
    git(folder, "add", "a")
    before = git(folder, "status", "--porcelain", "-uall", "--ignored")
    (folder / "c").touch()
    harness.ready("one", {"c": "changed\n", "gone": None, "new/file": "n\n"})

    harness.sweep()

    assert harness.landed() == ["one"]
    assert git(folder, "status", "--porcelain", "-uall", "--ignored") == before
    assert {name: (folder / name).read_text() for name in edits} == edits
    assert (folder / "c").read_text() == "changed\n"


@pytest.mark.parametrize(
    ("mine", "change"),
    [
        ("a", {"a": "theirs\n"}),
        ("a", {"a": None}),
        ("new", {"new": "theirs\n"}),
        ("x.local", {"x.local": "theirs\n"}),
        ("x.local", {"x.local/inner": "theirs\n"}),
        ("new/x.local", {"new": "theirs\n"}),
    ],
)
@pytest.mark.slow
def test_an_overlap_waits_and_says_so_while_other_tasks_land(harness, mine, change):
    write(harness.origin, {mine: "mine\n"})
    harness.ready("overlaps", change)
    harness.ready("apart")

    harness.sweep(2)

    assert harness.landed() == ["apart"]
    assert harness.state("overlaps") == ("merging", "checkout_blocked")
    assert mine in harness.block.message
    assert (harness.origin / mine).read_text() == "mine\n"
    git(harness.origin, "stash", "-q", "--all")
    harness.sweep()
    assert harness.landed() == ["apart", "overlaps"]
    assert len(harness.gate_runs) == 2


@pytest.mark.parametrize("name", ["a", "x.local"])
def test_an_edit_made_during_the_gates_is_kept(harness, name):
    harness.ready("one", {name: "theirs\n"})
    harness.during_next_gate(f"echo mine > {harness.origin}/{name}")
    harness.sweep()
    assert harness.state("one") == ("merging", "checkout_blocked")
    assert (harness.origin / name).read_text() == "mine\n"


@pytest.mark.slow
def test_an_edit_that_git_was_told_to_overlook_is_kept(harness):
    git(harness.origin, "update-index", "--assume-unchanged", "a")
    write(harness.origin, {"a": "mine\n"})
    harness.ready("one", {"a": "theirs\n"})
    harness.sweep()
    assert (harness.landed(), harness.block.code) == ([], "checkout_blocked")
    assert (harness.origin / "a").read_text() == "mine\n"


def test_a_file_that_the_target_has_gained_is_a_conflict_and_no_overlap(harness):
    harness.ready("one", {"new": "theirs\n"})
    commit(harness.origin, {"new": "mine\n"})
    harness.sweep()
    assert harness.state("one") == ("queued", "conflict")


@pytest.mark.parametrize("operation", ["merge", "rebase", "cherry-pick", "revert", "bisect"])
@pytest.mark.slow
def test_landing_waits_for_a_git_operation_under_way(harness, operation):
    git(harness.origin, "switch", "-qc", "side")
    commit(harness.origin, {"a": "side\n"})
    git(harness.origin, "switch", "-q", "main")
    commit(harness.origin, {"a": "main\n"})
    harness.ready("one")
    begin, end = ("start", "reset") if operation == "bisect" else ("side", "--abort")
    subprocess.run(["git", operation, begin], cwd=harness.origin, env=GIT_ENV, capture_output=True)

    harness.sweep()

    assert (harness.landed(), harness.block.code) == ([], "checkout_blocked")
    assert operation in harness.block.message
    git(harness.origin, operation, end)
    harness.sweep()
    assert harness.landed() == ["one"]


@pytest.mark.parametrize("lock", ["index.lock", "refs/heads/main.lock"])
@pytest.mark.slow
def test_a_held_lock_leaves_branch_and_files_as_they_were(harness, lock):
    harness.ready("one")
    (harness.origin / ".git" / lock).touch()
    harness.sweep()
    assert (harness.landed(), harness.block.code) == ([], "checkout_blocked")
    assert not (harness.origin / "one").exists()
    (harness.origin / ".git" / lock).unlink()
    harness.sweep()
    assert (harness.landed(), len(harness.gate_runs)) == (["one"], 1)


def test_a_reset_during_the_gates_is_not_undone(harness):
    harness.ready("one")
    commit(harness.origin, {"regretted": ""})
    harness.during_next_gate(f"git -C {harness.origin} reset -q --hard HEAD~1")
    harness.drain()
    assert harness.files() == {*FILES, "one"}
    assert git(harness.origin, "status", "--porcelain") == ""


@pytest.mark.slow
def test_a_checkout_whose_git_directory_is_elsewhere_is_updated_too(harness):
    git(harness.origin, "init", "-q", "--separate-git-dir", harness.folder / "elsewhere")
    harness.ready("one")
    harness.sweep()
    assert (harness.origin / "one").exists()


def test_a_checkout_on_another_branch_is_left_alone(harness):
    git(harness.origin, "switch", "-qc", "side")
    harness.ready("one")
    harness.sweep()
    assert harness.landed() == ["one"]
    assert not (harness.origin / "one").exists()
