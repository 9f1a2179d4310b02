"""What the operator's git config says: their name, and what git runs on the host in their checkout."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from treeyard.git.config import ListedConfig, parse_config
from treeyard.git.mirror import Mirror
from treeyard.git.repository import Repository, split_nul

_ASK = """
hooks=$(git rev-parse --git-path hooks)
printf '%s\\0' "$hooks"
git config -z --list --show-origin
"""
_RUNS = re.compile(
    r"core\.fsmonitor|filter\..+\.(?:clean|smudge|process)|hook\..+\.command"
    r"|gpg\.(?:.+\.)?program|gpg\.ssh\.defaultkeycommand"
)


@dataclass(frozen=True)
class Configured:
    paths: tuple[Path, ...] = ()
    """The hooks folder, hooks that are links, and included config files, whether or not they exist yet."""
    commands: tuple[str, ...] = ()


def configured_in(checkout: Path | None) -> Configured:
    if checkout is None or not (checkout / ".git").exists():
        return Configured()
    folder, *fields = split_nul(Repository(checkout, operator_config=True).script(_ASK).stdout)
    hooks, listed = checkout / folder, ListedConfig.parse(checkout, fields)
    return Configured(
        (hooks, *(hook for hook in hooks.glob("*") if hook.is_symlink()), *listed.included),
        tuple(value for key, value in listed.settings if _RUNS.fullmatch(key)),
    )


_FALLBACK = {"name": "Treeyard", "email": "treeyard@localhost"}


def operator_settings(mirror: Mirror, pattern: str) -> list[tuple[str, str]]:
    """Those whose keys match, in git's order. A local repo's own config counts too."""
    local = mirror.repo.local_path
    git = Repository(local, operator_config=True) if local and local.is_dir() else mirror.online
    return parse_config(git.look_up("config", "-z", "--get-regexp", pattern).stdout)


def identity_env(mirror: Mirror) -> dict[str, str]:
    """The operator's git identity, as the variables that give it to a git that reads no config."""
    config = dict(operator_settings(mirror, r"^(user|author|committer)\.(name|email)$"))
    env = {}
    for role in ("author", "committer"):
        for part, fallback in _FALLBACK.items():
            name = f"GIT_{role}_{part}".upper()
            env[name] = (
                os.environ.get(name) or config.get(f"{role}.{part}") or config.get(f"user.{part}") or fallback
            )
    return env
