"""Hooks that are a script or a command: husky's, those in package.json, and git's own."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from treeyard.onboarding.commit_hooks.hook import Hook, HookRunner
from treeyard.onboarding.recipes.project import ProjectFiles, table

EVENTS = {
    "pre-commit": None,
    "commit-msg": "Treeyard writes the message of the commit that lands",
    "pre-push": "it judges a push, and a gate judges a commit",
}
"""The hooks that can refuse a change, each with the reason why it cannot be a gate."""
NODE_PROGRAMS = 'export PATH="$PWD/node_modules/.bin:$PATH" && '
_USUAL_FOLDERS = (".husky", ".githooks", "githooks", ".git-hooks", "git-hooks", ".hooks")
_INSTALLED_BY_A_TOOL = re.compile(
    r"pre-commit\.com|lefthook|husky|simple.git.hooks|yorkie|prek", re.IGNORECASE
)
_NO_CHECK = re.compile(r"\s*(#.*|set -\w+|\. .*husky\.sh.*|(command -v )?git[ -]lfs .*)?")
_LINT_STAGED = (".lintstagedrc*", "lint-staged.config.*")


@dataclass(frozen=True)
class Installed:
    """The hooks that git would run in the operator's checkout."""

    committed: Mapping[str, str] = field(default_factory=dict)
    """For each event, the path of its script in the repo."""
    private: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """For each event, the path and text of a script that is not committed."""


def runners(project: ProjectFiles, installed: Installed) -> Iterator[HookRunner]:
    for event, why_not in EVENTS.items():
        paths = project.matching(*(f"{folder}/{event}" for folder in _USUAL_FOLDERS))
        for path in dict.fromkeys([*paths, *filter(None, [installed.committed.get(event)])]):
            if lines := _commands_in(project.read(path)):
                hook = Hook(path, [[path], lines], why_not)
                command = None if why_not else _command_for(path, project.read(path))
                yield HookRunner(event, [hook], command, review=[path, *project.matching(*_LINT_STAGED)])
        for tool, line in _in_package_json(project, event):
            hook = Hook(f"{tool}'s {event} in package.json", [[line]], why_not)
            command = None if why_not else NODE_PROGRAMS + line
            yield HookRunner(
                event, [hook], command, review=["package.json", *project.matching(*_LINT_STAGED)]
            )
        path, text = installed.private.get(event, ("", ""))
        if (lines := _commands_in(text)) and not _INSTALLED_BY_A_TOOL.search(text):
            yield HookRunner(
                event, [Hook(path, [lines], why_not or "it is not committed, so no task can see it")]
            )


def _commands_in(script: str) -> list[str]:
    return [line.strip() for line in script.splitlines() if not _NO_CHECK.fullmatch(line)]


def _command_for(path: str, script: str) -> str:
    if path.startswith(".husky/"):
        return f"{NODE_PROGRAMS}sh -e {path}"
    # By its interpreter, since a script may be committed without the right to run it.
    interpreter = re.match(r"#! *(?:/usr/bin/env +)?([\w/. -]+)\n", script)
    return f"{interpreter[1].strip() if interpreter else 'sh'} {shlex.quote(f'./{path}')}"


def _in_package_json(project: ProjectFiles, event: str) -> Iterator[tuple[str, str]]:
    package = project.hints("package.json")
    for keys in (("husky", "hooks"), ("simple-git-hooks",), ("gitHooks",)):
        if isinstance(line := table(package, *keys).get(event), str) and line.strip():
            yield keys[0], line.strip()
