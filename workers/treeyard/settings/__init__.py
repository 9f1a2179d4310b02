"""The operator's config: `treeyard.toml`, with `TREEYARD_*` variables over it."""

from treeyard.settings.checks import Checks
from treeyard.settings.finding import CONFIG_NAME, find_config
from treeyard.settings.loading import load_settings
from treeyard.settings.schema import (
    AgentSettings,
    DiskSettings,
    Gate,
    Hooks,
    HttpSettings,
    RepoSettings,
    SandboxSettings,
    Settings,
)
from treeyard.settings.values import Command, argv_of, shown

__all__ = [
    "CONFIG_NAME",
    "AgentSettings",
    "Checks",
    "Command",
    "DiskSettings",
    "Gate",
    "Hooks",
    "HttpSettings",
    "RepoSettings",
    "SandboxSettings",
    "Settings",
    "argv_of",
    "find_config",
    "load_settings",
    "shown",
]
