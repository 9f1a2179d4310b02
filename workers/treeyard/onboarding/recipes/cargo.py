"""Rust projects."""

import re

from treeyard.onboarding.recipes.project import ProjectFiles, Recipe

MANIFESTS = ("Cargo.toml",)
_TEST = re.compile(r"#\[(cfg\(.*)?[\w:]*test|^\s*(//[/!]\s*)?```|#!?\[doc *=", re.MULTILINE)
_MOST_SOURCES = 50


def recipe(project: ProjectFiles) -> Recipe:
    scope = " --workspace" * ("workspace" in project.manifest("Cargo.toml"))
    locked = " --locked" * ("Cargo.lock" in project.files)
    strict = " -- -D warnings" * project.runs(r"clippy.*(-D ?|--deny[ =])warnings")
    gates, left_out = {}, []
    for gate, tool, options in (("format", "fmt", " --all --check"), ("lint", "clippy", scope + strict)):
        if not project.runs(rf"cargo( \+\S+)? {tool}|command: *{tool}\b"):
            continue
        if project.version_of(f"cargo-{tool}"):
            gates[gate] = f"cargo {tool}{options}"
        else:
            left_out.append(f"cargo {tool}: it is not installed here")
    warm = f"cargo test{scope}{locked} --no-run"
    gates |= {"test": f"cargo test{scope}{locked}"} if _has_tests(project) else {"build": warm}
    review = project.matching(
        "Cargo.toml", ".cargo/config*", "rust-toolchain*", "clippy.toml", ".clippy.toml", "*rustfmt.toml"
    )
    review += ["**/Cargo.toml"] * bool(scope)
    found = ["Rust, from Cargo.toml"]
    setup = [f"cargo fetch{locked}"]
    return Recipe("cargo", setup, gates, review, warm, ("cargo",), found=found, left_out=left_out)


def _has_tests(project: ProjectFiles) -> bool:
    """Examples in the docs are tests too. A project that is too large to read through surely has some."""
    sources = [path for path in project.files if path.endswith(".rs")]
    return len(sources) > _MOST_SOURCES or any(
        "tests" in path.split("/") or _TEST.search(project.read(path)) for path in sources
    )
