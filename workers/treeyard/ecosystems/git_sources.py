"""The forges that a repo's files name: where a dependency is cloned from, or downloaded by a forge's own routes.

A forge is kept from tasks, so finding one too many opens nothing. That is why these files are searched, not parsed.
"""

import re
from collections.abc import Iterable

from treeyard.ecosystems.known import is_named
from treeyard.ecosystems.registries import names_registries
from treeyard.settings.hosts import is_on_a_forge, server_of

_REMOTE = r"[ \t]*[\"']?([^\s\"',}]{1,2000})"
_CLONED_FROM = {
    ".gitmodules": r"(?im)^[ \t]*url[ \t]*=",
    ".pre-commit-config.yaml pnpm-lock.yaml": r"repo: ",
    "bun.lock": r"@git\+",
    "uv.lock pdm.lock pyproject.toml Cargo.toml": r"git[ \t]*=",
    "poetry.lock pylock.toml": r'type = "git",?\s+url =',
    "Pipfile.lock": r'"git":',
    "Gemfile.lock": r"GIT\s+remote:",
    "pubspec.lock": r"url:(?=.{1,2000}\n +source: git)",
    "mix.lock": r"\{:git,",
    "composer.lock": r'"type": "git",\s+"url":',
}


def names_forges(path: str) -> bool:
    return names_registries(path) or is_named(path, " ".join(_CLONED_FROM))


def forges_in(path: str, content: bytes, downloads: Iterable[str]) -> set[str]:
    """Their host names, with no port. `downloads` are the file's download addresses."""
    remotes = [*filter(is_on_a_forge, downloads)]
    for names, before in _CLONED_FROM.items():
        if is_named(path, names):
            remotes += re.findall(before + _REMOTE, content.decode("utf-8-sig", errors="replace"))
    return {server for remote in remotes if (server := server_of(remote))}
