import os
import re

import pytest

from tests.agents.harness import CLIS, AgentHarness
from tests.support.needs import need

_PROVIDERS = re.compile(
    r"ANTHROPIC|CLAUDE|OPENAI|CODEX|GEMINI|GOOGLE|OPENCODE|_API_KEY|_PROXY", re.IGNORECASE
)


@pytest.fixture(autouse=True)
def _no_real_provider(monkeypatch):
    for name in [name for name in os.environ if _PROVIDERS.search(name)]:
        monkeypatch.delenv(name)


@pytest.fixture
def clis(monkeypatch):
    """The pinned CLIs, first on PATH."""
    need((CLIS / "claude").exists(), "the agent CLIs: run scripts/install-agents")
    monkeypatch.setenv("PATH", f"{CLIS}:{os.environ['PATH']}")


@pytest.fixture
def harness(tmp_path):
    with AgentHarness(tmp_path) as harness:
        yield harness
