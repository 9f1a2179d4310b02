"""Which commit hooks a repo has, making gates of them, and which of them the gates leave out."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from treeyard.git.repository import Repository
from treeyard.onboarding.commit_hooks import lefthook, pre_commit, scripts
from treeyard.onboarding.commit_hooks.hook import Hook, HookRunner
from treeyard.onboarding.commit_hooks.scripts import Installed
from treeyard.onboarding.recipes.make import MAKEFILES
from treeyard.onboarding.recipes.project import ProjectFiles, Recipe, table

_DEEPEST_CALL = 3


def runners_of(project: ProjectFiles, checkout: Path | None) -> list[HookRunner]:
    installed = _installed(project, checkout) if checkout else Installed()
    return [*pre_commit.runners(project), *lefthook.runners(project), *scripts.runners(project, installed)]


def _installed(project: ProjectFiles, checkout: Path) -> Installed:
    asked = Repository(checkout, operator_config=True).attempt("rev-parse", "--git-path", "hooks")
    committed, private = {}, {}
    for event in scripts.EVENTS if asked.ok else ():
        file = checkout / asked.text / event
        if (path := os.path.relpath(file.resolve(), checkout.resolve())) in project.files:
            committed[event] = path
        elif file.is_file() and os.access(file, os.R_OK | os.X_OK) and file.parent.name != "_":
            # A folder named `_` holds husky's stubs, which only call the committed scripts.
            private[event] = (str(file), file.read_text(errors="replace"))
    return Installed(committed, private)


def with_hooks(recipe: Recipe, project: ProjectFiles, runners: list[HookRunner]) -> Recipe:
    """The recipe with a gate for each runner. They go first, as they would before a commit."""
    gates: dict[str, str] = {}
    for runner in runners:
        if not runner.command or not uncovered(project, [runner], [*gates.values(), *recipe.gates.values()]):
            continue
        name = runner.name
        while name in gates or name in recipe.gates:
            name += "-hook"
        gates[name] = recipe.enter + runner.command
        names = ", ".join(hook.name for hook in runner.hooks if not hook.why_no_gate)
        recipe = replace(
            recipe,
            setup=recipe.setup + runner.setup,
            review=list(dict.fromkeys(recipe.review + runner.review)),
            staged=recipe.staged + (name,) * runner.staged,
            found=[*recipe.found, "commit hooks: " + names.replace(", pre-commit's ", ", ")],
        )
    recipe = replace(recipe, gates=gates | recipe.gates)
    missed = uncovered(project, runners, [*recipe.setup, *recipe.gates.values()])
    return replace(recipe, left_out=recipe.left_out + [f"{h.name}: {h.why_no_gate}" for h in missed])


def uncovered(project: ProjectFiles, runners: Iterable[HookRunner], commands: Iterable[str]) -> list[Hook]:
    """The hooks that these commands do not run."""
    text = pre_commit.plain(with_what_they_call(project, commands))

    def is_run(sign: str) -> bool:
        return bool(re.search(re.escape(sign) + r"(?![\w:-])" * sign[-1].isalnum(), text))

    return [
        hook
        for runner in runners
        for hook in runner.hooks
        if not any(all(map(is_run, signs)) for signs in hook.signs)
    ]


def with_what_they_call(project: ProjectFiles, commands: Iterable[str]) -> str:
    """Commands, followed by the package scripts and Makefile rules that they run."""
    package = table(project.hints("package.json"), "scripts")
    makefile = "\n".join(map(project.read, project.matching(*MAKEFILES)[:1]))
    rules = dict(re.findall(r"^([\w-]+) *:(?!=)(.*(?:\n\t.*)*)", makefile, re.MULTILINE))
    found = list(commands)
    for _ in range(_DEEPEST_CALL):
        text = "\n".join(found)
        called = [package.get(n) for n in re.findall(r"\b(?:npm|pnpm|yarn|bun) (?:run )?([\w:-]+)", text)]
        # What follows a rule's colon is made first.
        called += [f"make {rules[n].strip(' ')}" for n in re.findall(r"[\w-]+", _made(text)) if n in rules]
        found += [body for body in called if isinstance(body, str) and body not in found]
    return "\n".join(found) + "\n"


def _made(text: str) -> str:
    return " ".join(re.findall(r"\bmake ([\w -]+)", text))
