import os

import psutil

from tests.support.repos import git, write
from tests.support.waiting import until
from treeyard.base.process import spawn
from treeyard.personal.background import stop_background_maintenance

HOUR, DAY = 3600, 86400
BUILT = {"node_modules/a/index.js": "x", "target/debug/.cargo-lock": "", ".env": "mine", "dist/app.js": ""}


def idle(person, repo, name, seconds):
    path = person.create(name)
    write(path, BUILT)
    person.wait(seconds, path, repo / ".git/worktrees" / name)
    return path


def kept(path):
    return {name for name in BUILT if (path / name).exists()}


def test_after_its_time_a_workspace_loses_only_what_can_be_made_again(person, repo):
    write(repo, BUILT)
    old, recent, edited, shell = (
        idle(person, repo, n, t) for n, t in zip("abcd", [2 * DAY, HOUR, 2 * DAY, 2 * DAY], strict=True)
    )
    write(edited, {"app.js": "2"})
    git(repo, "worktree", "add", "-q", "../foreign")
    write(repo.parent / "foreign", BUILT)
    person.wait(2 * DAY, repo / "node_modules", repo.parent / "foreign", repo / ".git/worktrees/foreign")
    with spawn(["cat"], cwd=shell, stdin=-1):
        supposed = person("gc", "--dry-run")["evicted"]
        assert kept(old) == set(BUILT)
        assert person("gc")["evicted"] == supposed
    assert person("gc")["evicted"] == []
    assert kept(old) == {".env", "dist/app.js"}
    assert all(kept(path) == set(BUILT) for path in (repo, recent, edited, shell, repo.parent / "foreign"))
    assert person("status")["evicted_bytes"] == sum(each["bytes"] for each in supposed) > 0


def test_below_the_floor_create_evicts_then_refuses_and_makes_nothing(person, repo, monkeypatch):
    old, busy = idle(person, repo, "old", HOUR), idle(person, repo, "busy", 60)
    monkeypatch.delenv("TREEYARD_DISK__FLOOR")
    person.configure('reconstructible = "dist"\n[disk]\nfloor = "900 PiB"')
    assert person.refused("create", "--name", "new")["code"] == "disk_budget"
    assert (kept(old), kept(busy)) == ({".env"}, set(BUILT))
    assert sorted(os.listdir(old.parent)) == ["busy", "old"]
    assert "new" not in git(repo, "branch")
    assert person("status")["below_floor"]


def test_list_and_status_show_size_idle_time_and_unsaved_work(person, repo):
    path = idle(person, repo, "a", HOUR)
    (row,) = person("list")
    assert row["size_bytes"] > row["reconstructible_bytes"] > 0
    assert HOUR <= row["idle_seconds"] < 2 * HOUR
    assert [each["item"] for each in row["unsaved"]] == [".env", "dist/"]
    _, out, _ = person.run("status")
    assert "Maintenance: turned off" in out
    assert str(path) in out
    assert "2 ignored" in out


def test_a_mistake_in_the_users_config_names_the_file_and_the_nearest_key(person, repo):
    person.configure("[disk]\nidle_tl = '1h'")
    message = person.refused("list")["message"]
    assert "workspace.toml" in message
    assert "idle_ttl" in message


def test_one_background_process_tends_all_workspaces_until_it_is_stopped(person, repo, monkeypatch):
    old = idle(person, repo, "old", 2 * DAY)
    assert not person("status")["maintenance"]["running"]
    monkeypatch.delenv("TREEYARD_BACKGROUND_MAINTENANCE")
    person.create("one")
    pid = person("status")["maintenance"]["pid"]
    person.create("two")
    assert person("status")["maintenance"]["pid"] == pid
    assert psutil.Process(pid).nice() == 19
    until(lambda: kept(old) == {".env", "dist/app.js"}, timeout=170)
    assert stop_background_maintenance()
    assert not person("status")["maintenance"]["running"]
    assert not stop_background_maintenance()


def test_workspaces_come_to_share_the_main_checkouts_data(person, cow_volume):
    repo = person.enter(cow_volume / "app")
    paths = [repo, person.create("a"), person.create("b")]
    for path in paths:
        write(path, {"node_modules/big": "x" * (1 << 20), ".env": "x" * (1 << 20)})
    assert person("gc")["dedup_bytes"] == 2 << 20
    assert person("gc")["dedup_bytes"] == 0
    status = person("status")
    assert (status["dedup_bytes"], status["clone_support"]) == (2 << 20, "reflink")
