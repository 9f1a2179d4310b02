"""The adapters, on streams recorded from the real CLIs."""

import json
import re
import shlex
import time

import pytest

from tests.agents.harness import KINDS, recording, replaying
from treeyard.agents import Transcript
from treeyard.base.faults import Stopped, Transient
from treeyard.sandbox import runner

TOKENS = {"input_tokens": 2000, "output_tokens": 200}
USAGE = {
    "claude": TOKENS | {"cost_usd": 0.012},
    "codex": TOKENS,
    "gemini": {"input_tokens": 3000, "output_tokens": 300},
    "opencode": TOKENS | {"cost_usd": 0.009},
}


def fake(kind, script, **settings):
    """A CLI that notes its arguments and message, and then runs `script`. It states no cost when asked."""
    notes = (
        'cat > "$HOME/said"; grep -qx /cost "$HOME/said" && exit; cp "$HOME/said" message; echo "$*" > argv'
    )
    return {"kind": kind, "command": ["sh", "-c", f"{notes}; {script}", kind], **settings}


def printing(stream):
    return f"printf %s {shlex.quote(stream)}"


@pytest.mark.parametrize("kind", KINDS)
def test_round_two_continues_the_conversation_and_counts_only_its_own_spending(harness, kind):
    first = harness.run(fake(kind, replaying(kind, "first"), model="a/model", args=["--extra"]))
    assert (first.code, first.message, first.usage) == ("done", "Done.", USAGE[kind])
    assert re.search(
        r"^> .*echo 41 > answer.txt.*\n  key:.*\nDone.\n\Z", harness.activity.decode(), re.MULTILINE
    )
    assert harness.raw.decode() == recording(kind, "first")[0]
    assert {"--model=a/model", "--extra"} <= set(harness.read("argv").split())

    second = harness.run(fake(kind, replaying(kind, "second")), number=2, feedback="expected 42")
    assert (second.code, second.message, second.usage) == ("done", "Mended.", USAGE[kind])
    assert first.memory["conversation"] in harness.read("argv")
    assert "expected 42" in harness.read("message")
    assert "answer down" not in harness.read("message")


