"""The options that every command takes, wherever on the line they were given."""

from dataclasses import dataclass
from pathlib import Path


@dataclass
class Given:
    config: Path | None = None
    json: bool = False


given = Given()
