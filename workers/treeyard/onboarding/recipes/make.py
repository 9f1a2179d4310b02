"""Projects whose checks are targets of a Makefile."""

import re

from treeyard.onboarding.recipes.project import ProjectFiles, Recipe

MAKEFILES = ("GNUmakefile", "Makefile", "makefile")


def recipe(project: ProjectFiles) -> Recipe | None:
    for name in project.matching(*MAKEFILES):
        text = project.read(name)
        lines = re.findall(r"^([\w -]+?)\s*::?(?![:=])", text, re.MULTILINE)
        targets = {target for line in lines for target in line.split()}
        suite = next((target for target in ("test", "tests", "check") if target in targets), "")
        wanted = {"lint": "lint", "check" if suite == "check" else "test": suite}
        if gates := {gate: f"make {target}" for gate, target in wanted.items() if target in targets}:
            review = [name, *project.scripts_named_in([text])]
            return Recipe("make", [], gates, review, programs=("make",), found=[f"the targets of {name}"])
    return None
