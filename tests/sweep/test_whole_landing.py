"""A person's checkout is wholly moved, or is as it was."""

import shutil
import subprocess

import pytest

from tests.support.recent_git import recent_git  # noqa: F401
from tests.support.repos import git, write
from tests.support.volumes import mounted
from tests.support.waiting import until
from treeyard.git import file_moves
from treeyard.git.advance import Advance

FILES = {
    **dict.fromkeys(("a", "mine", "staged", "gone/x", "to-folder", "to-file/x", "z.dat"), "old\n"),
}
CHANGE = {"a": "new\n", "gone/x": None, "new/deep/file": "new\n", "z.dat": "new\n"}


@pytest.fixture
def harness(make_harness):
    harness = make_harness(FILES, bare=False)
    write(harness.origin, {"mine": "edited\n", "staged": "edited\n", "new.txt": "untracked\n"})
    git(harness.origin, "add", "staged")
    harness.fleet.add("one")
    harness.start_from()
    (harness.author / "to-folder").unlink()
    shutil.rmtree(harness.author / "to-file")
    harness.hand_over(harness.fleet.claim(), CHANGE | {"to-folder/x": "new\n", "to-file": "new\n"})
    return harness


def state(folder):
    found = (path for path in folder.rglob("*") if ".git" not in path.relative_to(folder).parts)
    files = {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in found}
    return files, git(folder, "rev-parse", "HEAD"), git(folder, "status", "--porcelain")


def leftovers(harness):
    return [*harness.origin.rglob("*.lock"), *harness.origin.rglob("*treeyard-landing")]


def smudge(harness, script):
    """By a relative path, as filters that a repo ships are named. It comes too late for the sweep's own check."""
    harness.during_next_gate(f"echo '*.dat filter=strict' > {harness.origin}/.git/info/attributes")
    write(harness.origin, {".git/smudge": script})
    for key, value in {"smudge": "sh .git/smudge", "clean": "cat", "required": "true"}.items():
        git(harness.origin, "config", f"filter.strict.{key}", value)


def assert_landed(harness):
    files, _, status = state(harness.origin)
    assert harness.landed() == ["one"]
    assert status.split() == ["M", "mine", "M", "staged", "??", "new.txt"]
    assert (files["z.dat"], files["to-file"], files["to-folder/x"]) == ("new\n",) * 3
    assert "gone" not in files
    assert not leftovers(harness)


@pytest.mark.parametrize("script", ["exit 1", pytest.param("kill -9 0", marks=pytest.mark.slow)])
def test_a_filter_that_fails_leaves_the_checkout_as_it_was(harness, script):
    smudge(harness, script)
    before = state(harness.origin)
    harness.sweep()
    assert harness.state("one") == ("merging", "checkout_blocked")
    assert state(harness.origin) == before
    assert not leftovers(harness)

    (harness.origin / ".git/info/attributes").unlink()
    harness.sweep()
    assert_landed(harness)


@pytest.mark.slow
def test_files_land_through_the_persons_own_filter(harness):
    smudge(harness, "cat; touch .git/smudged")
    harness.sweep()
    assert_landed(harness)
    assert (harness.origin / ".git/smudged").exists()


def interrupt(monkeypatch, tmp_path, renames, action):
    """Have the program that moves the files do `action` in place of one of its renames."""
    program = tmp_path / "interrupted.py"
    program.write_text(f"""
import itertools, os, runpy
real, count = os.rename, itertools.count()
def rename(*paths):
    if next(count) == {renames}:
        {action}
    real(*paths)
os.rename = rename
runpy.run_path({file_moves.__file__!r}, run_name="__main__")
""")
    monkeypatch.setattr(file_moves, "__file__", str(program))


def test_a_rename_that_fails_part_way_is_undone(harness, monkeypatch, tmp_path):
    before = state(harness.origin)
    interrupt(monkeypatch, tmp_path, 10, "raise PermissionError('no entry')")
    harness.sweep()
    assert "no entry" in harness.block.message
    assert state(harness.origin) == before
    assert not leftovers(harness)


