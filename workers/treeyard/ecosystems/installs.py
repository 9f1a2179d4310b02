"""Reading a `setup` command, to tell when a copy of another checkout's dependencies gives the same result."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from treeyard.ecosystems.known import ECOSYSTEMS, INSTALL_SCRIPTS, Ecosystem

# Steps that leave nothing in the worktree. Most are how `init` gets a pinned version of a tool.
_NO_OUTPUT = re.compile(
    r"export PATH=\S+|(\.|source) \S+/activate|true|npm install --global --prefix ~/\S+ \S+|mkdir -p ~/\S+"
    r"|\S+ -m venv ~/\S+|~/\S+/pip install \S+|ln -sf ~/\S+ ~/\S+"
)
# Options that do not change which packages are installed.
_USUAL_OPTIONS = re.compile(
    r" (--(frozen|frozen-lockfile|locked|immutable|offline|prefer-offline|no-audit|no-fund|no-progress|quiet"
    r"|silent|ignore-scripts|loglevel=\w+)|-q|-r requirements\.txt|-e \.|\.?venv)(?= |$)"
)


@dataclass(frozen=True)
class SetupSteps:
    installs: frozenset[tuple[str, Ecosystem]] = frozenset()
    """Each package manager that it runs, with the folder that it runs in."""
    usual: bool = False
    """It does only what anyone who works on the project has done in their own checkout."""
    reads_sources: bool = True
    """It may read more than lockfiles and manifests."""
    links: bool = False
    """Its package managers link files from their caches, which beats copying them."""


def steps_of(command: str) -> SetupSteps:
    """Whatever is not understood counts as unusual, and as reading sources."""
    installs, usual, builds, links = set(), True, False, True
    try:
        for folder, words in _simple_commands(command):
            if _NO_OUTPUT.fullmatch(" ".join(words)):
                continue
            step = " ".join([os.path.basename(words[0]), *words[1:]])
            for each in ECOSYSTEMS:
                if each.installers and (tool := re.match(rf"(?:{each.installers})(?= |$)", step)):
                    break
            else:
                return SetupSteps()
            installs.add((folder, each))
            usual &= not _USUAL_OPTIONS.sub("", step[tool.end() :])
            builds |= tool.lastgroup == "builds"
            links &= step.split()[0] in each.linkers.split()
    except ValueError:
        return SetupSteps()
    return SetupSteps(frozenset(installs), usual and bool(installs), builds, links and bool(installs))


def _simple_commands(command: str) -> Iterator[tuple[str, list[str]]]:
    """Each with the folder that it runs in. Raises `ValueError` at a pipe, a redirection or the like."""
    if "`" in command or "$(" in command:
        raise ValueError(command)
    lexer = shlex.shlex(command.replace("\\\n", " ").replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    folders, words = ["."], []
    for token in (*lexer, ";"):
        if token.strip("();<>|&"):
            words.append(token)
            continue
        if words[:1] == ["cd"] and len(words) == 2:
            folders[-1] = os.path.normpath(os.path.join(folders[-1], words[1]))
        elif words:
            yield "" if folders[-1] == "." else folders[-1], words
        words = []
        if token == "(":
            folders.append(folders[-1])
        elif token == ")" and len(folders) > 1:
            folders.pop()
        elif token not in (";", "&&"):
            raise ValueError(token)


def has_install_scripts(root: Path, tracked: Iterable[str]) -> bool:
    """Whether a package of the repo's own runs a script as it is installed, which may write anywhere."""
    for path in (path for path in tracked if path.rpartition("/")[2] == "package.json"):
        with suppress(OSError, ValueError, AttributeError, RecursionError):
            scripts = json.loads((root / path).read_bytes()).get("scripts", {})
            # Husky's makes only the folder of git hooks, which a workspace is given anyway.
            if any(scripts.get(name) not in (None, "husky", "husky install") for name in INSTALL_SCRIPTS):
                return True
    return False
