"""A git that hangs ends with its job, and a stall is told from a slow transfer."""

import itertools
import os
import select
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.processes import alive
from tests.support.repos import commit, git, make_repo
from tests.support.waiting import until
from treeyard.base.current_job import CurrentJob, working_for
from treeyard.base.faults import Stopped
from treeyard.base.locks import hold
from treeyard.git import turns, watch
from treeyard.git.repository import Repository
from treeyard.git.traffic import Traffic, traffic_of


@pytest.fixture(autouse=True)
def _short_patience(monkeypatch):
    for name, seconds in {"STALL": 0.8, "WORTH_SHOWING": 0.3, "GRACE": 0, "_LOOK_EVERY": 0.1}.items():
        monkeypatch.setattr(watch, name, seconds)


@pytest.fixture
def silent():
    """A server that takes connections, and says nothing."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        yield server


def url_of(server, scheme="git"):
    return f"{scheme}://127.0.0.1:{server.getsockname()[1]}/app"


def hangs_up(connection):
    connection.settimeout(10)
    with connection, suppress(ConnectionResetError):
        while connection.recv(4096):
            pass
    return True


def busy_until(monkeypatch, condition):
    """On a busy machine, a git that is only starting can look stalled. Show it as moving until `condition()`."""
    made_up = itertools.count(1)
    monkeypatch.setattr(
        watch, "traffic_of", lambda pid: traffic_of(pid) if condition() else Traffic(-next(made_up))
    )


def is_readable(source):
    return bool(select.select([source], [], [], 0)[0])


def bare(tmp_path):
    git(tmp_path, "init", "-q", "--bare", "copy")
    return Repository(tmp_path / "copy", operator_config=True, env={"no_proxy": "*"})


@pytest.mark.parametrize(
    "scheme", ["git", *(pytest.param(each, marks=pytest.mark.slow) for each in ("http", "https", "ssh"))]
)
def test_a_stall_is_shown_and_then_given_up(tmp_path, silent, scheme, monkeypatch):
    shown, taken = [], []

    def has_spoken():
        if is_readable(silent):
            taken.append(silent.accept()[0])
        return taken and is_readable(taken[0])

    busy_until(monkeypatch, has_spoken)
    ssh = {"GIT_SSH_COMMAND": "ssh -F /dev/null -o BatchMode=yes"}
    with working_for(CurrentJob(record_wait=shown.append)), pytest.raises(watch.RemoteSilent):
        bare(tmp_path).attempt("-c", "gc.auto=0", "fetch", url_of(silent, scheme), env=ssh)
    assert [reason and reason[0] for reason in shown] == ["remote_unreachable", None]
    assert hangs_up(taken[0])


@pytest.mark.slow
def test_a_local_source_that_hangs_is_given_up_with_all_that_git_started(tmp_path, monkeypatch):
    source, pid = make_repo(tmp_path / "source"), tmp_path / "pid"
    stubborn = f"--upload-pack=trap '' TERM; echo $$ >{pid}; exec sleep 600 #"
    busy_until(monkeypatch, lambda: pid.exists() and pid.read_text())
    with pytest.raises(watch.RemoteSilent):
        bare(tmp_path).attempt("fetch", stubborn, source)
    with suppress(psutil.NoSuchProcess):
        left = psutil.Process(int(pid.read_text()))
        until(lambda: not alive([left]))


@pytest.mark.slow
def test_a_slow_transfer_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "STALL", 1.2)
    source = make_repo(tmp_path / "source")
    tip = commit(source, {"noise": os.urandom(8000).hex()}, "noise")
    drip = tmp_path / "drip.py"
    drip.write_text("import os, time\nwhile data := os.read(0, 400):\n  os.write(1, data); time.sleep(0.1)")
    slowly = f'--upload-pack=f() {{ git upload-pack "$1" | {sys.executable} -IS {drip}; }}; f'
    copy = bare(tmp_path)
    copy("fetch", slowly, source, "main:main")
    assert copy("rev-parse", "main").text == tip


def test_what_a_process_takes_with_recv_counts_as_traffic(silent):
    script = (
        f"import socket; s = socket.create_connection({silent.getsockname()})\nwhile s.recv(9): s.send(b'.')"
    )
    with subprocess.Popen([sys.executable, "-IS", "-c", script]) as child, silent.accept()[0] as connection:

        def exchange():
            connection.send(b"12345")
            connection.recv(1)
            return traffic_of(child.pid).bytes

        assert exchange() < exchange()


def test_a_job_that_is_called_off_ends_its_git(tmp_path, silent, monkeypatch):
    monkeypatch.setattr(watch, "STALL", 600)
    job, taken = CurrentJob(), []
    threading.Thread(target=lambda: (taken.append(silent.accept()[0]), job.stop.set())).start()
    with working_for(job), pytest.raises(Stopped):
        bare(tmp_path).attempt("ls-remote", url_of(silent))
    assert hangs_up(taken[0])


def test_git_does_not_outlive_a_job_that_is_killed(tmp_path, silent):
    script = (
        "import pathlib; from treeyard.git.repository import Repository\n"
        f"Repository(pathlib.Path('.')).attempt('ls-remote', '{url_of(silent)}')"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as job:
        connection = silent.accept()[0]
        until(lambda: len(psutil.Process(job.pid).children()) == 2, what="git and its tether")
        job.kill()
    assert hangs_up(connection)


def test_a_wait_for_the_mirror_is_shown_and_can_be_called_off(tmp_path):
    shown, stop = [], threading.Event()
    job = CurrentJob(stop, lambda reason: (shown.append(reason and reason[0]), stop.set()))
    with hold(tmp_path / "lock"), working_for(job), pytest.raises(Stopped):
        turns.wait_for_turn(tmp_path / "lock")
    assert shown == ["mirror_busy", None]


def test_after_a_stall_one_job_at_a_time_tries_again(tmp_path, monkeypatch):
    lock = tmp_path / "mirror.lock"

    def fetch():
        with turns.turn_to_fetch(lock):
            return "fetched"

    with pytest.raises(watch.RemoteSilent), turns.turn_to_fetch(lock):
        raise watch.RemoteSilent("silence")
    with pytest.raises(watch.RemoteSilent):
        fetch()
    monkeypatch.setattr(turns, "REST", 0)
    with hold(lock), pytest.raises(watch.RemoteSilent):
        fetch()
    assert fetch() == "fetched"
    threading.Timer(0.05, hold(lock).close).start()
    assert fetch() == "fetched"


@pytest.mark.slow
def test_a_task_says_that_its_remote_is_silent_and_then_gives_up_its_slot(
    make_inline_yard, silent, monkeypatch
):
    monkeypatch.setattr(watch, "STALL", 600)
    yard = make_inline_yard(repo={"url": url_of(silent)})
    yard.add("stuck", "true")
    job = threading.Thread(target=yard.run_task)
    job.start()

    def blockers():
        status = yard.client.status()
        return status.slots.in_use and [each.code for each in status.blockers]

    try:
        assert until(blockers) == ["remote_unreachable"]
    finally:
        monkeypatch.setattr(watch, "STALL", 1.5)
    job.join()
    task = yard.client.get("stuck")
    assert (task.state, task.attempt, task.reason.code) == ("queued", 1, "remote_unreachable")
    assert "heard nothing" in task.reason.message
    assert task.reason.resumes_at.timestamp() > time.time() + turns.REST / 2


@pytest.mark.slow
def test_cancel_frees_the_slot_and_down_leaves_no_git(make_yard, silent):
    yard = make_yard(workers=1, drain_timeout=0)
    yard.config["repos"]["silent"] = {"url": url_of(silent), "gates": {}}
    yard.save()
    yard.up()
    yard.add("stuck", "true", repo="silent")
    connection = silent.accept()[0]
    yard.client.cancel("stuck")
    assert hangs_up(connection)
    assert yard.run("fine", "touch a", repo="app").state == "landed"

    yard.add("again", "true", repo="silent")
    connection = silent.accept()[0]
    yard.cli("down")
    assert hangs_up(connection)
    assert yard.client.history("again")[-1].reason.code == "handed_back"
