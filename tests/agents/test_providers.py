"""Agents on a filtered network, on a made-up internet where the stand-in has the providers' own names."""

import os

import pytest

from tests.agents.harness import AgentHarness
from tests.agents.standin import KEY, Say, StandIn, certified
from tests.support.internet import SHARED, on_a_made_up_host
from tests.workspace.harness import sh

GOOGLE = "generativelanguage.googleapis.com"


@pytest.mark.agents
@pytest.mark.usefixtures("clis")
@pytest.mark.parametrize(
    ("agent", "variable", "host", "path"),
    [
        ({"kind": "claude"}, "CLAUDE_CODE_OAUTH_TOKEN", "api.anthropic.com", "/v1/messages"),
        ({"kind": "claude", "relay": False}, "ANTHROPIC_API_KEY", "api.anthropic.com", "/v1/messages"),
        ({"kind": "codex"}, "OPENAI_API_KEY", "api.openai.com", "/v1/responses"),
        ({"kind": "gemini"}, "GEMINI_API_KEY", GOOGLE, "/v1beta/models/"),
        (
            {"kind": "opencode", "model": "opencode/claude-sonnet-5-5"},
            "OPENCODE_API_KEY",
            "opencode.ai",
            "/inference/anthropic/v1/messages",
        ),
    ],
    ids=["claude", "claude with its key", "codex", "gemini", "opencode"],
)
@on_a_made_up_host
def test_a_key_is_all_that_a_cli_needs_to_reach_its_provider(internet, tmp_path, agent, variable, host, path):
    internet.names[host], trusted = SHARED, tmp_path / "trusted" / "provider.pem"
    trusted.parent.mkdir()
    model = StandIn(lambda request: Say("Done."), (SHARED, 443))
    model.socket = certified(host, trusted).wrap_socket(model.socket, server_side=True)
    os.environ |= {variable: KEY, "NODE_EXTRA_CA_CERTS": str(trusted)}
    if agent["kind"] == "codex":
        os.environ["ALL_PROXY"] = internet.proxy("socks5")
    with model, AgentHarness(tmp_path, network="filtered") as harness:
        assert harness.run(agent).code == "done", harness.activity
    [request] = model.requests
    assert (request.headers["host"], request.path[: len(path)]) == (host, path)
    assert KEY in str(request.headers)
    assert internet.proxied == [f"SOCKS {host}:443"] * (agent["kind"] == "codex")
    assert (harness.refused, b"relay" in harness.activity) == ([], False), harness.activity


@pytest.mark.slow
@on_a_made_up_host
def test_an_agent_that_holds_its_key_reaches_its_provider_and_a_gate_does_not(internet, tmp_path):
    internet.site("api.x.ai", "api.openai.com")
    os.environ |= {"XAI_API_KEY": KEY, "OPENAI_API_KEY": KEY}
    fetch = "curl -sf api.x.ai/hello; curl -sf api.openai.com/hello; true"
    with AgentHarness(tmp_path, network="filtered") as harness:
        assert harness.run({"command": fetch, "env": ["XAI_API_KEY"]}).message.startswith("hello")
        assert "hello" not in sh(harness.workspace, f"set +e; {fetch}", "gate")
    assert internet.requests == [("api.x.ai", "/hello")]
