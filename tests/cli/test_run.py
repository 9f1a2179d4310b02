"""`run`, `up` and `down` with real workers."""

import json
import os
import pty
import signal
import subprocess
from contextlib import suppress

import pytest

from tests.support.processes import every_process, matching
from tests.support.repos import commit, git, write
from tests.support.waiting import until
from tests.support.yard import TREEYARD


def left_running(yard):
    return matching(
        every_process(),
        lambda one: one.environ().get("TREEYARD_CONFIG") == str(yard.file) or str(yard.home) in one.cwd(),
    )


def outcomes(tasks):
    return [(task["state"], task["reason"] and task["reason"]["code"]) for task in tasks]


@pytest.mark.slow
def test_review_alone_exits_0_and_a_bare_run_goes_on_after_approval(make_yard):
    yard = make_yard()
    contracts = [
        {"id": "a", "prompt": "echo a > a", "approve": True},
        {"id": "b", "prompt": "cp a b", "after": ["a"]},
    ]
    tasks = yard.json("run", "-f", "-", stdin=json.dumps(contracts))
    assert outcomes(tasks) == [("review", "needs_approval"), ("queued", "waiting_for")]
    assert "\n+a\n" in yard.cli("diff", "a").stdout
    assert "treeyard run" in yard.cli("approve", "a").stderr
    assert "2 tasks: 2 landed" in yard.cli("run").stdout
    assert yard.landed() == ["a", "b"]
    until(lambda: not left_running(yard), what="all that `run` started to be gone")


@pytest.mark.slow
def test_ctrl_c_says_how_to_go_on_and_loses_nothing(make_yard):
    yard = make_yard()
    script = f"[ -e draft ] || {{ echo kept > draft; touch {yard.shared}/started; sleep 600; }}"
    run = yard.start("run", script, "--id", "a")
    until((yard.shared / "started").exists)
    run.send_signal(signal.SIGINT)
    assert run.wait(60) == 130
    assert "`treeyard run` goes on" in yard.process_log
    assert "Traceback" not in yard.process_log
    until(lambda: not left_running(yard), what="all that `run` started to be gone")
    yard.cli("run")
    assert yard.show("draft") == "kept"


@pytest.mark.slow
def test_on_a_terminal_there_is_a_live_table_and_a_failure_exits_1(make_yard):
    yard = make_yard()
    ours, theirs = pty.openpty()
    script = f"until [ -e {yard.shared}/seen ]; do sleep 0.05; done"
    argv = [*TREEYARD, "run", script, "--timeout", "90s", "--max-rounds", "1", "--title", "[/red] markup"]
    with subprocess.Popen(argv, env=yard.env | {"TERM": "xterm"}, stdout=theirs, stderr=theirs) as run:
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while data := os.read(ours, 65536):
                screen += data
                if b"[/red] markup" in screen:
                    (yard.shared / "seen").touch()
    os.close(ours)
    assert run.returncode == 1
    for text in ("ROUND", "[/red] markup", "no_changes", "treeyard tell"):
        assert text in screen.decode()


@pytest.mark.slow
def test_a_blocked_checkout_ends_the_run_and_its_memory_does_not_end_the_next(make_yard):
    # The gate outlasts the time for which a block must be seen.
    yard = make_yard(gates={"test": "sleep 2"})
    write(yard.checkout, {"README.md": "my edit\n"})
    assert outcomes(yard.json("run", "echo new > README.md", status=1)) == [("merging", "checkout_blocked")]
    git(yard.checkout, "checkout", "README.md")
    commit(yard.checkout, {"other": "so that the stack is gated again\n"})
    assert outcomes(yard.json("run")) == [("landed", None)]


@pytest.mark.slow
def test_a_red_target_ends_the_run_and_a_mended_one_lets_the_next_land(make_yard):
    yard = make_yard(gates={"test": "test -e mended"})
    assert outcomes(yard.json("run", "touch a", status=1)) == [("queued", "target_red")]
    tasks = yard.json("run", "touch mended", "--fixes-target")
    assert outcomes(tasks) == [("landed", None)]
    yard.cli("run")
    assert len(yard.landed()) == 2


@pytest.mark.slow
def test_a_pause_ends_the_run(make_yard):
    yard = make_yard()
    yard.cli("pause", "--sweep")
    assert "treeyard resume --sweep" in yard.cli("run", "touch a", status=1).stdout


@pytest.mark.slow
def test_a_detached_fleet_scales_outlives_a_run_and_goes_down(make_yard):
    yard = make_yard(max_concurrent=2)
    try:
        up = yard.json("up", "--detach", "--workers", "1")
        token = (yard.home / "token").read_text().strip()
        assert up["sign_in"] == f"{up['url']}#token={token}"
        assert "The cap is 2, so 1 of 3 will be idle" in yard.cli("scale", "3").stdout
        yard.cli("run", "touch a")
        assert yard.json("up", "--detach") == up | {"workers": 3, "already": True}
    finally:
        assert yard.json("down") == {"stopped": True}
    assert yard.json("down") == {"stopped": False}
    assert not any(token in file.read_text() for file in (yard.home / "run").iterdir() if file.is_file())
    until(lambda: not left_running(yard), what="the fleet to be gone")


@pytest.mark.slow
def test_a_foreground_up_keeps_the_token_out_of_a_log_pipe(make_yard):
    yard = make_yard()
    with subprocess.Popen([*TREEYARD, "up"], env=yard.env, stdout=subprocess.PIPE, text=True) as up:
        said = up.stdout.readline() + up.stdout.readline()
        up.terminate()
    assert "Dashboard: http://127.0.0.1:" in said
    assert "token" not in said
