import shutil

import pytest

from tests.personal.conftest import MARKED
from tests.support.repos import commit, git, make_repo, write
from treeyard.base.process import spawn


def unsaved(cli, path):
    error = cli.refused("remove", path)
    assert error["code"] == "unsaved_work"
    assert all(each["item"] in error["message"] for each in error["items"])
    return {
        (e["kind"], e["item"].split(" ", 1)[1] if e["kind"] == "commit" else e["item"])
        for e in error["items"]
    }


def test_a_clean_workspace_goes_with_its_branch_and_registration(cli, repo):
    path = cli.create()
    write(path, MARKED | {"node_modules/a/index.js": "", ".venv/bin/python": ""})
    assert cli("remove", path, "--dry-run")["deleted_branch"] == "task"
    assert (path / "node_modules").exists()
    cli("remove", path)
    assert not path.exists()
    assert git(repo, "branch") == "* main"
    assert not (repo / ".git/worktrees").exists()
    assert cli("list") == []


def test_every_kind_of_unsaved_work_is_listed_and_only_discard_removes_it(cli, repo):
    commit(repo, {"hidden": "1", "sparse": "1", "deleted": "1"})
    git(repo, "config", "status.showUntrackedFiles", "no")
    path = cli.create()
    commit(path, {"app.js": "2"}, "only here")
    git(path, "update-index", "--assume-unchanged", "hidden")
    git(path, "update-index", "--skip-worktree", "sparse")
    write(
        path,
        dict.fromkeys(["staged", "new/a b", ".env", "dist/x", "hidden", "sparse"], "2") | {"deleted": None},
    )
    git(path, "add", "staged")
    assert unsaved(cli, path) == {
        *(("changed", name) for name in ("staged", "deleted", "hidden", "sparse")),
        ("untracked", "new/a b"),
        ("ignored", ".env"),
        ("ignored", "dist/"),
        ("commit", "only here"),
    }
    assert cli.refused("remove", path, "--dry-run")["code"] == "unsaved_work"
    assert len(cli("list")[0]["unsaved"]) == len(cli("remove", path, "--discard")["discarded"]) == 8
    assert not path.exists()


@pytest.mark.parametrize("ref", ["refs/heads/other", "refs/tags/task", "refs/remotes/origin/task"])
def test_commits_that_another_ref_has_are_saved(cli, repo, ref):
    path = cli.create()
    git(repo, "update-ref", ref, commit(path, {"app.js": "2"}))
    assert cli("remove", path)["deleted_branch"] == "task"


def test_commits_on_a_detached_head_and_on_the_branch_it_left_both_count(cli, repo):
    path = cli.create()
    commit(path, {"app.js": "2"}, "on the branch")
    git(path, "switch", "-q", "--detach", "main")
    commit(path, {"app.js": "3"}, "detached")
    assert unsaved(cli, path) == {("commit", "on the branch"), ("commit", "detached")}


def test_a_rebase_that_is_half_done_counts(cli, repo):
    path = cli.create()
    git(path, "-c", "sequence.editor=echo break >", "rebase", "-i", "HEAD")
    assert unsaved(cli, path) == {("operation", "a rebase is half done")}


def test_a_branch_that_another_checkout_took_over_stays(cli, repo):
    path = cli.create()
    commit(path, {"app.js": "2"})
    git(path, "switch", "-q", "-c", "agents-own", "main")
    git(repo, "switch", "-q", "task")
    assert cli("remove", path)["deleted_branch"] is None
    assert git(repo, "branch", "--format=%(refname:short)").split() == ["agents-own", "main", "task"]


def test_work_inside_a_submodule_counts(cli, repo, tmp_path):
    local = ("-c", "protocol.file.allow=always", "submodule")
    git(repo, *local, "add", "-q", make_repo(tmp_path / "lib", {".gitignore": "notes"}), "lib")
    commit(repo, {})
    path = cli.create()
    assert cli("list")[0]["unsaved"] == []
    git(path / "lib", "switch", "-q", "-c", "side")
    commit(path / "lib", {"x": ""}, "unpushed")
    git(path, *local, "update", "-q")
    write(path, {"lib/notes": ""})
    assert unsaved(cli, path) == {("ignored", "lib/notes"), ("commit", "unpushed (in lib)")}
    cli("remove", path, "--discard")
    assert not path.exists()


def test_a_folder_deleted_by_hand_is_still_checked_and_cleared(cli, repo):
    path = cli.create()
    commit(path, {"app.js": "2"}, "only here")
    shutil.rmtree(path)
    assert cli("list")[0]["state"] == "missing"
    assert unsaved(cli, path) == {("commit", "only here")}
    cli("remove", path, "--discard")
    assert git(repo, "branch") == "* main"


def test_nothing_but_an_unlocked_workspace_is_removed_even_with_discard(cli, repo):
    (repo / ".claude").mkdir()
    locked, damaged = cli.create("locked"), cli.create("damaged")
    git(repo, "worktree", "lock", locked)
    git(repo, "worktree", "add", "-q", "../foreign")
    (damaged / ".git").unlink()
    for path, code in {
        repo: "main_checkout",
        repo / ".claude": "not_a_worktree",
        repo / "nowhere": "not_a_worktree",
        repo.parent / "foreign": "not_adopted",
        locked: "locked",
        damaged: "not_a_worktree",
    }.items():
        assert cli.refused("remove", path, "--discard")["code"] == code
    assert all((path / "app.js").exists() for path in (repo, locked, damaged))


@pytest.mark.parametrize("kill", [[], ["--kill"]])
def test_processes_are_named_and_ended_only_when_asked(cli, repo, kill):
    path = cli.create()
    with spawn(["cat"], cwd=path, stdin=-1) as child:
        named = cli("remove", path, *kill)["processes"]
        assert named == [{"pid": child.pid, "name": "cat", "ended": bool(kill)}]
        assert (child.poll() is not None) == bool(kill)


def test_adopting_is_safe_to_repeat_and_the_branch_survives_removal(cli, repo):
    path = repo.parent / "theirs"
    git(repo, "worktree", "add", "-q", path)
    head = commit(path, {"app.js": "2"})
    assert cli("adopt", path) == {"path": str(path), "branch": "theirs", "already": False}
    assert cli("adopt", path)["already"]
    assert cli.refused("adopt", repo)["code"] == "main_checkout"
    cli("remove", path)
    assert git(repo, "rev-parse", "theirs") == head


def test_a_scan_adopts_every_linked_worktree_and_leaves_ours_as_they_are(cli, repo):
    ours = cli.create()
    git(repo, "worktree", "add", "-q", "--detach", "../theirs")
    found = {each["path"]: each["already"] for each in cli("adopt", "--scan")}
    assert found == {str(ours): True, str(repo.parent / "theirs"): False}
    assert cli("remove", ours)["deleted_branch"] == "task"


def test_a_record_follows_a_move_and_does_not_pass_to_a_later_worktree(cli, repo):
    path, moved = cli.create(), repo.parent / "moved"
    git(repo, "worktree", "move", path, moved)
    assert [row["path"] for row in cli("list")] == [str(moved)]
    git(repo, "worktree", "remove", moved)
    git(repo, "worktree", "add", "-q", path, "task")
    assert cli("list") == []
