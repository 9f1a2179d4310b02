"""`shell`, and gating what it leaves with `retry --no-agent`."""

import fcntl
import os
import select
import shutil
import signal
import struct
import subprocess
import termios
from contextlib import contextmanager

import pytest

from tests.support.repos import commit, git
from tests.support.waiting import until
from tests.support.yard import TREEYARD
from tests.takeover.conftest import SECRET, failed
from treeyard.maintenance import run_duty
from treeyard.sandbox import open_sandbox
from treeyard.takeover.escapes import EscapeFilter

SETUP = {"setup": "mkdir deps; echo installed > deps/tool", "reconstructible": ["deps"]}
KINDS = pytest.mark.parametrize("kind", ["bubblewrap", "none"])


def sh(yard, script, *options, **how):
    return yard.cli("shell", "t", *options, "--", "sh", "-ec", script, **how)


def duties(yard, *names):
    for name in names:
        run_duty(name, yard.settings, yard.client.store, open_sandbox(yard.settings))


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor, self.process, self.seen, self._read_to = descriptor, process, b"", 0

    def type(self, keys, then):
        os.write(self.descriptor, keys.encode())

        def shown():
            while select.select([self.descriptor], [], [], 0)[0]:
                self.seen += os.read(self.descriptor, 4096)
            return self.seen.find(then.encode(), self._read_to) + 1

        self._read_to = until(shown, what=then)


@contextmanager
def in_a_terminal(yard, *args):
    ours, theirs = os.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 30, 90, 0, 0))
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(["setsid", "-c", *TREEYARD, *args], env=yard.env, **streams) as process:
        terminal = Terminal(ours, process)
        try:
            yield terminal
        finally:
            print(terminal.seen.decode(errors="replace"))
            process.terminate()
    os.close(ours)
    os.close(theirs)


@pytest.mark.slow
def test_an_edit_by_hand_is_gated_with_every_check_and_no_agent(yard):
    failed(yard, script=f"echo BAD >> a.txt; echo ran >> {yard.shared}/runs")
    for edit, code in ((f"echo {SECRET} > a.txt", "secret"), ("echo BAD > a.txt", "gate_failed")):
        assert "--no-agent" in sh(yard, edit).stderr
        yard.cli("retry", "t", "--no-agent")
        assert yard.wait("t").reason.code == code
    sh(yard, "test ! -e dropping.txt; echo good > a.txt")
    yard.client.retry("t", no_agent=True)
    assert yard.wait("t").state == "landed"
    assert (yard.show("a.txt"), yard.files()) == ("good", [".gitignore", "a.txt", "b.txt"])
    assert (yard.shared / "runs").read_text() == "ran\n"
    assert not (yard.home / "workspaces/t").exists()


@pytest.mark.slow
@KINDS
def test_a_command_has_dependencies_its_streams_and_its_status_but_no_key(make, kind):
    yard = make(repo=SETUP, sandbox={"kind": kind}, disk={"floor": 0, "idle_ttl": 0})
    failed(yard)
    duties(yard, "evict", "templates", "trash")
    assert not (yard.home / "workspaces/t/work/deps").exists()

    script = 'cat deps/tool -; echo "key: $AGENT_KEY" >&2; exit 7'
    argv = [*TREEYARD, "shell", "t", "--", "sh", "-c", script]
    typed = os.urandom(300_000)
    done = subprocess.run(argv, env=yard.env, input=typed, capture_output=True)
    assert (done.returncode, done.stderr) == (7, b"key: \n")
    assert done.stdout == b"installed\n" + typed
    assert not yard.client.get("t").stays


@pytest.mark.slow
@KINDS
def test_a_terminal_of_its_own_has_job_control_and_is_put_back(make, kind):
    yard = make(sandbox={"kind": kind})
    failed(yard)
    with in_a_terminal(yard, "shell", "t") as terminal:
        before = termios.tcgetattr(terminal.descriptor)
        terminal.type("", then="(t) ")
        terminal.type("stty size\r", then="30 90")
        fcntl.ioctl(terminal.descriptor, termios.TIOCSWINSZ, struct.pack("4H", 40, 100, 0, 0))
        terminal.type("until stty size | grep -q 100; do :; done; stty size\r", then="40 100")
        terminal.type("sh -c 'echo be$0; exec sleep 99' gun\r", then="begun")
        terminal.type("\x1a", then="Stopped")
        terminal.type("kill -9 %1; sh -c 'echo a$0; exec sleep 99' gain\r", then="again")
        terminal.type("\x03", then="(t) ")
        terminal.type("printf '\\33[6n\\33]52;c;?\\7status %s' $?\r", then="status 130")
        terminal.type("echo good > a.txt; exit 3\r", then="--no-agent")
        assert terminal.process.wait(30) == 3
        assert termios.tcgetattr(terminal.descriptor) == before
    assert b"\x1b[6n" not in terminal.seen
    assert b"\x1b]" not in terminal.seen


