import os
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.support.repos import git
from tests.support.simulated_fleet import SimulatedFleet
from tests.workspace.harness import SETUP, WorkspaceHarness, sh
from tests.workspace.test_holding import HOOKS, start_worker
from tests.workspace.test_seeding import SOURCES
from treeyard.maintenance import DUTIES, run_duty
from treeyard.maintenance.duties import mirrors
from treeyard.templates.template import shared_templates
from treeyard.workspace.lifecycle import set_aside

DAY = 86400
ALWAYS_LOW = {"floor": "1000 TB"}


@pytest.fixture
def run(client):
    def run(host, name, **more):
        report = run_duty(name, host.settings, client.store, host.context.sandbox, **more)
        run.notes = [note.code for note in report.notes]
        return [(os.path.relpath(action.path, host.home.path), action.reason) for action in report.actions]

    return run


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def leave(host, task_id, script="true", idle=0):
    with host.claim(task_id) as workspace:
        sh(workspace, script)
    age(workspace.root / "workspace.json", idle)
    return workspace


@contextmanager
def shell_in(folder):
    with subprocess.Popen(["cat"], cwd=folder, stdin=subprocess.PIPE) as shell:
        yield
        assert shell.poll() is None


def test_recovery_releases_what_a_killed_worker_held_and_keeps_its_work(tmp_path, run):
    host = WorkspaceHarness(tmp_path, hooks=HOOKS)
    with start_worker(host) as worker:
        assert worker.stdout.readline()
        assert run(host, "recover") == []
        worker.kill()
    assert sorted(reason for _, reason in run(host, "recover")) == ["orphaned", "released", "released"]
    entries = (tmp_path / "ledger").read_text().split()
    assert sorted(e[1:] for e in entries if e[0] == "+") == sorted(e[1:] for e in entries if e[0] == "-")
    assert (os.listdir(host.home.scratch), os.listdir(host.home.workspaces)) == ([], ["one"])
    assert run(host, "recover") == []


def test_a_release_that_fails_is_tried_again_after_its_workspace_is_gone(tmp_path, run, capsys):
    host = WorkspaceHarness(tmp_path, hooks={"release": "rmdir server-up"})
    with host.sweep(host.target):
        pass
    assert (run(host, "recover"), run.notes) == ([], ["release_failed"])
    assert capsys.readouterr().out == "", "`gc --json` prints one document and nothing else"
    (tmp_path / "server-up").mkdir()
    assert [reason for _, reason in run(host, "recover")] == ["released"]


def test_workspaces_go_when_their_task_has_landed_or_lapsed_and_not_before(tmp_path, client, run):
    host, fleet = WorkspaceHarness(tmp_path, disk={"keep_failed": 0}), SimulatedFleet(client)
    fleet.add("landed")
    fleet.hand_over(fleet.claim())
    fleet.land_ready()
    fleet.add("failed")
    fleet.claim().fail("budget", "Spent.")
    for name in ("cancelled", "done", "visited", "queued"):
        fleet.add(name)
    client.cancel("cancelled")
    client.cancel("visited")
    client.done("done")
    for name in ("landed", "failed", "cancelled", "done", "visited", "queued"):
        leave(host, name, idle=90 * DAY)
    assert run(host, "recover") == [("workspaces/landed", "landed")]
    with shell_in(host.home.workspaces / "visited/work/src"):
        due = [(f"workspaces/{name}", "keep_failed") for name in ("cancelled", "done", "failed")]
        assert (run(host, "expire"), run.notes) == (due, ["in_use"])
    assert sorted(os.listdir(host.home.workspaces)) == ["queued", "visited"]
    assert len(run(host, "trash")) == 5, "four workspaces, and what was left in the landed one's checkout"
    assert os.listdir(host.home.trash) == []


def test_a_workspace_that_a_worker_holds_does_not_expire(tmp_path, run):
    host = WorkspaceHarness(tmp_path, disk={"keep_failed": 0})
    with host.claim("held"):
        assert run(host, "expire") == []
    assert run(host, "expire") == [("workspaces/held", "keep_failed")]


