"""Cargo, Go and plain Make projects."""

import re
import shlex

from treeyard.onboarding.recipes.project import ProjectFiles, Recipe


def cargo(project: ProjectFiles) -> Recipe | None:
    if "Cargo.toml" not in project.files:
        return None
    scope = " --workspace" * ("workspace" in project.manifest("Cargo.toml"))
    locked = " --locked" * ("Cargo.lock" in project.files)
    gates = {}
    if project.runs(r"cargo( \+\S+)? fmt") and project.installed("cargo-fmt"):
        gates["format"] = "cargo fmt --all --check"
    if project.runs(r"cargo( \+\S+)? clippy") and project.installed("cargo-clippy"):
        strict = " -- -D warnings" * project.runs(r"clippy.*(-D ?|--deny[ =])warnings")
        gates["lint"] = f"cargo clippy{scope}{strict}"
    gates["test"] = f"cargo test{scope}{locked}"
    review = project.matching(
        "Cargo.toml", ".cargo/config*", "rust-toolchain*", "clippy.toml", ".clippy.toml", "*rustfmt.toml"
    )
    review += ["**/Cargo.toml"] * bool(scope)
    warm = f"cargo test{scope}{locked} --no-run"
    return Recipe("cargo", [f"cargo fetch{locked}"], gates, review, warm, ("cargo",))


def go(project: ProjectFiles) -> Recipe | None:
    if not project.matching("go.mod", "go.work"):
        return None
    used = re.findall(r"^\s*(?:use\s+)?(\.[\w./-]*)\s*(?://.*)?$", project.text("go.work"), re.MULTILINE)
    packages = shlex.join(f"{folder.rstrip('/')}/..." for folder in used or ["."])
    gates = {}
    if project.runs(r"\bgofmt\b"):
        gates["format"] = "! gofmt -l . | grep -v ^vendor/"
    if project.matching(".golangci.*") and project.installed("golangci-lint"):
        gates["lint"] = f"golangci-lint run {packages}"
    elif project.runs(r"\bgo vet\b"):
        gates["lint"] = f"go vet {packages}"
    # It also compiles packages that have no tests and, unlike `go build`, leaves no program behind.
    gates["test"] = f"go test {packages}"
    setup = [] if "vendor/modules.txt" in project.files else ["go mod download"]
    review = project.matching("go.mod", "go.work", ".golangci.*")
    return Recipe("go", setup, gates, review, f"go test -exec true {packages}", ("go",))


def make(project: ProjectFiles) -> Recipe | None:
    for name in project.matching("GNUmakefile", "Makefile", "makefile"):
        targets = re.findall(r"^(lint|test|check)\s*:(?!=)", project.read(name), re.MULTILINE)
        wanted = ("lint", "test" if "test" in targets else "check")
        if gates := {target: f"make {target}" for target in wanted if target in targets}:
            return Recipe(
                "make", [], gates, [name, *project.scripts_named_in([project.read(name)])], None, ("make",)
            )
    return None
