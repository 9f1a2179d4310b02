"""The real CLIs in the sandbox, one round at a time. RECORD_STREAMS=1 renews the recorded streams."""

import shutil
import time

import pytest

from tests.agents.harness import KINDS, RECORDING, AgentHarness
from tests.agents.standin import KEY, REPLY, SEARCH, Call, Refuse, Run, Say, StandIn, runs
from treeyard.agents import Transcript
from treeyard.base.faults import Stopped

pytestmark = [pytest.mark.agents, pytest.mark.usefixtures("clis")]
GUIDES = {"claude": "CLAUDE.md", "codex": "AGENTS.md", "gemini": "GEMINI.md", "opencode": "AGENTS.md"}
# Plain words would not do: a CLI's own prompt may have them too.
GUIDE_MARKERS = {kind: f"guide-of-{kind}-7c41e9d2" for kind in KINDS}
FEEDBACK = "check failed in @types/node: @pytest.fixture expected 42"
REFUSALS = [(400, "agent_failed"), (401, "bad_credentials"), (429, "rate_limited"), (500, "rate_limited")]


@pytest.fixture
def model(kind, monkeypatch):
    with StandIn(runs("echo 41 > answer.txt")) as model:
        for name, value in model.env(kind).items():
            monkeypatch.setenv(name, value)
        yield model


@pytest.fixture
def harness(tmp_path, kind, model):
    """The stand-in's port is not shown in the sandbox, so the relay is the only way to it."""
    with AgentHarness(tmp_path, None, {GUIDES[kind]: f"{GUIDE_MARKERS[kind]}\n"}) as harness:
        yield harness


@pytest.mark.parametrize("kind", KINDS)
def test_the_repos_guide_reaches_the_model(kind, model, harness):
    model.answer = lambda request: Say("Done.")
    harness.run({"kind": kind})
    assert GUIDE_MARKERS[kind] in str(model.requests[0].body)


@pytest.mark.parametrize("kind", KINDS)
def test_a_conversation_is_continued_and_begun_afresh_once_it_is_gone(kind, model, harness):
    agent = {"kind": kind}
    model.answer = runs(f"echo 41 > answer.txt; echo key: none; ({SEARCH}) > found")
    first = harness.run(agent, prompt="/help me write the answer down")
    harness.record(kind, "first")
    assert (first.code, first.message) == ("done", "Done.")
    assert harness.read("answer.txt") == "41\n"
    assert KEY in str(model.requests[0].headers)
    assert harness.read("found") == "searched 42\n"
    assert b"relay" not in harness.activity

    model.answer = runs("echo 42 > answer.txt", then="Mended.")
    second = harness.run(agent, number=2, feedback=FEEDBACK)
    harness.record(kind, "second")
    assert (second.code, second.message) == ("done", "Mended.")
    assert second.usage == first.usage
    assert second.memory["conversation"] == first.memory["conversation"]
    assert "echo 41" in model.requests[-1].text
    assert FEEDBACK in model.requests[-1].text

    for path in harness.workspace.mount("agent-home").source.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    third = harness.run(agent, number=3, feedback=FEEDBACK)
    assert third.code == "done"
    assert third.usage == first.usage
    assert "echo 41" not in model.requests[-1].text
    assert all(words in model.requests[-1].text for words in (FEEDBACK, "answer down", "grep 42"))


@pytest.mark.parametrize("kind", KINDS)
# The landing tests cover the others, which take the CLIs long to give up on.
@pytest.mark.parametrize(("status", "code"), REFUSALS if RECORDING else REFUSALS[:1])
def test_a_refusal_is_told_apart(kind, model, harness, status, code):
    model.answer = lambda request: Refuse(status)
    outcome = harness.run({"kind": kind})
    harness.record(kind, str(status))
    assert outcome.code == code, outcome


