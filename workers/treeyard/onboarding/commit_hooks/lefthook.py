"""Hooks that lefthook runs."""

from collections.abc import Iterator

from treeyard.onboarding.commit_hooks.hook import Hook, HookRunner
from treeyard.onboarding.commit_hooks.scripts import EVENTS, NODE_PROGRAMS
from treeyard.onboarding.recipes.pins import OWN_TOOLS_FIRST, pin_of, python_for, python_tool
from treeyard.onboarding.recipes.project import ProjectFiles, table

_CONFIGS = [
    f"{name}.{kind}"
    for name in ("lefthook", ".lefthook", ".config/lefthook")
    for kind in ("yml", "yaml", "toml", "json")
]


def runners(project: ProjectFiles) -> Iterator[HookRunner]:
    for path in project.matching(*_CONFIGS)[:1]:
        for event in (event for event in EVENTS if event in project.manifest(path)):
            run = f"lefthook run {event}"
            hooks = [Hook(f"lefthook's {event} in {path}", [[run]], EVENTS[event])]
            if EVENTS[event]:
                yield HookRunner("lefthook", hooks)
                continue
            enter, setup = _program(project)
            yield HookRunner("lefthook", hooks, enter + run, setup, review=[path])


def _program(project: ProjectFiles) -> tuple[str, list[str]]:
    package = project.hints("package.json")
    if any("lefthook" in name for key in ("devDependencies", "dependencies") for name in table(package, key)):
        return NODE_PROGRAMS, []
    pin = pin_of(project, "lefthook")
    if project.installed("lefthook") and not pin:
        return "", []
    return OWN_TOOLS_FIRST, python_tool("lefthook", pin, python_for(project))