def test_keep_failed_counts_from_the_end_of_the_task_or_else_from_last_use(tmp_path, client, run):
    host = WorkspaceHarness(tmp_path)
    SimulatedFleet(client).add("just-cancelled")
    client.cancel("just-cancelled")
    leave(host, "just-cancelled", idle=90 * DAY)
    leave(host, "forgotten", idle=8 * DAY)
    leave(host, "forgotten-lately", idle=6 * DAY)
    leave(host, "superseded", idle=90 * DAY)
    with host.claim("superseded") as workspace:
        set_aside(workspace)
    assert run(host, "expire") == [("workspaces/forgotten", "keep_failed")]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bubblewrap", "none"])
def test_an_idle_workspace_loses_only_what_can_be_made_again_and_gets_it_back(tmp_path, run, kind):
    host = WorkspaceHarness(tmp_path, setup=SETUP, sandbox={"kind": kind})
    work = (
        "mkdir -p target src/target; touch target/CACHEDIR.TAG target/out; "
        "touch node_modules/x notes.local draft src/target/tracked; "
        "git checkout -q --detach; git add -f src/target; git commit -qm detached"
    )
    idle = leave(host, "idle", work, idle=2 * DAY)
    leave(host, "recent", work, idle=3600)
    visited = leave(host, "visited", work, idle=2 * DAY)
    leave(host, "running", work, idle=2 * DAY)
    with shell_in(visited.work), host.claim("running"):
        due = [(f"workspaces/idle/work/{name}", "idle_ttl") for name in ("node_modules", "target")]
        assert run(host, "evict", dry_run=True) == due
        assert (idle.work / "target/out").exists()
        assert run(host, "evict") == due
    with host.claim("idle") as back:
        script = "ls draft notes.local src/target/* >/dev/null; test ! -e target; git log -1 --format=%s"
        assert sh(back, f"cat node_modules/dep; {script}") == "one\ndetached"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bubblewrap", "none"])
def test_data_under_a_tools_name_and_a_nested_repo_outlast_eviction_and_a_new_setup(tmp_path, run, kind):
    host = WorkspaceHarness(tmp_path, setup=SETUP, sandbox={"kind": kind})
    work = "mkdir -p data/target; echo mine >data/target/labels; git init -q node_modules/fork"
    idle = leave(host, "idle", work, idle=2 * DAY)
    assert run(host, "evict") == []
    host.advance({"package.json": "two"})
    with host.claim("idle") as back:
        sh(back, "echo two >package.json")
        host.before_gates(back)
        assert sh(back, "cat node_modules/dep data/target/labels", "gate") == "two\nmine"
    assert list(idle.root.glob("displaced/*/node_modules/fork/.git/HEAD"))


@pytest.mark.slow
def test_below_the_floor_the_cheapest_losses_come_first_and_a_template_in_use_stays(tmp_path, client, run):
    host = WorkspaceHarness(tmp_path, setup=SETUP, disk=ALWAYS_LOW)
    build = (
        "mkdir -p target/debug/incremental; cd target/debug; touch ../CACHEDIR.TAG .cargo-lock incremental/a"
    )
    for name, idle in (("old", 7200), ("older", 9000), ("fresh", 60)):
        leave(host, name, build, idle)
    unused = shared_templates(host.home)[0].folder.name
    host.advance({"package.json": "two"})
    with host.claim("running") as running:
        run(host, "trash")
        (spare,) = host.home.spares.iterdir()
        evicted = run(host, "evict")
        assert [reason for _, reason in evicted[:2]] == ["spare", "trash"]
        assert not spare.exists()
        assert evicted[2:] == [
            ("workspaces/older/work/target/debug/incremental", "incremental"),
            ("workspaces/old/work/target/debug/incremental", "incremental"),
            ("workspaces/older/work/target", "floor"),
            ("workspaces/old/work/target", "floor"),
            (f"templates/{unused}", "template"),
        ]
        assert (run.notes, sh(running, "cat node_modules/dep")) == (["disk_budget"], "two")
    assert {each.name: each.value for each in client.metrics().counters}["evicted_bytes"] > 0


def test_warm_outputs_follow_the_target_without_another_setup(tmp_path, run):
    host = WorkspaceHarness(
        tmp_path, SOURCES, setup="mkdir node_modules; date +%N >node_modules/id", warm="sh build"
    )
    with host.claim("first") as workspace:
        installed = sh(workspace, "cat node_modules/id")
    assert run(host, "refresh") == []
    before = host.target
    host.advance({"src/b.txt": "new\n"})
    assert [reason for _, reason in run(host, "refresh")] == ["refreshed"]
    with host.claim("second") as workspace:
        assert sh(workspace, "sh build; cat node_modules/id target/b.txt") == f"{installed}\nnew"
    with host.sweep(before):
        assert before[:10] in host.seeding.why
    for template in shared_templates(host.home):
        age(template.folder / "template.json", 2 * DAY)
    run(host, "templates")
    assert [template.manifest.commit for template in shared_templates(host.home)] == [host.target]


