"""Locks, checkouts, hooks and ports."""

import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.repos import git
from tests.support.waiting import until
from tests.workspace.harness import FILES, WorkspaceHarness, sh
from treeyard.base.faults import MustWait, Transient
from treeyard.base.lease_guard import LeaseGuard
from treeyard.base.locks import try_lock
from treeyard.base.secrecy import secrets_in
from treeyard.disk.transfer import throw_away
from treeyard.hooks.env_file import parse_values
from treeyard.hooks.run import run_hook
from treeyard.workspace import lifecycle, task_workspace
from treeyard.workspace.checkout import check_out
from treeyard.workspace.lifecycle import discard_landed, set_aside
from treeyard.workspace.resources import acquire, release
from treeyard_queue.task import Task

HOOKS = {
    "acquire": 'echo "+$TREEYARD_TASK_ID" >>ledger; echo "DB=$TREEYARD_WORKSPACE_ID"',
    "release": 'test "$DB" = "$TREEYARD_WORKSPACE_ID"; echo "-$TREEYARD_TASK_ID" >>ledger',
}
WORKER = """
import sys, time
from pathlib import Path
from treeyard.base.lease_guard import LeaseGuard
from treeyard.sandbox import open_sandbox
from treeyard.settings import load_settings
from treeyard.workspace import *
from treeyard.workspace.checkout import check_out
from treeyard.workspace.resources import acquire
settings = load_settings(Path(sys.argv[1]))
context = RepoContext(settings, "app", open_sandbox(settings))
commit = context.mirror.fetch_target()
with task_workspace(context, "one", LeaseGuard()) as workspace, scratch_workspace(context, commit, LeaseGuard()):
    check_out(workspace, commit, "treeyard/one")
    acquire(workspace)
    print("holding", flush=True)
    sys.stdin.read()
"""


def start_worker(host):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", WORKER, host.config], **pipes)


def ledger(host):
    return [line for line in (host.folder / "ledger").read_text().split() if "scratch" not in line]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(lifecycle, "COURTESY_SECONDS", 0)
    monkeypatch.setattr(lifecycle, "PATIENCE_SECONDS", 0.1)


def test_a_frozen_worker_is_killed_for_its_workspace_unless_the_claimant_is_stale_too(
    tmp_path, monkeypatch, impatient
):
    host = WorkspaceHarness(tmp_path, hooks=HOOKS)
    (tmp_path / "deadline").write_text("1.0")
    with start_worker(host) as worker:
        try:
            assert worker.stdout.readline()
            worker.send_signal(signal.SIGSTOP)
            with pytest.raises(MustWait), host.claim("one", LeaseGuard(deadline_file=tmp_path / "deadline")):
                pass
            assert worker.poll() is None
            monkeypatch.setattr(lifecycle, "PATIENCE_SECONDS", 60)
            with host.claim("one"):
                assert worker.wait(60) == -signal.SIGKILL
        finally:
            worker.kill()
    assert ledger(host) == ["+one", "-one", "+one", "-one"]


def test_a_task_waits_for_maintenance(tmp_path, impatient):
    host = WorkspaceHarness(tmp_path)
    with try_lock(host.home, host.home.workspaces / "one"), pytest.raises(MustWait) as wait, host.claim():
        pass
    assert wait.value.code == "workspace_busy"


def test_the_lock_outlives_the_folder_and_has_one_holder_at_a_time(tmp_path):
    host, inside = WorkspaceHarness(tmp_path), []
    root = host.home.workspaces / "one"

    def contend(_):
        for _ in range(200):
            if lock := try_lock(host.home, root):
                with lock:
                    root.mkdir()
                    inside.append(1)
                    root.rmdir()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(contend, range(4)))
    assert inside
    with host.claim() as workspace:
        throw_away(host.home, workspace.root)
        assert try_lock(host.home, root) is None
    assert list((host.home.run / "locks").iterdir()) == []


def test_a_landed_workspace_goes_at_once_unless_it_is_held(tmp_path):
    task = Task(id="one", title="one", state="merging", branch="treeyard/one", workspace="kept")
    host = WorkspaceHarness(tmp_path)
    with host.claim() as workspace:
        assert not discard_landed(host.home, task)
    assert discard_landed(host.home, task)
    assert not workspace.root.exists()
    assert not discard_landed(host.home, task)


def test_a_workspace_that_is_set_aside_stays_whole(tmp_path):
    host = WorkspaceHarness(tmp_path)
    with host.claim() as workspace:
        sh(workspace, "git commit -q --allow-empty -m mine; touch draft")
        aside = set_aside(workspace)
        check_out(workspace, host.target, "treeyard/one")
        assert sh(workspace, "git status --porcelain; git log --format=%s") == "base"
    assert git(aside / "work", "log", "--format=%s") == "mine\nbase"
    assert git(aside / "work", "status", "--porcelain") == "?? draft"


