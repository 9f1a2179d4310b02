"""Which credentials stay on the host, and which hosts an agent may reach for those that cannot."""

import json

import pytest

from treeyard.agents import access_of
from treeyard.agents.relay import Relay
from treeyard.settings import AgentSettings

KEY, OTHER = "the-real-key-0123", "another-real-key-4567"
GATEWAY = "https://gateway.invalid/v1"
CONFIG = """{
  // As opencode lets it be written.
  "model": "own/big",
  "provider": {"own": {"npm": "@ai-sdk/openai-compatible", "options": {
    "baseURL": "https://gateway.invalid/v1", "apiKey": "%s", "headers": {"X-Team": "{env:TEAM_TOKEN}"},
  }}},
}"""


@pytest.fixture
def access(monkeypatch):
    def of(agent, relay=None, **env):
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        return access_of(AgentSettings(**agent), relay)

    return of


@pytest.mark.parametrize(
    ("agent", "env", "upstream"),
    [
        ({"kind": "claude"}, {"CLAUDE_CODE_OAUTH_TOKEN": KEY}, "https://api.anthropic.com"),
        (
            {"kind": "claude", "env": ["ANTHROPIC_AUTH_TOKEN"]},
            {
                "ANTHROPIC_AUTH_TOKEN": KEY,
                "ANTHROPIC_BASE_URL": GATEWAY,
                "ANTHROPIC_CUSTOM_HEADERS": f"X: {OTHER}",
            },
            GATEWAY,
        ),
        ({"kind": "codex"}, {"CODEX_API_KEY": KEY, "CODEX_ACCESS_TOKEN": OTHER}, "https://api.openai.com/v1"),
        ({"kind": "gemini"}, {"GEMINI_API_KEY": KEY}, "https://generativelanguage.googleapis.com"),
        ({"kind": "opencode", "model": "groq/big"}, {"GROQ_API_KEY": KEY}, "https://api.groq.com/openai/v1"),
        (
            {"kind": "opencode", "model": "google/big"},
            {"GOOGLE_GENERATIVE_AI_API_KEY": KEY, "GEMINI_API_KEY": OTHER},
            "https://generativelanguage.googleapis.com/v1beta",
        ),
        ({"kind": "opencode"}, {"OPENCODE_CONFIG_CONTENT": CONFIG % KEY, "TEAM_TOKEN": OTHER}, GATEWAY),
        (
            {"kind": "opencode"},
            {"OPENCODE_CONFIG_CONTENT": CONFIG % "{env:OWN_KEY}", "OWN_KEY": KEY},
            GATEWAY,
        ),
    ],
)
def test_the_key_stays_on_the_host_and_the_agent_needs_no_way_to_its_provider(access, agent, env, upstream):
    relay = Relay()
    given = access(agent, relay, **env)
    assert "real-key" not in json.dumps(dict(given.env))
    assert (given.exposed, given.hosts) == ((), ())
    [route] = relay.routes.values()
    [(placeholder, key)] = route.keys.items()
    assert (route.upstream, key) == (upstream, KEY)
    assert placeholder in str(given.env)
    assert placeholder not in str(access(agent).env)


@pytest.mark.parametrize(
    ("agent", "env", "hosts"),
    [
        ({"kind": "claude", "relay": False}, {"ANTHROPIC_API_KEY": KEY}, ["api.anthropic.com"]),
        ({"kind": "codex"}, {"CODEX_ACCESS_TOKEN": KEY}, ["auth.openai.com", "chatgpt.com"]),
        (
            {
                "kind": "codex",
                "args": ["-c", 'model_providers.own.base_url="https://gateway.invalid:8443/v1"'],
            },
            {"OPENAI_API_KEY": KEY},
            ["api.openai.com", "gateway.invalid:8443"],
        ),
        (
            {"kind": "claude", "env": ["AWS_SECRET_ACCESS_KEY", "AWS_REGION", "CLAUDE_CODE_USE_BEDROCK"]},
            {"AWS_SECRET_ACCESS_KEY": KEY, "AWS_REGION": "eu-west-1", "CLAUDE_CODE_USE_BEDROCK": "1"},
            [f"{service}.eu-west-1.amazonaws.com" for service in ("bedrock-runtime", "bedrock", "sts")],
        ),
        ({"command": "aider", "env": ["OPENROUTER_API_KEY"]}, {"OPENROUTER_API_KEY": KEY}, ["openrouter.ai"]),
        (
            {"command": "own", "env": ["OWN_KEY", "LLM_BASE_URL"]},
            {"OWN_KEY": KEY, "LLM_BASE_URL": GATEWAY},
            ["gateway.invalid"],
        ),
    ],
)
def test_a_credential_that_cannot_be_relayed_goes_in_with_a_way_to_its_provider(access, agent, env, hosts):
    given, name = access(agent, **env), next(iter(env))
    assert (given.env[name], given.exposed, list(given.hosts)) == (KEY, (name,), hosts)


def test_a_server_that_takes_no_key_is_reached_directly_and_warns_of_nothing(access):
    given = access({"kind": "opencode"}, OPENCODE_CONFIG_CONTENT=CONFIG % "")
    assert (given.relayed, given.exposed, given.hosts) == (False, (), ("gateway.invalid",))


def test_doctor_says_which_keys_an_agent_can_read(make_inline_yard):
    agents = {
        "cli": {"kind": "claude", "command": ["true"]},
        "own": {"command": "true", "env": ["XAI_API_KEY"]},
    }
    yard = make_inline_yard(agents=agents, env={"ANTHROPIC_API_KEY": KEY, "XAI_API_KEY": OTHER})
    said = " ".join(yard.cli("doctor", status=None).stdout.split())
    assert "its key stays on the host" in said
    assert "it may reach api.x.ai; it can read XAI_API_KEY" in said
    assert "real-key" not in said