@pytest.mark.parametrize("kind", KINDS)
def test_a_long_wait_is_not_sat_out(kind, model, harness):
    retry = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "50s"}
    model.answer = lambda request: Refuse(429, headers={"retry-after": "50"}, details={"details": [retry]})
    outcome = harness.run({"kind": kind})
    harness.record(kind, "waiting")
    assert outcome.code == "rate_limited"
    assert outcome.retry_after == pytest.approx(55, abs=10)
    assert len(model.requests) == 1


@pytest.mark.parametrize("kind", ["codex"])
def test_a_request_too_large_ever_to_fit_is_not_taken_for_a_rate_limit(kind, model, harness):
    model.answer = lambda request: Refuse(
        429, "Request too large for this model: limit 30000, requested 90000."
    )
    outcome = harness.run({"kind": kind})
    assert (outcome.code, "requested 90000" in outcome.message) == ("request_refused", True)


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_usage_limit_says_until_when(kind, model, harness, monkeypatch):
    if kind == "claude":
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", KEY)
    assert harness.run({"kind": kind}).code == "done"
    assert model.requests[0].headers["authorization"] == f"Bearer {KEY}"

    reset = int(time.time()) + 2 * 86400
    prefix = "anthropic-ratelimit-unified-"
    headers = {"status": "rejected", "reset": str(reset), "representative-claim": "seven_day"}
    model.answer = lambda request: Refuse(
        429,
        headers={prefix + name: value for name, value in headers.items()},
        details={"type": "usage_limit_reached", "resets_at": reset},
    )
    outcome = harness.run({"kind": kind}, number=2, feedback=FEEDBACK)
    harness.record(kind, "usage-limit")
    assert outcome.code == "rate_limited"
    assert outcome.retry_after == pytest.approx(reset - time.time(), abs=120)


@pytest.mark.parametrize("kind", KINDS)
def test_a_provider_that_does_not_answer_is_an_outage(kind, model, harness):
    model.answer = lambda request: None
    assert harness.run({"kind": kind}).code == "rate_limited"


@pytest.mark.parametrize("kind", ["gemini"])
def test_geminis_bad_key_is_a_400(kind, model, harness):
    model.answer = lambda request: Refuse(400, "API key not valid. Please pass a valid API key.")
    assert harness.run({"kind": kind}).code == "bad_credentials"


