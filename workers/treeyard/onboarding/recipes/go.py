"""Go projects."""

import re
import shlex

from treeyard.onboarding.recipes.project import ProjectFiles, Recipe

MANIFESTS = ("go.mod", "go.work")


def recipe(project: ProjectFiles) -> Recipe:
    used = re.findall(r"^\s*(?:use\s+)?(\.[\w./-]*)\s*(?://.*)?$", project.text("go.work"), re.MULTILINE)
    packages = shlex.join(f"{folder.rstrip('/')}/..." for folder in used or ["."])
    gates, left_out = {}, []
    if project.runs(r"\bgofmt\b"):
        gates["format"] = "! gofmt -l . | grep -v ^vendor/"
    if project.matching(".golangci.*") and project.installed("golangci-lint"):
        gates["lint"] = f"golangci-lint run {packages}"
    elif project.runs(r"\bgo vet\b"):
        gates["lint"] = f"go vet {packages}"
    if project.matching(".golangci.*") and not project.installed("golangci-lint"):
        left_out.append("golangci-lint: it is not installed here")
    if any(path.endswith("_test.go") for path in project.files):
        # It also compiles the packages that have no tests.
        gates["test"] = f"go test {packages}"
    else:
        gates["build"] = f"go build -o /dev/null {packages}"
    setup = [] if "vendor/modules.txt" in project.files else ["go mod download"]
    review = project.matching("go.mod", "go.work", ".golangci.*")
    warm, found = f"go test -exec true {packages}", [f"Go, from {project.matching(*MANIFESTS)[0]}"]
    return Recipe("go", setup, gates, review, warm, ("go",), found=found, left_out=left_out)