@pytest.mark.slow
def test_nothing_else_enters_while_it_is_open_and_a_kill_loses_no_edit(make, second_host):
    yard = make(disk={"floor": 0, "keep_failed": 0})
    failed(yard)
    with in_a_terminal(yard, "shell", "t") as terminal:
        terminal.type("", then="(t) ")
        terminal.type("echo good > a.txt; echo sa''ved\r", then="saved")
        duties(yard, "expire")
        assert "shell open already" in sh(yard, "true", status=1).stderr
        yard.client.retry("t", no_agent=True)
        assert not second_host(yard).run_task()
        assert "shell" in yard.wait_for_reason("t", "workspace_busy").reason.message
        terminal.process.send_signal(signal.SIGKILL)
    assert yard.wait("t").state == "landed"
    assert yard.show("a.txt") == "good"


@pytest.mark.slow
def test_edits_that_a_landing_left_out_are_kept(yard):
    yard.add("t", "echo theirs > a.txt", approve=True)
    yard.wait("t", "review")
    assert "not in the change that is in review" in sh(yard, "echo mine > b.txt").stderr
    yard.client.approve("t")
    yard.wait("t")
    duties(yard, "recover")
    yard.cli("checkout", "t")
    assert (yard.show("b.txt"), git(yard.checkout, "show", "treeyard/t:b.txt")) == ("b", "mine")


@pytest.mark.slow
def test_a_workspace_that_is_elsewhere_or_gone_is_rebuilt_from_the_candidate(yard, second_host):
    laptop = second_host(yard)
    yard.add("t", "echo theirs > a.txt", approve=True)
    assert "No work on t has begun" in sh(yard, "true", status=1).stderr
    yard.wait("t", "review")
    shutil.rmtree(yard.home / "workspaces/t")
    assert "from its candidate" in sh(yard, "grep -q theirs a.txt").stderr

    assert "--rebuild" in sh(laptop, "true", status=1).stderr
    sh(laptop, "echo mine >> a.txt", "--rebuild")
    yard.client.retry("t", no_agent=True)
    assert not yard.run_task()
    laptop.wait("t", "review")
    yard.client.approve("t")
    yard.wait("t")
    assert yard.show("a.txt") == "theirs\nmine"


@pytest.mark.slow
@pytest.mark.parametrize("resolution", ["git add b.txt", "echo both > b.txt"])
def test_a_conflict_with_no_markers_lands_only_once_it_is_resolved(yard, resolution):
    failed(yard, script="echo kept > b.txt; exit 1")
    for change in ({"b.txt": None}, {"c.txt": "c\n"}):
        commit(yard.checkout, change)
        git(yard.checkout, "push", "-q", "origin", "main")
        yard.client.retry("t", no_agent=True)
        assert yard.wait("t").reason.code == "conflict"
    sh(yard, resolution)
    yard.client.retry("t", no_agent=True)
    assert yard.wait("t").state == "landed"
    assert yard.files() == [".gitignore", "a.txt", "b.txt", "c.txt"]


@pytest.mark.parametrize(
    "asks",
    [
        "\x1b[6n",
        "\x1b[c",
        "\x1b[21t",
        "\x1bZ",
        "\x05",
        "\x9b",
        "\x1b]52;c;?\x07",
        "\x1bP$qm\x1b\\",
        "\x1b[?1004h",
    ],
)
def test_what_a_terminal_would_answer_is_dropped_however_it_is_split(asks):
    drawn = "\x1b[1;31mré\x1b[0m\r\n\x1b[2J"
    data = f"{drawn}{asks}{drawn}".encode()
    for cut in range(len(data)):
        escapes = EscapeFilter()
        assert escapes(data[:cut]) + escapes(data[cut:]) == 2 * drawn.encode()


def test_dropping_one_sequence_does_not_make_another_and_modes_are_undone():
    escapes = EscapeFilter()
    assert b"\x1b" not in escapes(b"\x1b\x05[6n\x1b\x1b[c[6n\x1b[6\x05n.")
    assert escapes(b"\x1b[?1049;1004h\x1b[?25l\x1b[?25h") == b"\x1b[?1049h\x1b[?25l\x1b[?25h"
    assert escapes.undoing() == b"\x1b[?1049l"
