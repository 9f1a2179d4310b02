"""Each real CLI answers a question, and a follow-up in the same conversation, against the stand-in."""

import pytest

from tests.agents.harness import KINDS, AgentHarness
from tests.agents.standin import Say, StandIn

pytestmark = [pytest.mark.agents, pytest.mark.usefixtures("clis")]


@pytest.mark.parametrize("kind", KINDS)
def test_a_long_answer_comes_whole_and_a_follow_up_continues_the_conversation(kind, tmp_path, monkeypatch):
    answer = " ".join(f"reason-{number}" for number in range(1000))
    with StandIn(lambda request: Say(answer)) as model, AgentHarness(tmp_path, model.port) as harness:
        for name, value in model.env(kind).items():
            monkeypatch.setenv(name, value)
        first = harness.run({"kind": kind}, prompt="Why is it slow?", ask=True)
        assert (first.code, first.message) == ("done", answer)
        model.answer = lambda request: Say("It would.")
        second = harness.run({"kind": kind}, number=2, ask=True, told=("Would a fake clock help?",))
    assert second.message == "It would."
    assert all(words in model.requests[-1].text for words in ("reason-999", "Would a fake clock help?"))
