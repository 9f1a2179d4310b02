"""One adapter for each agent CLI. `protocol.py` says what an adapter provides."""

from treeyard.agents.kinds import claude, codex, gemini, opencode
from treeyard.agents.kinds.protocol import Kind

KINDS: dict[str, Kind] = {"claude": claude, "codex": codex, "gemini": gemini, "opencode": opencode}
"""By the name that a config gives as `kind`. `settings.AgentSettings.kind` lists the same names."""