def test_a_checkout_that_was_cut_short_starts_afresh_and_a_finished_one_is_kept(tmp_path):
    host = WorkspaceHarness(tmp_path)
    with host.claim() as workspace:
        sh(workspace, "touch ../git/index.lock; echo half >src/a.txt")
    (workspace.root / "workspace.json").unlink()
    with host.claim() as workspace:
        assert sh(workspace, "git status --porcelain; git commit -q --allow-empty -m mine") == ""
    with host.claim() as workspace:
        assert sh(workspace, "git log -1 --format=%s") == "mine"


def test_what_acquire_prints_reaches_commands_and_env_test_but_not_the_change(tmp_path):
    acquire = "echo CREATE DATABASE; echo 'DB_PASSWORD=hunter-2222'; echo 'NOTE=a $b'"
    host = WorkspaceHarness(tmp_path, hooks={"acquire": acquire})
    with host.claim() as workspace:
        assert sh(workspace, 'echo "$PORT $DB_PASSWORD $NOTE"', "gate") == "3000 *** a $b"
        assert sh(workspace, 'unset NOTE; . ./.env.test; echo "$NOTE"; git status --porcelain') == "a $b"
        secret = parse_values((workspace.work / ".env.test").read_bytes())["TREEYARD_SECRET"]
        assert set(workspace.secrets) == {secret, "hunter-2222"}
    with host.claim("one") as again, host.claim("two") as other:
        assert secret in again.secrets
        assert secret not in other.secrets


def test_a_tracked_env_test_is_never_overwritten(tmp_path):
    host = WorkspaceHarness(tmp_path, FILES | {".env.test": "OURS=1\n"})
    with host.claim() as workspace:
        assert sh(workspace, "cat .env.test; rm .env.test") == "OURS=1"
    with host.claim() as workspace:
        assert not (workspace.work / ".env.test").exists()


def test_release_runs_once_whether_the_claim_ends_well_or_badly(tmp_path):
    host = WorkspaceHarness(tmp_path, hooks=HOOKS)
    with host.claim("good") as workspace:
        acquire(workspace)
        release(workspace)
    with pytest.raises(ZeroDivisionError), host.claim("bad"):
        _ = 1 / 0
    assert ledger(host) == ["+good", "-good", "+bad", "-bad"]


def test_a_failing_acquire_is_a_passing_fault_and_is_released(tmp_path):
    host = WorkspaceHarness(
        tmp_path, hooks={**HOOKS, "acquire": HOOKS["acquire"] + "; echo no server >&2; exit 1"}
    )
    with pytest.raises(Transient, match="no server"), host.claim():
        pass
    assert ledger(host) == ["+one", "-one"]


def test_release_waits_for_an_acquire_whose_worker_died(tmp_path):
    slow = "case $TREEYARD_TASK_ID in one) mkdir begun && until rmdir go; do sleep 0.05; done;; esac; "
    host = WorkspaceHarness(tmp_path, hooks={**HOOKS, "acquire": slow + HOOKS["acquire"]})
    with start_worker(host) as worker:
        until((tmp_path / "begun").exists)
        worker.kill()
    with task_workspace(host.context, "one", LeaseGuard()) as workspace, ThreadPoolExecutor() as pool:
        released = pool.submit(release, workspace)
        (tmp_path / "go").mkdir()
        released.result()
    assert ledger(host) == ["+one", "-one"]


def test_a_hook_that_is_missing_or_hangs_is_a_result(tmp_path):
    assert run_hook(("./absent",), tmp_path, {}, timeout=60).status == 127
    assert run_hook("sleep 600", tmp_path, {}, timeout=0.1).timed_out


def test_workspaces_on_the_hosts_network_get_blocks_of_their_own_even_across_homes(tmp_path):
    here, there = (WorkspaceHarness(tmp_path / name, sandbox={"kind": "none"}) for name in "ab")
    with here.claim("one") as a, here.claim("two") as b, there.claim("one") as c:
        ports = [int(sh(workspace, "echo $PORT")) for workspace in (a, b, c)]
        assert len({port // 20 for port in ports}) == 3
        with socket.socket() as listener:
            listener.bind(("127.0.0.1", ports[0]))


def test_hook_output_is_read_as_people_write_it():
    written = b'\xef\xbb\xbfA=1\r\n\r\n# B=2\r\n  export C = "x y" \r\nCREATE ROLE\r\nD=\r\nE=a=b'
    assert parse_values(written) == {"A": "1", "C": "x y", "D": "", "E": "a=b"}


def test_only_values_that_could_be_secrets_are_treated_as_such():
    plain = {"NODE_ENV": "production", "INDEX": "https://packages.example.invalid/simple", "KEY": "1"}
    assert secrets_in(plain | {"LICENSE": "k9-Qw81-zz"}, "setup") == {"k9-Qw81-zz"}
    url = "postgres://u:9f8e7d6c5b@localhost/db"
    values = {"URL": url, "STOCK": "postgres://postgres:postgres@localhost/x", "NAME": "ty_one_1234"}
    assert secrets_in(values, "hook") == {url, "9f8e7d6c5b"}
