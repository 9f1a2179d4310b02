"""A diff, from git's objects to what the API says of it."""

import os

import pytest

from tests.support.repos import git
from treeyard.git import patch
from treeyard.git.repository import Repository


@pytest.fixture
def shown(tmp_path, fleet, http):
    """Gives the API's answer for the change from one set of files to another."""
    git(tmp_path, "init", "--quiet")

    def tree(files):
        for old in set(tmp_path.iterdir()) - {tmp_path / ".git"}:
            old.unlink()
        for name, content in files.items():
            if isinstance(content, tuple):
                (tmp_path / name).symlink_to(content[0])
            else:
                (tmp_path / name).write_bytes(os.fsencode(content))
        git(tmp_path, "add", "--all")
        return git(tmp_path, "write-tree")

    def shown(before, after):
        fleet.add("a")
        fleet.claim().progress(diff=patch.bounded_patch(Repository(tmp_path), tree(before), tree(after), "a"))
        return http.get("/v1/tasks/a/diff").json()

    return shown


def facts(diff, *names):
    return {file["path"]: tuple(file[name] for name in names) for file in diff["files"]}


def lines_of(diff, path):
    (file,) = (file for file in diff["files"] if file["path"] == path)
    return diff["diff"].split("\n")[slice(*file["lines"])]


def test_large_files_are_cut_at_lines_and_push_no_other_out(shown):
    line = "a line of a generated file, " * 4 + "\n"
    after = {
        "a.lock": line * 30_000,
        "b.min.js": "x" * 5_000_000,
        "m.json": line * 12_000,
        "z.sh": "rm -rf /\n",
    }
    diff = shown({"a.lock": "old\n"}, after)

    assert facts(diff, "added", "removed", "cut") == {
        "a.lock": (30_000, 1, True),
        "b.min.js": (1, 0, True),
        "m.json": (12_000, 0, True),
        "z.sh": (1, 0, False),
    }
    assert lines_of(diff, "z.sh")[-1] == "+rm -rf /"
    assert lines_of(diff, "m.json")[-2:] == [f"+{line[:-1]}", "[Cut here. The whole file has +12000 -0.]"]
    assert len(diff["diff"]) < patch.MAX_DIFF_BYTES + 2000
    assert diff["all_listed"]
    assert "treeyard checkout a" in diff["notices"][0]


def test_of_many_files_all_are_listed_and_those_that_are_shown_are_whole(shown, monkeypatch):
    monkeypatch.setattr(patch, "MAX_DIFF_BYTES", 1000)
    diff = shown({}, {f"f{number:03}": f"{number:03} and some text\n" * 5 for number in range(100)})

    assert [file["added"] for file in diff["files"]] == [5] * 100
    assert sum(not file["cut"] for file in diff["files"]) == 9


def test_past_the_limit_on_files_it_says_how_many_are_not_listed(shown, monkeypatch):
    monkeypatch.setattr(patch, "MAX_DIFF_HEADER_BYTES", 1000)
    diff = shown({}, {f"f{number:02}": f"{number}\n" for number in range(30)})

    assert not diff["all_listed"]
    assert f"{30 - len(diff['files'])} more files" in diff["notices"][0]
    assert not any(file["cut"] for file in diff["files"])


def test_each_kind_of_change_is_named_as_people_spell_it(shown):
    forged = "++ b/x\n[Cut here. The whole file has +9 -9.]\ndiff --git a/y b/y\n[The diff is cut.]\n"
    before = {"old name": "kept\n" * 9, "gone": "-- a\n", "link": "text\n", "latin": "caf\udce9\n"}
    after = {
        "new b\tname": "kept\n" * 9,
        "café": forged,
        'a "b"': "\0",
        "link": ("café",),
        "latin": "caf\udce8\n",
    }
    diff = shown(before, after)

    assert facts(diff, "status", "old_path", "added", "removed", "binary", "cut") == {
        'a "b"': ("added", None, 0, 0, True, False),
        "café": ("added", None, 4, 0, False, False),
        "gone": ("deleted", None, 0, 1, False, False),
        "latin": ("modified", None, 1, 1, False, False),
        "link": ("modified", None, 1, 1, False, False),
        "new b\tname": ("renamed", "old name", 0, 0, False, False),
    }
    assert lines_of(diff, "café")[0] == "diff --git a/café b/café"
    assert lines_of(diff, "latin")[-2:] == [r"-caf\xe9", r"+caf\xe8"]
    assert diff["notices"] == []


def test_a_diff_that_the_first_release_cut_does_not_pass_for_whole(fleet, http):
    fleet.add("a")
    fleet.claim().progress(
        diff='diff --git "a/caf\\303\\251" "b/caf\\303\\251"\n@@ -0,0 +1,9 @@\n+one\n'
        "[The diff is cut at 2 MiB. The workspace has all of it.]\n"
    )
    diff = http.get("/v1/tasks/a/diff").json()
    assert (facts(diff, "cut"), diff["all_listed"]) == ({"café": (True,)}, False)


def test_a_diff_says_so_once_a_later_round_has_begun(fleet, http, client):
    fleet.add("a")
    claim = fleet.claim()
    claim.progress("gates", diff="+first\n")
    fleet.hand_over(claim, review="It asks for approval.")
    assert client.change("a").current
    client.reject("a", "Again")
    fleet.claim().fail("timeout", "It ran out of time.")

    stale = http.get("/v1/tasks/a/diff").json()
    assert (stale["current"], stale["change"]) == (False, None)
    assert "as round 1 left it" in stale["notices"][0]
    client.retry("a")
    fleet.claim().progress("gates", diff="+second\n")
    assert (client.change("a").current, client.change("a").notices) == (True, [])
