"""One recipe for a whole repo, which may hold several kinds of project."""

import re
import shlex
from collections import Counter
from dataclasses import replace

from treeyard.onboarding.recipes import compiled, node, python
from treeyard.onboarding.recipes.project import ProjectFiles, Recipe

_KINDS = {
    node.recipe: ("package.json",),
    python.recipe: ("pyproject.toml", "setup.py", "requirements.txt"),
    compiled.cargo: ("Cargo.toml",),
    compiled.go: ("go.mod", "go.work"),
}
_ASIDE = re.compile(
    r"\..*|docs?|examples?|samples?|tests?|testdata|fixtures|vendor|third_party|bench.*|fuzz|website"
)
_MOST_FOLDERS = 6


def recipe_for(project: ProjectFiles) -> Recipe:
    parts: dict[str, Recipe] = {}
    for kind, manifests in _KINDS.items():
        if project.matching(*manifests) and (found := kind(project)):
            parts[found.kind] = found
            continue
        # As in `frontend/` beside `backend/`.
        folders = {path.split("/")[0] for path in project.matching(*(f"*/{name}" for name in manifests))}
        for folder in sorted(name for name in folders if not _ASIDE.fullmatch(name))[:_MOST_FOLDERS]:
            if (found := kind(project.under(folder))) and found.gates:
                label = re.sub(r"[^\w.-]", "-", folder, flags=re.ASCII)[:40].lstrip(".-") or found.kind
                parts[f"{label}-{found.kind}" if label in parts else label] = _moved(found, folder)
    if not any(part.gates for part in parts.values()):
        loose = compiled.make(project) or (python.recipe(project) if not parts else None)
        parts |= {loose.kind: loose} if loose else {}
    return _joined(parts)


def _moved(recipe: Recipe, folder: str) -> Recipe:
    enter = f"cd {shlex.quote(f'./{folder}' if folder.startswith('-') else folder)} && "
    return replace(
        recipe,
        setup=[f"({enter}{' && '.join(recipe.setup)})"] if recipe.setup else [],
        gates={name: enter + command for name, command in recipe.gates.items()},
        review=[f"{folder}/{path}" for path in recipe.review],
        warm=recipe.warm and f"({enter}{recipe.warm})",
    )


def _joined(parts: dict[str, Recipe]) -> Recipe:
    uses = Counter(name for part in parts.values() for name in part.gates)
    return Recipe(
        kind=", ".join(dict.fromkeys(part.kind for part in parts.values())),
        setup=[step for part in parts.values() for step in part.setup],
        gates={
            f"{label}-{name}" if uses[name] > 1 else name: command
            for label, part in parts.items()
            for name, command in part.gates.items()
        },
        review=list(dict.fromkeys(path for part in parts.values() if part.gates for path in part.review)),
        warm=" && ".join(part.warm for part in parts.values() if part.warm) or None,
        programs=tuple(dict.fromkeys(program for part in parts.values() for program in part.programs)),
    )