def sweep_and_die(harness, monkeypatch):
    """The worker does nothing more once git's work has ended."""

    def die(_):
        raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(Advance, "_conclude", die)
        with pytest.raises(SystemExit):
            harness.sweep()
    harness.expire_sweep()
    until(lambda: not Advance(None, harness.origin / ".git")._at_work())


@pytest.mark.slow
@pytest.mark.parametrize("renames", [0, 3, 9])
def test_a_landing_that_was_killed_part_way_is_made_again(harness, monkeypatch, tmp_path, renames):
    with monkeypatch.context() as patch:
        interrupt(patch, tmp_path, renames, "os.killpg(0, 9)")
        sweep_and_die(harness, monkeypatch)
    assert leftovers(harness)
    harness.sweep()
    assert_landed(harness)


@pytest.mark.slow
def test_an_edit_made_after_the_kill_is_kept(harness, monkeypatch, tmp_path):
    files = state(harness.origin)[0]
    with monkeypatch.context() as patch:
        interrupt(patch, tmp_path, 9, "os.killpg(0, 9)")
        sweep_and_die(harness, monkeypatch)
    assert (harness.origin / "a").read_text() == "new\n"
    write(harness.origin, {"a": "new, and mine\n"})
    harness.sweep()
    assert harness.block.code == "checkout_blocked"
    assert state(harness.origin)[0] == files | {"a": "new, and mine\n"}


@pytest.mark.slow
def test_a_landing_that_was_killed_once_the_branch_had_moved_is_finished(harness, monkeypatch):
    harness.hook("reference-transaction", '[ "$1" = committed ] && grep -q heads/main && kill -9 0; true')
    sweep_and_die(harness, monkeypatch)
    assert (harness.origin / ".git/index.lock").is_symlink()
    harness.sweep()
    assert harness.state("one")[0] == "landed"
    assert_landed(harness)


@pytest.mark.slow
def test_a_sparse_checkout_stays_sparse(make_harness):
    harness = make_harness({"in/a": "old\n", "out/a": "old\n"}, bare=False)
    git(harness.origin, "sparse-checkout", "set", "in")
    harness.ready("one", dict.fromkeys(("in/a", "in/b", "out/a", "out/b"), "new\n"))
    harness.sweep()
    assert state(harness.origin) == ({"in": False, "in/a": "new\n", "in/b": "new\n"}, harness.tip, "")


@pytest.mark.slow
def test_files_are_written_by_the_attributes_that_land_with_them(make_harness):
    harness = make_harness({".gitattributes": "*.bat eol=lf\n"}, bare=False)
    harness.ready("one", {".gitattributes": "*.bat eol=crlf\n", "run.bat": "a\n"})
    harness.sweep()
    assert (harness.origin / "run.bat").read_bytes() == b"a\r\n"


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["full disk", "locked folder"])
def test_a_filesystem_that_refuses_leaves_the_checkout_as_it_was(make_harness, fault):
    harness = make_harness(FILES)
    with mounted("ext4", 8) as volume:
        harness.origin = volume / "origin"
        git(volume, "clone", "-q", harness.author, harness.origin)
        harness.configure()
        harness.ready("one", CHANGE | {"large": "x" * (2**24 if fault == "full disk" else 1)})
        if fault == "locked folder":
            subprocess.run(["chattr", "+i", harness.origin / "gone"], check=True)
        before = state(harness.origin)
        harness.sweep()
        assert harness.state("one") == ("merging", "checkout_blocked")
        assert state(harness.origin) == before
        assert not leftovers(harness)


@pytest.mark.slow
@pytest.mark.usefixtures("recent_git")
def test_landing_waits_for_a_cherry_pick_that_only_a_reftable_shows(make_harness):
    harness = make_harness(FILES, bare=False)
    shutil.rmtree(harness.origin)
    git(harness.folder, "clone", "-q", "--ref-format=reftable", harness.author, harness.origin)
    harness.ready("one")
    git(harness.origin, "update-ref", "CHERRY_PICK_HEAD", "HEAD")
    harness.sweep()
    assert "cherry-pick is under way" in harness.block.message
    git(harness.origin, "cherry-pick", "--quit")
    harness.sweep()
    assert harness.landed() == ["one"]