@pytest.mark.parametrize("kind", ["gemini"])
def test_geminis_daily_quota_is_a_rate_limit(kind, model, harness):
    quota = {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": "PerDay"}]}
    model.answer = lambda request: Refuse(429, details={"details": [quota]})
    assert harness.run({"kind": kind}).code == "rate_limited"


@pytest.mark.parametrize("kind", REPLY)
def test_a_budget_ends_an_agent_that_would_go_on_for_ever(kind, model, harness):
    model.answer = lambda request: Run(f"sleep 0.3; echo {len(model.requests)}")
    outcome = harness.run({"kind": kind}, budget_usd=2.5 * REPLY[kind])
    harness.record(kind, "budget")
    assert outcome.code == "budget"
    assert outcome.usage["cost_usd"] == pytest.approx(3 * REPLY[kind])
    assert len(model.requests) == 3


@pytest.mark.parametrize("kind", REPLY)
def test_a_run_goes_on_past_its_share_while_the_budget_has_more(kind, model, harness):
    model.answer = lambda request: (
        Say("Done.") if len(model.requests) == 6 else Run(f"echo {len(model.requests)}")
    )
    outcome = harness.run({"kind": kind}, budget_usd=1, share=3.5 * REPLY[kind])
    assert (outcome.code, outcome.message) == ("done", "Done.")
    assert outcome.usage["cost_usd"] == harness.ledger.cost == pytest.approx(6 * REPLY[kind])
    assert "echo 1" in model.requests[-1].text


@pytest.mark.parametrize("kind", ["opencode"])
def test_a_model_with_no_price_cannot_slip_past_a_budget(kind, model, harness):
    outcome = harness.run({"kind": kind, "model": "standin/unpriced"}, budget_usd=1)
    harness.record(kind, "unpriced")
    assert outcome.code == "unpriced"
    assert "reports no cost" in outcome.message


@pytest.mark.parametrize(("kind", "tool"), [("claude", "Task"), ("opencode", "task")])
def test_a_subagent_is_waited_for_and_paid_for(kind, tool, model, harness):
    errand = {"description": "Help", "prompt": "An errand"}
    errand |= {"subagent_type": "general"} if kind == "opencode" else {"run_in_background": True}

    def answer(request):
        if "answer down" in request.text:
            return Say("Done.") if "An errand" in request.text else Call(tool, errand)
        return Say("Back.") if request.after_tool else Run("sleep 7; echo 42 > answer.txt")

    model.answer = answer
    outcome = harness.run({"kind": kind})
    harness.record(kind, "subagent")
    assert (outcome.code, outcome.message) == ("done", "Done.")
    assert harness.read("answer.txt") == "42\n"
    assert outcome.usage["cost_usd"] == pytest.approx(len(model.requests) * REPLY[kind])


@pytest.mark.parametrize("kind", ["claude"])
def test_a_run_that_stalled_is_paid_for(kind, model, harness):
    model.answer = runs("python3 -c 'import time; time.sleep(100)'")
    outcome = harness.run({"kind": kind, "stall_timeout": 15})
    assert outcome.code == "timeout"
    assert outcome.usage["cost_usd"] == pytest.approx(REPLY[kind])
    assert len(model.requests) == 1


@pytest.mark.parametrize("kind", ["claude"])
@pytest.mark.parametrize("own_telemetry", [[], ["OTEL_SERVICE_NAME"]])
def test_a_run_that_was_called_off_is_continued_and_paid_for(
    kind, model, harness, own_telemetry, monkeypatch
):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "agents")
    stopping = Transcript(lambda text: harness.guard.stop.set(), lambda chunk: None)
    model.answer = runs("echo begun; python3 -c 'import time; time.sleep(100)'")
    with pytest.raises(Stopped):
        harness.run({"kind": kind, "env": own_telemetry}, stopping)
    assert harness.ledger.cost == pytest.approx(REPLY[kind])
    harness.guard.stop.clear()
    model.answer = runs("echo 42 > answer.txt")
    outcome = harness.run({"kind": kind})
    assert outcome.code == "done"
    assert "echo begun" in model.requests[-1].text
    assert outcome.usage["cost_usd"] == pytest.approx(len(model.requests) * REPLY[kind])


@pytest.mark.parametrize("kind", ["gemini"])
def test_a_key_for_vertex_ai_is_relayed(kind, model, harness, monkeypatch):
    vertex = {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": KEY, "GOOGLE_VERTEX_BASE_URL": model.url}
    for name, value in vertex.items():
        monkeypatch.setenv(name, value)
    assert harness.run({"kind": kind}).code == "done"
    assert "/publishers/google/models/" in model.requests[0].path
    assert model.requests[0].headers["x-goog-api-key"] == KEY


@pytest.mark.parametrize("kind", ["opencode"])
def test_opencode_needs_only_a_providers_key(kind, model, harness, monkeypatch):
    monkeypatch.delenv("OPENCODE_CONFIG_CONTENT")
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{model.url}/v1")
    model.answer = lambda request: Say("Done.")
    outcome = harness.run({"kind": kind})
    assert outcome.code == "done"
    assert outcome.usage["cost_usd"] > 0


@pytest.mark.parametrize(
    ("kind", "tool", "key"),
    [
        ("claude", "Write", "file_path"),
        ("gemini", "write_file", "file_path"),
        ("opencode", "write", "filePath"),
    ],
)
def test_an_edit_needs_no_permission_and_is_shown(kind, tool, key, model, harness):
    edit = Call(tool, {key: "/treeyard/work/answer.txt", "content": "four\ntwo\n"})
    model.answer = lambda request: Say("Done.") if request.after_tool else edit
    assert harness.run({"kind": kind}).code == "done"
    assert harness.read("answer.txt") == "four\ntwo\n"
    assert f"> {tool} /treeyard/work/answer.txt\n  + four\n  + two\n" in harness.activity.decode()
