"""What the host remembers about a workspace."""

import time
from pathlib import Path

from pydantic import Field

from treeyard.base.stored import Stored

RECORD = "workspace.json"
SET_ASIDE = "@"
"""Joins the id of a task to the time at which its workspace was set aside. No id holds it."""


class WorkspaceRecord(Stored):
    """Written last by `check_out`. The file's mtime is when a worker last held the workspace."""

    repo: str
    commit: str
    secret: str
    tracks_env_file: bool
    created: float = Field(default_factory=time.time)


def last_used(root: Path) -> float:
    return (root / RECORD if (root / RECORD).exists() else root).stat().st_mtime
