"""One recipe for a whole repo, which may hold several kinds of project."""

import re
import shlex
from collections import Counter
from dataclasses import replace

from treeyard.onboarding.recipes import cargo, cmake, go, make, meson, node, python
from treeyard.onboarding.recipes.project import ProjectFiles, Recipe

_ECOSYSTEMS = (node, python, cargo, go)
"""Each has `MANIFESTS` and `recipe`. Every one that is found counts, at the root or one folder down."""
_BUILD_SYSTEMS = (cmake, meson, make)
"""Tried in this order where no ecosystem has tests. A Makefile beside CMake's files is rarely the real suite."""
_UNKNOWN = (
    "pom.xml", "build.gradle*", "Gemfile", "composer.json", "mix.exs", "pubspec.yaml", "*.sln", "deno.json*",
    "MODULE.bazel", "build.zig", "Package.swift", "noxfile.py", "[Jj]ustfile", "Taskfile.yml",
)  # fmt: skip
_ASIDE = re.compile(
    r"\..*|docs?|examples?|samples?|tests?|testdata|fixtures|vendor|third_party|bench.*|fuzz|website"
)
_MOST_FOLDERS = 6


def recipe_for(project: ProjectFiles) -> Recipe:
    parts = _ecosystems(project)
    if not any("test" in part.gates for part in parts.values()):
        offered = [found for system in _BUILD_SYSTEMS if (found := system.recipe(project))]
        testing = [found for found in offered if found.gates.keys() & {"test", "check"}]
        offered = testing if testing or any(part.gates for part in parts.values()) else offered
        if loose := offered[0] if offered else python.recipe(project) if not parts else None:
            enter = "".join(part.enter for part in parts.values())
            parts[loose.kind] = replace(loose, gates={n: enter + line for n, line in loose.gates.items()})
    whole = _joined(parts)
    unknown = [
        f"{path}: `init` cannot read it, so add its checks yourself" for path in project.matching(*_UNKNOWN)
    ]
    return replace(whole, left_out=whole.left_out + unknown)


def _ecosystems(project: ProjectFiles) -> dict[str, Recipe]:
    parts: dict[str, Recipe] = {}
    for kind in _ECOSYSTEMS:
        if project.matching(*kind.MANIFESTS) and (found := kind.recipe(project)):
            parts[found.kind] = found
            continue
        # As in `frontend/` beside `backend/`.
        folders = {path.split("/")[0] for path in project.matching(*(f"*/{name}" for name in kind.MANIFESTS))}
        for number, folder in enumerate(sorted(name for name in folders if not _ASIDE.fullmatch(name))):
            label = re.sub(r"[^\w.-]", "-", folder, flags=re.ASCII)[:40].lstrip(".-") or "project"
            if number >= _MOST_FOLDERS:
                found = Recipe("", left_out=[f"only {_MOST_FOLDERS} projects of one kind are read"])
            elif not ((found := kind.recipe(project.under(folder))) and found.gates):
                continue
            parts[f"{label}-{found.kind}" if label in parts else label] = _moved(found, folder)
    return parts


def _moved(recipe: Recipe, folder: str) -> Recipe:
    enter = f"cd {shlex.quote(f'./{folder}' if folder.startswith('-') else folder)} && "
    return replace(
        recipe,
        setup=[f"({enter}{' && '.join(recipe.setup)})"] if recipe.setup else [],
        gates={name: enter + command for name, command in recipe.gates.items()},
        review=[f"{folder}/{path}" for path in recipe.review],
        warm=recipe.warm and f"({enter}{recipe.warm})",
        enter="",
        found=[f"{folder}/: {line}" for line in recipe.found],
        left_out=[f"{folder}/: {line}" for line in recipe.left_out],
    )


def _joined(parts: dict[str, Recipe]) -> Recipe:
    uses = Counter(name for part in parts.values() for name in part.gates)
    return Recipe(
        kind=", ".join(dict.fromkeys(part.kind for part in parts.values() if part.kind)),
        setup=[step for part in parts.values() for step in part.setup],
        gates={
            f"{label}-{name}" if uses[name] > 1 else name: command
            for label, part in parts.items()
            for name, command in part.gates.items()
        },
        review=list(dict.fromkeys(path for part in parts.values() if part.gates for path in part.review)),
        warm=" && ".join(part.warm for part in parts.values() if part.warm) or None,
        programs=tuple(dict.fromkeys(program for part in parts.values() for program in part.programs)),
        enter="".join(dict.fromkeys(part.enter for part in parts.values())),
        found=[line for part in parts.values() for line in part.found],
        left_out=[line for part in parts.values() for line in part.left_out],
    )