def test_a_template_that_a_power_cut_may_have_torn_is_not_used(tmp_path, run, monkeypatch):
    host = WorkspaceHarness(tmp_path, setup=SETUP)
    leave(host, "one")
    with monkeypatch.context() as rebooted:
        rebooted.setattr("psutil.boot_time", time.time)
        assert [reason for _, reason in run(host, "templates")] == ["unsynced"]
    leave(host, "one", "cat node_modules/dep")
    run(host, "templates")
    monkeypatch.setattr("psutil.boot_time", time.time)
    leave(host, "two")
    assert host.setups == 2


def test_a_mirror_drops_rewound_commits_only_once_no_workspace_could_borrow_them(tmp_path, run, monkeypatch):
    monkeypatch.setattr(mirrors, "LONGEST", 0)
    monkeypatch.setattr(mirrors, "GRACE", 2)  # Git dates objects in whole seconds.
    host = WorkspaceHarness(tmp_path)
    base, mirror = host.target, host.context.mirror
    run(host, "mirrors")
    workspace = leave(host, "one")
    merged = host.advance({"src/later.txt": "later\n"})
    leave(host, "one", f"git merge -q {merged}")
    git(host.source, "reset", "-q", "--hard", base)
    mirror.fetch_target()

    def collect():
        ledger = mirror.path / "repacks.json"
        for _ in range(2):
            run(host, "mirrors")
            # As if the next run came a minute later.
            *earlier, last = mirrors.Repacks.load(ledger).started
            mirrors.Repacks(started=(*earlier, last + 60)).save(ledger)
            monkeypatch.setattr(time, "time", lambda: last + 61)  # noqa: B023

    collect()
    assert git(workspace.work, "show", "HEAD:src/later.txt") == "later"
    workspace.root.rename(tmp_path / "gone")
    collect()
    assert not mirror.git.attempt("cat-file", "-e", merged).ok
    git(mirror.path, "fsck", "--no-dangling")


def test_the_mirror_of_a_repo_that_left_the_config_stays_while_a_workspace_borrows_from_it(tmp_path, run):
    host = WorkspaceHarness(tmp_path)
    workspace, mirror = leave(host, "one"), host.context.mirror.path
    for path in (mirror, *mirror.iterdir()):
        age(path, 90 * DAY)
    host.settings = host.settings.model_copy(update={"repos": {}})
    assert run(host, "mirrors") == []
    workspace.root.rename(tmp_path / "gone")
    assert run(host, "mirrors") == [(f"mirrors/{mirror.name}", "unconfigured")]


def test_logs_go_once_keep_logs_has_passed_since_their_task_ended(tmp_path, client, run):
    host, fleet = WorkspaceHarness(tmp_path), SimulatedFleet(client)
    for name in ("ended", "waiting"):
        fleet.add(name)
        (host.home.logs / name).mkdir()
        (host.home.logs / name / "task.log").write_text("text")
    client.cancel("ended")
    assert run(host, "logs") == []
    host.settings = host.settings.model_copy(update={"keep_logs": 0})
    assert run(host, "logs") == [("logs/ended", "keep_logs")]
    assert os.listdir(host.home.logs) == ["waiting"]


def test_a_dry_run_of_every_duty_deletes_nothing(tmp_path, run):
    disk = {"keep_failed": 0, "idle_ttl": 0, **ALWAYS_LOW}
    host = WorkspaceHarness(tmp_path, setup=SETUP, disk=disk, hooks={"release": "false"})
    leave(host, "one", "mkdir target; touch target/CACHEDIR.TAG", idle=DAY)

    def files():
        return {path for path in host.home.path.rglob("*") if not {"run", "outbox"} & set(path.parts)}

    before = files() | {host.home.logs}
    reasons = {reason for duty in DUTIES for _, reason in run(host, duty.name, dry_run=True)}
    assert reasons >= {"released", "keep_failed", "trash", "idle_ttl", "template"}
    assert files() >= before
