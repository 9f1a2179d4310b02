"""Projects with a package.json."""

import re
import shlex
from typing import Any

from treeyard.git.globs import Globs
from treeyard.onboarding.recipes.pins import OWN_TOOLS_FIRST, Pin, pin_of
from treeyard.onboarding.recipes.project import ProjectFiles, Recipe, strings, table

MANIFESTS = ("package.json",)
_LOCKFILES = {
    "pnpm": ("pnpm-lock.yaml", "pnpm-workspace.yaml"),
    "yarn": ("yarn.lock",),
    "bun": ("bun.lock", "bun.lockb"),
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
}
# Each gate takes the first of its scripts that is a real check. Tests and types often need the build.
_SCRIPTS = {
    "format": ("format:check", "check:format", "format-check", "fmt:check", "prettier:check"),
    "lint": ("lint", "lint:check", "lint:ci", "check:lint"),
    "build": ("build",),
    "typecheck": ("typecheck", "type-check", "check-types", "check:types", "check:type", "types:check",
        "types", "test:types", "lint:types", "tsc"),
    "test": ("test", "test:ci", "test:run", "test:unit"),
}  # fmt: skip
_NOT_A_CHECK = re.compile(
    r"no tests? (specified|yet)|^\s*(echo\b[^&|;]*|true|exit \d+)?\s*$"
    r"|--(watch|watchAll|fix|write)(?![\w-]|[= ]false)|\b(nodemon|vitest watch|cypress open)\b"
)
_NODE_TEST_FILE = re.compile(r"(^|/)test/.*\.[cm]?[jt]s$|(^|[/._-])test(-[^/]*)?\.[cm]?[jt]s$")
_TOOL_CONFIGS = (
    "eslint.config.*", ".eslintrc*", ".eslintignore", "biome.json*", ".oxlintrc*", ".prettierrc*",
    ".prettierignore", "prettier.config.*", "tsconfig*.json", "jest.config.*", "vitest.config.*",
    "vitest.workspace.*", "vite.config.*", ".mocharc*", "ava.config.*", "turbo.json", "nx.json", ".npmrc",
    "pnpm-workspace.yaml",
)  # fmt: skip


def recipe(project: ProjectFiles) -> Recipe:
    root = project.manifest("package.json")
    tool = package_manager(project)
    members = {folder: project.manifest(f"{folder}/package.json") for folder in _members(project, root)}
    order = sorted(_SCRIPTS, key=lambda gate: not (members and gate == "build"))
    gates = {gate: found for gate in order if (found := _command(tool, _SCRIPTS[gate], root, members))}
    scripts = {name: str(script) for name, script in table(root, "scripts").items()}
    left_out = [
        f"the script `{name}` ({scripts[name]}): it edits files, never ends or checks nothing"
        for gate, names in _SCRIPTS.items()
        for name in names
        if name in scripts and gate not in gates
    ]
    if _passes_with_no_tests(scripts.get("test", "")) and not any(map(_NODE_TEST_FILE.search, project.files)):
        gates.pop("test", None)
        left_out.append("the script `test`: there is no test file, and it would pass all the same")
    pin = pin_of(project, tool) or _implied(project, tool)
    enter = OWN_TOOLS_FIRST if pin else ""
    setup = _install(project, tool, pin, root, bool(members))
    if pin:
        setup = [_get(tool, pin), *(enter + step for step in setup)]
    return Recipe(
        tool,
        setup,
        {name: enter + command for name, command in gates.items()},
        _review(project, scripts, members),
        programs=("node", "npm" if pin else tool),
        enter=enter,
        found=[f"{tool} {pin.version}, from {pin.source}" if pin else f"{tool}, from package.json"],
        left_out=left_out,
    )


def package_manager(project: ProjectFiles) -> str:
    root = project.manifest("package.json")
    named = root.get("packageManager") or table(root, "devEngines", "packageManager").get("name")
    if (tool := str(named).partition("@")[0]) in _LOCKFILES:
        return tool
    return next((name for name, files in _LOCKFILES.items() if project.matching(*files)), "npm")


