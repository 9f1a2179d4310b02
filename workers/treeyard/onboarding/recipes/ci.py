"""What the repo's CI does."""

import re
from collections.abc import Iterator
from typing import Any

from treeyard.onboarding.recipes.project import ProjectFiles, strings, table, tables

_SIDE_JOB = re.compile(r"release|publish|deploy|docs?\b|pages|bench|fuzz|stream|integration|nightly|codeql")
_CHECKER = re.compile(
    r"\b(?:(?:npm|pnpm|yarn|bun) run|make|just|cargo|nox -s) +([\w:-]*(?:test|lint|check|type|size|deny|audit)[\w:-]*)"
    r"|(?:^|run |-m |npx |uvx |&& )(mypy|pyright|pylint|ruff|flake8|black|isort|codespell|eslint|prettier|biome|tsc"
    r"|knip|shellcheck|clang-format|clang-tidy|staticcheck|nox)(?= |$)"
)
_MOST_WORKFLOWS = 30


def steps(project: ProjectFiles) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each step of the jobs that check changes, with its file."""
    while project.outer:
        project = project.outer
    patterns = (".github/workflows/*.y*ml", ".github/actions/*/action.y*ml")
    for path in project.matching(*patterns)[:_MOST_WORKFLOWS]:
        if path.endswith((".yml", ".yaml")) and not _SIDE_JOB.search(path):
            workflow = project.hints(path)
            for job in (*table(workflow, "jobs").values(), table(workflow, "runs")):
                yield from ((path, step) for step in tables(table(job).get("steps")))
    for job in project.hints(".gitlab-ci.yml").values():
        for key in ("before_script", "script"):
            yield from ((".gitlab-ci.yml", {"run": line}) for line in strings(table(job).get(key)))


def commands(project: ProjectFiles) -> Iterator[tuple[str, str]]:
    for path, step in steps(project):
        if isinstance(script := step.get("run"), str):
            yield from (
                (path, line.strip()) for line in script.splitlines() if not line.lstrip().startswith("#")
            )


def checks_beyond(project: ProjectFiles, covered: str) -> list[str]:
    """CI's commands that look like checks, and whose tool or script `covered` does not name."""
    found: dict[str, str] = {}
    for path, line in commands(project):
        if (check := _CHECKER.search(line)) and " install " not in line:
            name = check[1] or check[2]
            if not re.search(rf"(?<![\w:-]){re.escape(name)}(?![\w:-])", covered):
                found.setdefault(name, f"`{line[:80]}`, which {path} runs")
    return list(found.values())
