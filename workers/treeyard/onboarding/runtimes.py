"""Whether the Node and Python at hand are the ones that the repo asks for. `setup` installs neither."""

import re
from collections.abc import Callable, Iterator

from treeyard.onboarding.check import Check
from treeyard.onboarding.recipes.pins import numbers, oldest_python, pin_of
from treeyard.onboarding.recipes.project import ProjectFiles, table

_NODE_FOR_PNPM_11 = (22, 13)


def mismatches(
    project: ProjectFiles, commands: str, version_of: Callable[[str], str | None]
) -> Iterator[Check]:
    """`commands` are `setup` and the gates. A mismatch is a fault only where an installer refuses it."""
    if "package.json" in project.files and (have := version_of("node")):
        yield from _node(project, commands, have)
    python = re.search(r"(python3[\d.]*) -m (?:venv|unittest)", commands)
    # uv finds the right Python by itself.
    if python and "uv sync" not in commands and (have := version_of(python[1])):
        oldest, pin = oldest_python(project), pin_of(project, "python")
        if oldest and numbers(have) < oldest.numbers:
            yield _mismatch("Python", have, f"{oldest.version} or later", oldest.source, fatal=True)
        elif pin and not pin.fits(have):
            yield _mismatch("Python", have, pin.version, pin.source)


def _node(project: ProjectFiles, commands: str, have: str) -> Iterator[Check]:
    pnpm, pin = re.search(r"\bpnpm@(\d+)", commands), pin_of(project, "node")
    oldest = re.fullmatch(r">= *v?([\d.]+)", str(table(project.hints("package.json"), "engines").get("node")))
    if pnpm and int(pnpm[1]) >= 11 and numbers(have) < _NODE_FOR_PNPM_11:
        yield _mismatch("Node", have, "22.13 or later", f"pnpm {pnpm[1]}", fatal=True)
    elif oldest and numbers(have) < numbers(oldest[1]):
        strict = re.search(r"^engine-strict *= *true", project.text(".npmrc"), re.MULTILINE)
        fatal = bool(strict or re.search(r"\b(yarn install --frozen|pnpm install)", commands))
        yield _mismatch("Node", have, f"{oldest[1]} or later", "engines in package.json", fatal=fatal)
    elif pin and not pin.fits(have):
        yield _mismatch("Node", have, pin.version, pin.source)


def _mismatch(runtime: str, have: str, wanted: str, source: str, *, fatal: bool = False) -> Check:
    message = f"{source} asks for {runtime} {wanted}, and tasks would get {have}."
    fix = f"Install {runtime} {wanted}, and put it first on the PATH that Treeyard starts with."
    return Check(runtime.lower(), "fail" if fatal else "warn", message, fix, "wrong_version")
