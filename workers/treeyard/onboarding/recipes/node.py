"""Projects with a package.json."""

import re
import shlex
from typing import Any

import yaml

from treeyard.git.globs import Globs
from treeyard.onboarding.recipes.project import ProjectFiles, Recipe, strings, table
from treeyard_queue.errors import InvalidInput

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
    "typecheck": ("typecheck", "type-check", "check-types", "check:types", "check:type", "types:check"),
    "test": ("test", "test:ci", "test:run", "test:unit"),
}
_NOT_A_CHECK = re.compile(
    r"no tests? (specified|yet)|^\s*(echo\b[^&|;]*|true|exit \d+)?\s*$"
    r"|--(watch|watchAll|fix|write)(?![\w-]|[= ]false)|\b(nodemon|vitest watch|cypress open)\b"
)
_TOOL_CONFIGS = (
    "eslint.config.*", ".eslintrc*", ".eslintignore", "biome.json*", ".oxlintrc*", ".prettierrc*",
    ".prettierignore", "prettier.config.*", "tsconfig*.json", "jest.config.*", "vitest.config.*",
    "vitest.workspace.*", "vite.config.*", ".mocharc*", "ava.config.*", "turbo.json", "nx.json", ".npmrc",
    "pnpm-workspace.yaml",
)  # fmt: skip
_PNPM_FOR_LOCKFILE = {"5": "7", "6": "8"}


def recipe(project: ProjectFiles) -> Recipe | None:
    if "package.json" not in project.files:
        return None
    root = project.manifest("package.json")
    tool, _, version = str(root.get("packageManager", "")).partition("+")[0].partition("@")
    if tool not in _LOCKFILES:
        tool = next((name for name, files in _LOCKFILES.items() if project.matching(*files)), "npm")
    members = {folder: project.manifest(f"{folder}/package.json") for folder in _members(project, root)}
    order = sorted(_SCRIPTS, key=lambda gate: not (members and gate == "build"))
    gates = {gate: found for gate in order if (found := _command(tool, _SCRIPTS[gate], root, members))}
    scripts = [str(script) for script in table(root, "scripts").values()]
    review = ["package.json", *project.matching(*_TOOL_CONFIGS), *project.scripts_named_in(scripts)]
    for parent in dict.fromkeys(re.sub(r"/[^/]+$", "/*", folder) for folder in members):
        names = ("package.json", *_TOOL_CONFIGS)
        review += [f"{parent}/{name}" for name in names if project.matching(f"{parent}/{name}")]
    programs = ("node", "npm" if tool == "pnpm" and not project.installed(tool) else tool)
    return Recipe(tool, _setup(project, tool, version, root, bool(members)), gates, review, programs=programs)


def _setup(
    project: ProjectFiles, tool: str, version: str, root: dict[str, Any], workspaces: bool
) -> list[str]:
    locked = bool(project.matching(*(name for name in _LOCKFILES[tool] if "workspace" not in name)))
    if tool == "npm":
        needed = workspaces or any(
            value for key, value in root.items() if key.lower().endswith("dependencies")
        )
        return ["npm ci"] if locked else ["npm install --no-package-lock"] if needed else []
    frozen = "--immutable" if ".yarnrc.yml" in project.files else "--frozen-lockfile"
    install = f"{tool} install {frozen}" if locked else f"{tool} install"
    if tool != "pnpm" or project.installed(tool):
        return [install]
    # A task's PATH ends with ~/.local/bin, and the template keeps what `setup` puts there.
    written = re.search(r"lockfileVersion: *['\"]?(\d+)", project.text("pnpm-lock.yaml"))
    version = version or _PNPM_FOR_LOCKFILE.get(written[1] if written else "", "10")
    return [f"npm install --global --prefix ~/.local {shlex.quote(f'pnpm@{version}')}", install]


def _members(project: ProjectFiles, root: dict[str, Any]) -> list[str]:
    try:
        listed = table(yaml.safe_load(project.text("pnpm-workspace.yaml"))).get("packages")
    except yaml.YAMLError as error:
        raise InvalidInput("bad_manifest", f"pnpm-workspace.yaml cannot be read: {error}") from error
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
