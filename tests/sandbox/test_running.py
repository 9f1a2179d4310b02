import threading

import pytest

from tests.sandbox.harness import SandboxHarness
from treeyard.base.faults import Stopped, Transient
from treeyard.base.lease_guard import LeaseGuard
from treeyard.sandbox import Exit, Mount, runner

DAEMON = "(setsid env -i sh -c '{trap}; : > ready; while :; do sleep 0.05; done' &); "
DAEMON += "until [ -e ready ]; do sleep 0.01; done"
POLITE = DAEMON.format(trap='trap ": > warned; exit" TERM')
STUBBORN = DAEMON.format(trap='trap "" TERM')


def test_status_and_both_streams_come_back_in_order(harness):
    ran = harness.run("echo a; echo b >&2; echo c; exit 7")
    assert (ran.exit, ran.text) == (Exit(7), "a\nb\nc\n")


def test_a_missing_program_is_the_commands_failure_not_the_sandboxes(harness):
    ran = harness.run(("no-such-program",))
    assert ran.exit == Exit(127)
    assert "no-such-program" in ran.text


def test_a_signal_shows_as_in_a_shell_and_sigpipe_is_not_ignored(harness):
    assert harness.run("kill -PIPE $$").exit == Exit(141)


def test_a_command_that_signals_its_own_group_reaches_nothing_else(harness):
    assert harness.says("trap '' TERM; kill 0; echo still here") == "still here"


def test_standard_input_is_the_file_and_then_its_end(harness, tmp_path):
    (tmp_path / "prompt").write_text("x" * 300_000)
    assert harness.says("wc -c", stdin=tmp_path / "prompt") == "300000"
    assert harness.says("wc -c") == "0"


def test_a_daemon_that_holds_the_output_open_gets_term_and_does_not_delay_the_end(harness):
    assert harness.run(POLITE).exit.ok
    assert (harness.work / "warned").exists()
    assert not harness.processes()


@pytest.mark.slow
def test_a_daemon_that_ignores_term_is_killed(harness):
    assert harness.run(STUBBORN).exit.ok
    assert not harness.processes()


def test_a_timeout_ends_everything(harness):
    assert harness.run("setsid sleep 600 & sleep 600", timeout=0.2).exit.cause == "timeout"
    assert not harness.processes()


@pytest.mark.slow
def test_silence_is_a_stall_but_slow_output_is_not(confined):
    ran = confined.run("for i in $(seq 12); do echo $i; sleep 0.5; done; sleep 600", stall_timeout=5)
    assert ran.exit.cause == "stalled"
    assert ran.text.split()[-1] == "12"


def test_a_command_that_lingers_after_its_result_is_ended(harness, monkeypatch):
    monkeypatch.setattr(runner, "LINGER", 0.1)
    finished = threading.Event()
    job = harness.job("echo result; sleep 600", finished=finished)
    assert harness.sandbox.run(job, LeaseGuard(), lambda _: finished.set()).cause == "lingered"


def test_standard_error_never_splits_a_line_that_is_being_parsed(harness):
    # The two pipes have no order between them, so the warning waits until the line's start has been read.
    script = "printf '{\"a\":'; until [ -e read ]; do sleep 0.01; done; "
    script += "echo warning >&2; sleep 0.1; echo '1}'; printf last >&2"
    said = bytearray()

    def hear(chunk):
        said.extend(chunk)
        (harness.work / "read").touch()

    assert harness.sandbox.run(harness.job(script, finished=threading.Event()), LeaseGuard(), hear).ok
    assert said.decode().split("\n") == ['{"a":1}', "warning", "last"]


def test_the_leash_stops_a_command_with_term_first(harness):
    guard = LeaseGuard()
    with harness.running(f"{POLITE}; sleep 600", guard) as ran:
        harness.wait_for("ready")
        guard.stop.set()
        with pytest.raises(Stopped):
            ran.result()
    assert (harness.work / "warned").exists()
    assert not harness.processes()


@pytest.mark.slow
def test_nothing_outlives_a_failure_to_take_the_output(harness):
    def full_disk(_):
        raise OSError("no space")

    with pytest.raises(OSError, match="no space"):
        harness.sandbox.run(harness.job(f"{POLITE}; yes"), LeaseGuard(), full_disk)
    assert not harness.processes()


def test_a_sandbox_that_cannot_start_is_a_passing_fault(harness):
    harness.mounts = (Mount("work", harness.root / "missing"),)
    with pytest.raises(Transient, match=r"did not start.*missing"):
        harness.run("true")


def test_a_command_cannot_lock_the_next_one_out_of_the_workspace(harness):
    harness.says('chmod 0 "$HOME" "$TMPDIR" .')
    harness.says('touch a "$HOME/a" "$TMPDIR/a"')


def test_secrets_are_masked_even_when_printed_in_pieces(harness):
    assert harness.says("printf 'key sk-12'; sleep 0.1; echo '3456.'", secrets=("sk-123456",)) == "key ***."


def test_too_many_processes_end_the_command(tmp_path, kind):
    harness = SandboxHarness(tmp_path, kind, processes=10)
    harness.says("for i in 1 2 3 4 5 6 7 8 9; do sleep 0.2 & done; wait")
    ran = harness.run("for i in $(seq 20); do sleep 600 & done; wait")
    assert ran.exit.cause == "limit"
    assert "sandbox.processes" in ran.text
    assert not harness.processes()


def test_memory_is_summed_over_processes_and_shared_pages_count_once(tmp_path, kind):
    harness = SandboxHarness(tmp_path, kind, memory="80 MiB")
    python, take, fork = (
        "/usr/bin/python3 -c 'import os, time; {}'",
        'a = b"x" * 30_000_000',
        "os.fork(); os.fork()",
    )
    harness.says(python.format(f"{take}; {fork}; time.sleep(0.3)"))
    ran = harness.run(python.format(f"{fork}; {take}; time.sleep(600)"))
    assert ran.exit.cause == "limit"
    assert "80 MiB" in ran.text
