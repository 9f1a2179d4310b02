"""Each real CLI takes a contract through the whole pipeline, against the stand-in."""

import re
from contextlib import chdir

import pytest

from tests.agents.harness import KINDS
from tests.agents.standin import KEY, SEARCH, Refuse, Run, Say, StandIn, runs
from tests.support.waiting import until

pytestmark = [pytest.mark.agents, pytest.mark.usefixtures("clis"), pytest.mark.parametrize("kind", KINDS)]
GATE = '! grep -svx 42 answer.txt || { echo "expected 42, found $(cat answer.txt)"; exit 1; }'
COST = {"claude": 0.024, "opencode": 0.018}
"""Of four replies."""


@pytest.fixture
def model():
    with StandIn(None) as model:
        yield model


@pytest.fixture
def yard(make_yard, model, kind):
    return make_yard(
        gates={"answer": GATE},
        agents={kind: {"kind": kind}},
        env=model.env(kind),
        workers=1,
        sandbox={"network": "filtered"},
    )


def test_a_gate_failure_is_mended_in_round_two(yard, model, kind):
    def answer(request):
        mending = "expected 42, found 41" in request.text
        if request.after_tool:
            return Say("Mended." if mending else "Written.")
        return Run(f"echo {42 if mending else 41} > answer.txt; {SEARCH}")

    model.answer = answer
    yard.up()
    yard.add("answer", "Write the answer down", allow=["answer.txt"])
    task = yard.wait("answer", timeout=150)

    assert (task.state, task.round) == ("landed", 2), yard.log("answer")
    assert yard.show("answer.txt") == "42"
    assert "Written." in model.requests[-1].text
    shown = yard.json("show", "answer")
    assert shown["usage"].get("cost_usd") == (pytest.approx(COST[kind]) if kind in COST else None)
    # Gemini also asks a small model which model should take each message.
    assert shown["usage"]["output_tokens"] == (600 if kind == "gemini" else 400)
    assert "Mended." in yard.cli("show", "answer").stdout
    readable, raw = (yard.cli("logs", "answer", *flags).stdout for flags in ([], ["--raw"]))
    assert "echo 42 > answer.txt" in readable
    assert '"type":' in raw
    assert '"type":' not in readable
    assert re.search(r"^> .*\n  searched 42$", readable, re.MULTILINE), readable
    assert KEY not in raw + readable
    assert "refused" not in readable


@pytest.mark.parametrize(
    ("status", "code"), [(401, "bad_credentials"), (429, "rate_limited"), (500, "rate_limited")]
)
def test_a_refusal_keeps_the_work_spends_no_round_and_holds_the_queue(yard, model, status, code):
    model.answer = lambda request: Refuse(status) if request.after_tool else Run("echo 42 > answer.txt")
    yard.add("first", "Write the answer down")
    yard.add("second", "Some other work")
    yard.up()

    until(lambda: yard.client.get("first").attempt and yard.client.get("first").reason, timeout=150)
    first = yard.wait_for_reason("first", code)
    second = yard.wait_for_reason("second", code)

    assert (first.state, first.round) == ("queued", 1)
    assert (second.state, second.attempt) == ("queued", 0)
    assert not any("Some other work" in request.text for request in model.requests)
    assert (yard.home / "workspaces/first/work/answer.txt").read_text() == "42\n"

    yard.client.cancel("second")
    model.answer = runs("true")
    yard.client.retry("first")
    task = yard.wait("first")
    assert (task.state, task.round) == ("landed", 1)


def test_init_and_run_need_only_a_key_in_the_environment(make_yard, model, kind):
    yard = make_yard(env=model.env(kind))
    del yard.env["TREEYARD_CONFIG"]
    # Only what confines the test: no way out but to the stand-in, and no fixed port.
    yard.env |= {
        "TREEYARD_SANDBOX__NETWORK": "none",
        "TREEYARD_HTTP__BIND": "127.0.0.1:0",
        "TREEYARD_WORKERS": "1",
    }
    yard.file.unlink()
    model.answer = runs("echo 42 > answer.txt")
    with chdir(yard.checkout):
        yard.cli("init")
        [task] = yard.json("run", "Write the answer down")
    assert (task["agent"], task["state"]) == (kind, "landed")
    assert (yard.checkout / "answer.txt").read_text() == "42\n"
