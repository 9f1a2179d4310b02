"""Reading what `git config -z --list` prints."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from treeyard.git.repository import split_nul

_INCLUDE = re.compile(r"include(?:if\..+)?\.path")
_TRUE = ("true", "yes", "on", "1")


def parse_config(listed: bytes) -> list[tuple[str, str]]:
    return [_setting(row) for row in split_nul(listed)]


def is_true(value: str | None) -> bool:
    return (value or "").lower() in _TRUE


@dataclass(frozen=True)
class ListedConfig:
    settings: list[tuple[str, str]]
    files: list[Path]
    """Where each of the settings came from."""

    @classmethod
    def parse(cls, folder: Path, fields: Sequence[str]) -> "ListedConfig":
        """From a list that git printed in `folder`, with `--show-origin`."""
        files = [folder / origin.removeprefix("file:") for origin in fields[::2]]
        return cls([_setting(row) for row in fields[1::2]], files)

    @property
    def included(self) -> list[Path]:
        """Whether or not they exist yet."""
        return [
            file.parent / os.path.expanduser(value)
            for file, (key, value) in zip(self.files, self.settings, strict=True)
            if _INCLUDE.fullmatch(key)
        ]


def _setting(row: str) -> tuple[str, str]:
    """A key with no value is true."""
    key, has_value, value = row.partition("\n")
    return key, value if has_value else "true"
