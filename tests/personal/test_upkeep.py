import os

import psutil
import pytest

from tests.personal.conftest import MARKED, NPM
from tests.support.repos import git, write
from tests.support.waiting import until
from treeyard.base.process import spawn
from treeyard.cli.app import exit_status
from treeyard.personal.upkeep_process import Schedule

HOUR, DAY = 3600, 86400
BUILT = MARKED | {
    "node_modules/a/index.js": "x",
    "target/debug/.cargo-lock": "",
    ".env": "mine",
    "dist/app.js": "",
}


def idle(cli, repo, name, seconds):
    path = cli.create(name, "--no-setup")
    write(path, BUILT)
    cli.backdate(seconds, path, repo / ".git/worktrees" / name)
    return path


def kept(path):
    return {name for name in BUILT if (path / name).exists()}


@pytest.mark.slow
def test_after_its_time_a_workspace_loses_only_what_can_be_made_again(cli, repo):
    write(repo, BUILT)
    old, recent, edited, shell = (
        idle(cli, repo, n, t) for n, t in zip("abcd", [2 * DAY, HOUR, 2 * DAY, 2 * DAY], strict=True)
    )
    write(edited, {"app.js": "2"})
    git(repo, "worktree", "add", "-q", "../foreign")
    write(repo.parent / "foreign", BUILT)
    cli.backdate(2 * DAY, repo / "node_modules", repo.parent / "foreign", repo / ".git/worktrees/foreign")
    with spawn(["cat"], cwd=shell, stdin=-1):
        supposed = cli("gc", "--dry-run")["evicted"]
        assert kept(old) == set(BUILT)
        assert cli("gc")["evicted"] == supposed
    assert cli("gc")["evicted"] == []
    assert kept(old) == {".env", "dist/app.js"}
    assert all(kept(path) == set(BUILT) for path in (repo, recent, edited, shell, repo.parent / "foreign"))
    assert cli("status")["evicted_bytes"] == sum(each["bytes"] for each in supposed) > 0


def test_below_the_floor_create_evicts_then_refuses_and_makes_nothing(cli, repo, monkeypatch):
    old, busy = idle(cli, repo, "old", HOUR), idle(cli, repo, "busy", 60)
    monkeypatch.delenv("TREEYARD_DISK__FLOOR")
    cli.configure('reconstructible = "dist"\n[disk]\nfloor = "900 PiB"')
    assert cli.refused("create", "--name", "new")["code"] == "disk_budget"
    assert (kept(old), kept(busy)) == ({".env"}, set(BUILT))
    assert sorted(os.listdir(old.parent)) == ["busy", "old"]
    assert "new" not in git(repo, "branch")
    assert cli("status")["below_floor"]


def test_list_and_status_show_size_idle_time_and_unsaved_work(cli, repo):
    path = idle(cli, repo, "a", HOUR)
    (row,) = cli("list")
    assert row["size_bytes"] > row["reconstructible_bytes"] > 0
    assert HOUR <= row["idle_seconds"] < 2 * HOUR
    assert [each["item"] for each in row["unsaved"]] == [".env", "dist/"]
    _, out, _ = cli.run("status")
    assert "Maintenance: turned off" in out
    assert str(path) in out
    assert "2 ignored" in out


def test_a_mistake_in_the_users_config_names_the_file_and_the_nearest_key(cli, repo):
    cli.configure("[disk]\nidle_tl = '1h'")
    message = cli.refused("list")["message"]
    assert "workspace.toml" in message
    assert "idle_ttl" in message


@pytest.mark.slow
def test_one_background_process_tends_all_workspaces_until_it_is_stopped(cli, repo, monkeypatch):
    old = idle(cli, repo, "old", 2 * DAY)
    assert not cli("status")["maintenance"]["running"]
    monkeypatch.delenv("TREEYARD_BACKGROUND_MAINTENANCE")
    cli.create("one")
    pid = cli("status")["maintenance"]["pid"]
    cli.create("two")
    assert cli("status")["maintenance"]["pid"] == pid
    assert psutil.Process(pid).nice() == 19
    until(lambda: kept(old) == {".env", "dist/app.js"}, timeout=400)
    cli.enter(repo.parent / "other")
    assert exit_status(["down"]) == 0
    write(repo, {"treeyard.toml": "[repos.app]\ngates = {}"})
    monkeypatch.chdir(repo)
    assert exit_status(["down"]) == 0
    cli.capsys.readouterr()
    assert cli("status")["maintenance"]["pid"] == pid
    assert cli("stop")["stopped"]
    # At the lowest priority, it can take longer to exit than `stop` waits.
    until(lambda: not cli("status")["maintenance"]["running"])
    assert not cli("stop")["stopped"]


def test_below_the_floor_passes_back_off_until_there_is_room_again():
    schedule = Schedule()

    def passes(start, end, low):
        return [now for now in range(start, end, 30) if schedule.is_due(now, 300, low=low)]

    assert passes(0, 1200, low=True) == [0, 60, 180, 420, 720, 1020]
    assert passes(1200, 1500, low=False) == [1320]
    assert passes(1500, 1700, low=True) == [1500, 1560, 1680]


def test_workspaces_come_to_share_the_main_checkouts_data(cli, cow_volume):
    repo = cli.enter(cow_volume / "app")
    paths = [repo, cli.create("a"), cli.create("b")]
    for path in paths:
        write(path, NPM | {"node_modules/big": "x" * (1 << 20), ".env": "x" * (1 << 20)})
    assert cli("gc")["dedup_bytes"] == 2 << 20
    assert cli("gc")["dedup_bytes"] == 0
    status = cli("status")
    assert (status["dedup_bytes"], status["clone_support"]) == (2 << 20, "reflink")
