import fcntl
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.sandbox.harness import keeper_of, set_deadline
from tests.support.processes import alive
from tests.support.waiting import until
from treeyard.base.faults import Stopped, Transient
from treeyard.base.lease_guard import LeaseGuard

TWO = "setsid sleep 600 & : > ready; until [ -e go ]; do sleep 0.02; done; echo done"
STUBBORN = "trap '' TERM; setsid sleep 600 & : > ready; wait"
WORKER = """
import fcntl, sys
from pathlib import Path
from tests.sandbox.harness import SandboxHarness
from treeyard.base.lease_guard import LeaseGuard

folder = Path(sys.argv[1])
with open(folder / "lock", "w") as lock:
    fcntl.flock(lock, fcntl.LOCK_EX)
    guard = LeaseGuard(deadline_file=folder / "deadline", locks=(lock.fileno(),))
    ran = SandboxHarness(folder, sys.argv[2]).run(sys.argv[3], guard, stall_timeout=float(sys.argv[4]))
print(ran.exit.cause, ran.text)
"""


@contextmanager
def worker(harness, script, stall_timeout=600):
    set_deadline(harness.folder / "deadline", 600)
    argv = [
        sys.executable,
        "-c",
        WORKER,
        harness.folder,
        harness.settings.sandbox.kind,
        script,
        str(stall_timeout),
    ]
    with subprocess.Popen(argv, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True) as child:
        try:
            harness.wait_for("ready")
            yield child
        finally:
            child.kill()


def all_suspended(harness):
    try:
        # A shell waits uninterruptibly for a child that was stopped between vfork and exec.
        states = [one.status() for one in harness.processes()]
    except psutil.NoSuchProcess:
        return False
    return states.count("stopped") >= 2 and set(states) <= {"stopped", "disk-sleep"}


def is_free(path):
    with path.open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@pytest.mark.slow
def test_a_frozen_workers_command_is_suspended_and_goes_on_with_a_new_deadline(harness):
    # The stall timeout runs while the sandbox starts, which takes long on a busy machine.
    with worker(harness, TWO, stall_timeout=6) as child:
        child.send_signal(signal.SIGSTOP)
        set_deadline(harness.folder / "deadline", 0.1)
        until(lambda: all_suspended(harness))
        time.sleep(6.1)  # Longer than the stall timeout, which must not count it.
        child.send_signal(signal.SIGCONT)
        set_deadline(harness.folder / "deadline", 600)
        until(lambda: not all_suspended(harness))
        (harness.work / "go").touch()
        assert child.communicate()[0].split() == ["exited", "done"]


def test_nothing_starts_while_the_deadline_is_past(harness):
    deadline = harness.folder / "deadline"
    set_deadline(deadline, -1)
    with harness.running(": > ready", LeaseGuard(deadline_file=deadline)) as ran:
        with pytest.raises(TimeoutError):
            ran.result(0.4)
        assert not (harness.work / "ready").exists()
        set_deadline(deadline, 600)
        assert ran.result().exit.ok


def test_a_command_whose_lease_is_lost_never_runs_again(harness):
    guard = LeaseGuard(deadline_file=harness.folder / "deadline")
    set_deadline(guard.deadline_file, 600)
    with harness.running(f"trap ': > woke' TERM CONT; {TWO}", guard) as ran:
        harness.wait_for("ready")
        set_deadline(guard.deadline_file, -1)
        until(lambda: all_suspended(harness))
        guard.stop.set()
        with pytest.raises(Stopped):
            ran.result()
    assert not (harness.work / "woke").exists()
    assert not harness.processes()


@pytest.mark.slow
def test_a_killed_workers_locks_are_held_until_its_command_is_gone(harness):
    with worker(harness, STUBBORN) as child:
        assert harness.processes()
        child.kill()
        until(lambda: is_free(harness.folder / "lock"))
        assert not harness.processes()


def test_the_command_cannot_reach_the_locks(harness):
    with (harness.folder / "the-lock").open("w") as lock:
        assert "the-lock" not in harness.says("ls -l /proc/$$/fd", guard=LeaseGuard(locks=(lock.fileno(),)))


def test_a_command_dies_with_its_keeper(harness):
    with harness.running("(setsid env -i sleep 600 &); env -i sleep 600 & : > ready; wait") as ran:
        harness.wait_for("ready")
        keeper = keeper_of(os.getpid())
        others = keeper.children(recursive=True)
        keeper.kill()
        with pytest.raises(Transient, match="killed"):
            ran.result()
        until(lambda: not harness.processes())
        until(lambda: not alive(others))


def test_when_worker_and_keeper_both_die_nothing_runs_beside_the_next_command(harness):
    with worker(harness, "setsid sleep 600 & : > ready; wait") as child:
        child.send_signal(signal.SIGSTOP)
        keeper_of(child.pid).kill()
        child.kill()
        child.wait()
        until(lambda: is_free(harness.folder / "lock"))
        harness.says("true")
        assert not harness.processes()