@pytest.mark.parametrize("kind", KINDS)
def test_a_lost_conversation_is_begun_afresh_with_the_whole_context(harness, kind):
    known = harness.run(fake(kind, replaying(kind, "first"))).memory["conversation"]
    script = f'case "$*" in *{known}*) echo no such session; exit 1; esac; {replaying(kind, "first")}'
    outcome = harness.run(fake(kind, script), number=2, feedback="expected 42")
    assert (outcome.code, outcome.usage) == ("done", USAGE[kind])
    assert all(words in harness.read("message") for words in ("answer down", "grep 42", "expected 42"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_each_refusal_gets_its_own_outcome(harness, kind):
    codes = {"400": "agent_failed", "401": "bad_credentials", "429": "rate_limited", "500": "rate_limited"}
    outcomes = {name: harness.run(fake(kind, replaying(kind, name))) for name in codes}
    assert {name: outcome.code for name, outcome in outcomes.items()} == codes
    assert "refused by the stand-in" in outcomes["400"].message
    assert all(outcome.memory == {} for outcome in outcomes.values())


@pytest.mark.parametrize("kind", KINDS)
def test_exit_status_0_is_no_success(harness, kind):
    assert harness.run(fake(kind, printing(recording(kind, "400")[0]))).code == "agent_failed"
    unfinished = "".join(recording(kind, "first")[0].splitlines(keepends=True)[:-2])
    outcome = harness.run(fake(kind, printing(unfinished)))
    assert outcome.code == "agent_failed"
    assert "before it had finished" in outcome.message


@pytest.mark.parametrize("kind", KINDS)
def test_a_cli_that_sits_out_a_rate_limit_is_ended(harness, kind):
    outcome = harness.run(fake(kind, replaying(kind, "waiting")))
    assert outcome.code == "rate_limited"
    assert outcome.retry_after == (None if kind == "codex" else pytest.approx(55, abs=10))


def test_claudes_usage_limit_says_until_when(harness):
    stream = re.sub(
        r'"resetsAt":\d+', f'"resetsAt":{time.time() + 7200}', recording("claude", "usage-limit")[0]
    )
    outcome = harness.run(fake("claude", printing(stream)))
    assert (outcome.code, outcome.retry_after) == ("rate_limited", pytest.approx(7200, abs=120))


def test_codexs_usage_limit_says_until_when(harness):
    reset = time.strftime("%b %dth, %Y %I:%M %p", time.localtime(time.time() + 7200))
    stream = re.sub(r"again at .*?[AP]M", f"again at {reset}", recording("codex", "usage-limit")[0])
    outcome = harness.run(fake("codex", printing(stream)))
    assert (outcome.code, outcome.retry_after) == ("rate_limited", pytest.approx(7200, abs=180))


@pytest.mark.parametrize(("kind", "spent"), [("claude", 0.018), ("opencode", 0.0135)])
def test_a_spent_budget_ends_the_run(harness, kind, spent):
    outcome = harness.run(fake(kind, replaying(kind, "budget")), budget_usd=0.012)
    assert (outcome.code, outcome.usage["cost_usd"]) == ("budget", spent)
    assert ("--max-budget-usd=0.012" in harness.read("argv")) == (kind == "claude")


@pytest.mark.parametrize(
    ("agent", "round", "code"),
    [({}, {"budget_usd": 5}, "unpriced"), ({"daily_budget_usd": 5}, {}, "unpriced"), ({}, {}, "done")],
)
def test_a_model_with_no_price_is_refused_only_under_a_budget(harness, agent, round, code):
    stream = re.sub(r'"cost":[\d.]+', '"cost":0', recording("opencode", "first")[0])
    outcome = harness.run(fake("opencode", printing(stream), **agent), **round)
    assert outcome.code == code
    assert "cost_usd" not in outcome.usage


@pytest.mark.parametrize(("kind", "cost"), [("claude", 0.03), ("opencode", 0.018)])
def test_subagents_are_paid_for_once(harness, kind, cost):
    assert harness.run(fake(kind, replaying(kind, "subagent"))).usage["cost_usd"] == cost


def test_a_cli_that_prints_its_result_and_stays_is_done(harness, monkeypatch):
    monkeypatch.setattr(runner, "LINGER", 0.1)
    outcome = harness.run(fake("claude", printing(recording("claude", "first")[0]) + "; sleep 600"))
    assert (outcome.code, outcome.usage) == ("done", USAGE["claude"])


def test_gemini_slow_to_exit_after_a_refusal_is_still_understood(harness, monkeypatch):
    monkeypatch.setattr(runner, "LINGER", 0.1)
    agents = [
        fake("gemini", printing(recording("gemini", name)[0]) + "; sleep 600") for name in ("401", "500")
    ]
    assert [harness.run(agent).code for agent in agents] == ["bad_credentials", "rate_limited"]


@pytest.mark.slow
def test_a_silent_claude_is_ended_and_asked_what_it_spent(harness):
    *working, result = recording("claude", "first")[0].splitlines(keepends=True)
    script = f"if grep -qx /cost; then {printing(result)}; else {printing(''.join(working))}; sleep 600; fi"
    outcome = harness.run({"kind": "claude", "command": ["sh", "-c", script, "claude"], "stall_timeout": 6})
    assert (outcome.code, outcome.usage) == ("timeout", USAGE["claude"])
    assert "printed nothing" in outcome.message


def test_what_a_called_off_run_spent_is_counted_at_once_and_the_next_run_adds_to_it(harness):
    def raw(chunk):
        if b'"step_finish"' in chunk:
            harness.guard.stop.set()

    step = "".join(recording("opencode", "first")[0].splitlines(keepends=True)[:3])
    with pytest.raises(Stopped):
        harness.run(fake("opencode", printing(step) + "; sleep 600"), Transcript(lambda text: None, raw))
    [(run, usage)] = harness.ledger.runs.items()
    assert usage["cost_usd"] == 0.0045
    harness.guard.stop.clear()
    agent = fake("opencode", replaying("opencode", "second"))
    outcome = harness.run(agent)
    assert (outcome.run, outcome.usage["cost_usd"]) == (run, 0.0135)
    assert "--session=" in harness.read("argv")
    assert "interrupted" in harness.read("message")
    assert harness.run(agent).usage["cost_usd"] == 0.009


def test_a_result_of_many_megabytes_is_still_read(harness):
    before, after = recording("claude", "first")[0].split('"result":"Done.')
    long = "head -c 20000000 /dev/zero | tr '\\0' x"
    script = f"{long}; echo; " + "; ".join([printing(before + '"result":"'), long, printing(after)])
    outcome = harness.run(fake("claude", script), Transcript(lambda text: None, lambda chunk: None))
    assert (outcome.code, outcome.usage) == ("done", USAGE["claude"])


@pytest.mark.parametrize("kind", KINDS)
def test_events_of_an_unknown_shape_are_passed_over(harness, kind):
    stream = recording(kind, "first")[0]
    types = {json.loads(line)["type"] for line in stream.splitlines() if line[0] == "{"} | {"new"}
    junk = [json.dumps({"type": name, "part": 1, "message": [], "item": None}) for name in sorted(types)]
    junk += ["{cut short", '{"a":' * 5000, '{"type":"text","part":{"text":"\\ud800"}}']
    outcome = harness.run(fake(kind, "printf '\\377\\n'; " + printing("\n".join([*junk, stream]))))
    assert (outcome.code, outcome.usage) == ("done", USAGE[kind])


def test_a_key_spread_over_several_events_is_masked(harness, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "first-half-second-half")
    *_, message, result = recording("gemini", "first")[0].splitlines(keepends=True)
    stream = message.replace("Done.", "It is first-half-") + message.replace("Done.", "second-half.") + result
    assert harness.run(fake("gemini", printing(stream))).message == "It is ***."
    assert harness.activity == b"It is ***.\n"


def test_a_link_in_the_agents_home_does_not_lead_its_config_to_a_host_file(harness, tmp_path):
    mine = tmp_path / "mine"
    mine.mkdir()
    (mine / "config.toml").write_text("mine")
    (harness.workspace.mount("agent-home").source / ".codex").symlink_to(mine)
    harness.run(fake("codex", replaying("codex", "first")))
    assert (mine / "config.toml").read_text() == "mine"


def test_a_missing_cli_or_key_spends_no_round(harness, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        with pytest.raises(Transient, match="npm install -g @anthropic-ai/claude-code"):
            harness.run({"kind": "claude"})
        (tmp_path / "claude").touch(0o755)
        outcome = harness.run({"kind": "claude"})
    assert outcome.code == "bad_credentials"
    assert "claude setup-token" in outcome.message
