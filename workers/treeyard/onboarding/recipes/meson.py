"""Meson projects."""

import re

from treeyard.onboarding.recipes.pins import OWN_TOOLS_FIRST, pin_of, python_for, python_tool
from treeyard.onboarding.recipes.project import ProjectFiles, Recipe

_OPTIONS = ("meson.options", "meson_options.txt")
_TURNS_ON_TESTS = re.compile(r"option\s*\(\s*'((?:build[-_]|enable[-_])?tests?)'\s*,\s*type\s*:\s*'(\w+)'")
_ON = {"boolean": "true", "feature": "enabled"}
_MOST_FILES = 200


def recipe(project: ProjectFiles) -> Recipe | None:
    if "meson.build" not in project.files:
        return None
    files = sorted((path for path in project.files if path.endswith("meson.build")), key=len)[:_MOST_FILES]
    tested = any(re.search(r"^\s*test\s*\(", project.read(path), re.MULTILINE) for path in files)
    switches = _TURNS_ON_TESTS.findall("\n".join(map(project.text, _OPTIONS)))
    options = "".join(f" -D{name}={_ON[kind]}" for name, kind in switches if kind in _ON)
    setup = []
    for tool in ("meson", "ninja"):
        if (pin := pin_of(project, tool)) or not project.installed(tool):
            setup += python_tool(tool, pin, python_for(project))
    enter = OWN_TOOLS_FIRST * bool(setup)
    build = f"{enter}meson setup meson-build{options} && meson compile -C meson-build"
    test = f"{enter}meson test -C meson-build --print-errorlogs"
    return Recipe(
        "meson",
        setup,
        {"build": build} | ({"test": test} if tested else {}),
        review=project.matching("meson.build", *_OPTIONS),
        warm=build,
        found=["Meson, from meson.build"],
    )
