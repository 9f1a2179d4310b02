import json

import pytest

from treeyard.agents import detect, diagnose, secrets_of
from treeyard.agents.environment import variables_of
from treeyard.agents.failures import failure_of
from treeyard.settings import AgentSettings

KEYS = ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "OPENAI_API_KEY", "GEMINI_API_KEY")


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    return lambda *names: [(tmp_path / name).touch(0o755) for name in names]


@pytest.mark.parametrize(
    ("agent", "given"),
    [
        ({"kind": "claude"}, {"ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"}),
        ({"kind": "codex"}, {"OPENAI_API_KEY"}),
        ({"kind": "gemini"}, {"GEMINI_API_KEY"}),
        ({"kind": "opencode"}, {"ANTHROPIC_API_KEY"}),
        ({"kind": "opencode", "model": "openai/gpt"}, {"OPENAI_API_KEY"}),
        ({"kind": "opencode", "model": "local/llama"}, set()),
        ({"command": "true"}, set()),
    ],
)
def test_an_agent_gets_only_its_own_credentials(monkeypatch, agent, given):
    for name in KEYS:
        monkeypatch.setenv(name, f"secret-{name}\r\n")
    assert variables_of(AgentSettings(**agent)) == {name: f"secret-{name}" for name in given}
    assert set(secrets_of(AgentSettings(**agent))) == {f"secret-{name}" for name in given}


def test_an_endpoint_or_a_region_is_no_secret_unless_it_holds_a_login(monkeypatch):
    agent = AgentSettings(kind="claude", env=["AWS_REGION"])
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://gateway.invalid")
    assert len(variables_of(agent)) == 2
    assert secrets_of(agent) == ()
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://me:pass@gateway.invalid")
    assert secrets_of(agent) == ("https://me:pass@gateway.invalid",)


def test_keys_in_opencodes_config_are_secrets(monkeypatch):
    providers = {
        "a": {"options": {"apiKey": "written-in-place"}},
        "b": {"options": {"apiKey": "{env:B_KEY}"}},
    }
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", json.dumps({"provider": providers}))
    monkeypatch.setenv("B_KEY", "named-by-variable")
    assert {"written-in-place", "named-by-variable"} <= set(secrets_of(AgentSettings(kind="opencode")))


def test_doctor_is_told_what_is_missing(install, monkeypatch):
    agent = AgentSettings(kind="gemini")
    monkeypatch.setenv("GEMINI_API_KEY", " ")
    program, credentials = diagnose(agent)
    assert "npm install -g @google/gemini-cli" in program.fix
    assert "GEMINI_API_KEY" in credentials.fix
    install("gemini")
    monkeypatch.setenv("GEMINI_API_KEY", "a-key")
    assert diagnose(agent) == []
    assert [problem.code for problem in diagnose(AgentSettings(command=["absent"]))] == ["missing_program"]
    assert diagnose(AgentSettings(command=["./in-the-worktree"])) == []


def test_init_is_offered_a_cli_with_a_key_first(install, monkeypatch):
    assert detect() == []
    install("claude", "codex", "opencode")
    monkeypatch.setenv("OPENAI_API_KEY", "a-key")
    assert [agent.kind for agent in detect()] == ["codex", "opencode", "claude"]


@pytest.mark.parametrize(
    ("message", "status", "code", "wait"),
    [
        ("API key not valid. Please pass a valid API key.", 400, "bad_credentials", None),
        ("Credit balance is too low", 400, "bad_credentials", None),
        ("Rate limit reached. Please try again in 1m30.5s.", None, "rate_limited", 90.5),
        ("Your quota will reset after 2h3m.", 429, "rate_limited", 7380),
        ("Overloaded", 529, "rate_limited", None),
        ("The tool named rate_limit has no schema", 400, "agent_failed", None),
        ("Prompt is too long", None, "agent_failed", None),
    ],
)
def test_a_providers_words_are_understood(message, status, code, wait):
    failure = failure_of(message, status)
    assert (failure.code, failure.retry_after) == (code, wait)