def _passes_with_no_tests(script: str) -> bool:
    return bool(re.fullmatch(r"node --test|(jest|vitest( run)?) --passWithNoTests", script.strip()))


def _review(project: ProjectFiles, scripts: dict[str, str], members: dict[str, Any]) -> list[str]:
    review = ["package.json", *project.matching(*_TOOL_CONFIGS), *project.scripts_named_in(scripts.values())]
    for parent in dict.fromkeys(re.sub(r"/[^/]+$", "/*", folder) for folder in members):
        names = ("package.json", *_TOOL_CONFIGS)
        review += [f"{parent}/{name}" for name in names if project.matching(f"{parent}/{name}")]
    return review


def _implied(project: ProjectFiles, tool: str) -> Pin | None:
    """A version that can read the lockfile, for a repo that pins none and a host that has none."""
    if tool == "npm" or project.installed(tool):
        return None
    if tool == "pnpm":
        written = re.search(r"lockfileVersion: *['\"]?(\d+)", project.text("pnpm-lock.yaml"))
        return Pin({"5": "7", "6": "8"}.get(written[1] if written else "", "10"), "the lockfile's format")
    return Pin("4" if "__metadata:" in project.text("yarn.lock") else "1", "the lockfile's format")


def _get(tool: str, pin: Pin) -> str:
    # Only Yarn 1 is published under its own name.
    package = "@yarnpkg/cli-dist" if tool == "yarn" and pin.numbers[0] > 1 else tool
    return f"npm install --global --prefix ~/.local {package}@{pin.version}"


def _install(
    project: ProjectFiles, tool: str, pin: Pin | None, root: dict[str, Any], workspaces: bool
) -> list[str]:
    locked = bool(project.matching(*(name for name in _LOCKFILES[tool] if "workspace" not in name)))
    if tool == "npm":
        needed = workspaces or any(
            value for key, value in root.items() if key.lower().endswith("dependencies")
        )
        return ["npm ci"] if locked else ["npm install --no-package-lock"] if needed else []
    berry = tool == "yarn" and (".yarnrc.yml" in project.files or (pin and pin.numbers[0] > 1))
    frozen = "--immutable" if berry else "--frozen-lockfile"
    return [f"{tool} install {frozen}" if locked else f"{tool} install"]


def _members(project: ProjectFiles, root: dict[str, Any]) -> list[str]:
    listed = project.manifest("pnpm-workspace.yaml").get("packages")
    patterns = strings(listed or table(root, "workspaces").get("packages") or root.get("workspaces"))
    manifests = Globs(f"{pattern.rstrip('/')}/package.json" for pattern in patterns)
    return sorted(
        path.removesuffix("/package.json")
        for path in project.files
        if path.endswith("/package.json") and "node_modules/" not in path and path in manifests
    )


def _checks(manifest: dict[str, Any], name: str) -> bool:
    script = table(manifest, "scripts").get(name)
    return isinstance(script, str) and not _NOT_A_CHECK.search(script)


def _command(
    tool: str, names: tuple[str, ...], root: dict[str, Any], members: dict[str, dict[str, Any]]
) -> str | None:
    if name := next((name for name in names if _checks(root, name)), None):
        return f"{tool} test" if name == "test" and tool != "bun" else f"{tool} run {name}"
    for name in names:
        having = [folder for folder, manifest in members.items() if name in table(manifest, "scripts")]
        if real := [folder for folder in having if _checks(members[folder], name)]:
            return _in_members(tool, name, real, everywhere=real == having)
    return None


def _in_members(tool: str, name: str, folders: list[str], *, everywhere: bool) -> str:
    if tool == "npm":
        chosen = ["--workspaces", "--if-present"] if everywhere else [f"--workspace={f}" for f in folders]
        return shlex.join(["npm", "run", name, *chosen])
    if tool == "pnpm":
        chosen = ["--recursive"] if everywhere else [f"--filter=./{folder}" for folder in folders]
        return shlex.join(["pnpm", *chosen, "run", name])
    return " && ".join(f"(cd {shlex.quote(folder)} && {tool} run {name})" for folder in folders)
