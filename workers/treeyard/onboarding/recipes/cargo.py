"""Rust projects."""

from treeyard.onboarding.recipes.project import ProjectFiles, Recipe

MANIFESTS = ("Cargo.toml",)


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
    gates["test"] = f"cargo test{scope}{locked}"
    review = project.matching(
        "Cargo.toml", ".cargo/config*", "rust-toolchain*", "clippy.toml", ".clippy.toml", "*rustfmt.toml"
    )
    review += ["**/Cargo.toml"] * bool(scope)
    warm = f"cargo test{scope}{locked} --no-run"
    found = ["Rust, from Cargo.toml"]
    setup = [f"cargo fetch{locked}"]
    return Recipe("cargo", setup, gates, review, warm, ("cargo",), found=found, left_out=left_out)
