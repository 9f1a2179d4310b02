"""Any program as an agent."""

import time

import psutil


def test_it_is_told_the_contract_and_the_failure(harness):
    script = 'cat > stdin; cat "$TREEYARD_PROMPT_FILE" > prompt; env > env; cat "${TREEYARD_FEEDBACK_FILE-env}" > back'
    assert harness.run({"command": script}).code == "done"
    assert harness.read("prompt") == "Write the answer down"
    for words in ("answer down", "- answer.txt", "- .env", "- check: grep 42 answer.txt"):
        assert words in harness.read("stdin")
    assert {"TREEYARD_TASK_ID=one", "TREEYARD_ROUND=1", "CI=true"} <= set(harness.read("env").split())
    assert "TREEYARD_FEEDBACK_FILE" not in harness.read("env")

    failure = "expected $(touch ran) 42\n" * 20_000
    assert harness.run({"command": script}, number=2, feedback=failure).code == "done"
    assert harness.read("back") == failure
    assert failure in harness.read("stdin")
    assert not (harness.workspace.work / "ran").exists()


def test_it_sees_only_the_variables_that_it_names_and_cannot_print_them(harness, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "another-agents-key")
    monkeypatch.setenv("MY_KEY", "this-agents-key")
    outcome = harness.run({"command": 'echo "[$ANTHROPIC_API_KEY][$MY_KEY]"', "env": ["MY_KEY"]})
    assert outcome.message == "[][***]"


def test_args_follow_the_command_as_words(harness):
    for command in ("printf '<%s>'", ["printf", "<%s>"]):
        assert harness.run({"command": command, "args": ["a b", "$HOME"]}).message == "<a b><$HOME>"


def test_a_failure_gives_the_status_and_the_last_words(harness):
    outcome = harness.run({"command": "seq 100000; echo broken >&2; exit 3"})
    assert outcome.code == "agent_failed"
    assert "status 3" in outcome.message
    assert outcome.message.endswith("broken")
    assert len(outcome.message) < 3000


def test_a_timeout_and_a_stall_are_told_apart(harness):
    late = harness.run({"command": "while echo on; do sleep 0.1; done"}, timeout=0.5)
    silent = harness.run({"command": "sleep 600", "stall_timeout": 0.5})
    assert (late.code, silent.code) == ("timeout", "timeout")
    assert "did not finish" in late.message
    assert "printed nothing" in silent.message


def test_a_detached_server_that_holds_the_output_open_is_gone(harness):
    mark = f"600.{time.time_ns()}"
    script = f"setsid sh -c 'touch up; exec sleep {mark}' & until [ -e up ]; do sleep 0.01; done"
    assert harness.run({"command": script}).code == "done"
    assert not [found for found in psutil.process_iter(["cmdline"]) if mark in (found.info["cmdline"] or ())]
