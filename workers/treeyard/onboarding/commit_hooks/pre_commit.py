"""Hooks that pre-commit runs.

It clones a git repo for most hooks, which a sandbox that reaches only package registries cannot do. So the
gate gets a config of its own, in which each hook that is also on PyPI is installed from there, at its `rev`.
"""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from treeyard.onboarding.commit_hooks.hook import Hook, HookRunner
from treeyard.onboarding.commit_hooks.pypi_hooks import published_as
from treeyard.onboarding.recipes.pins import pin_of, python_for, python_tool
from treeyard.onboarding.recipes.project import ProjectFiles, strings, tables

CONFIG = ".pre-commit-config.yaml"
_OWN_CONFIG = "~/.tools/pre-commit.yaml"
_RUN = "pre-commit run"
_LANGUAGES = ("system", "script", "unsupported", "unsupported_script", "python", "pygrep", "fail")
_TEXTS = ("id", "entry", "language", "files", "exclude")
_LISTS = ("args", "types", "types_or", "exclude_types", "additional_dependencies")
_SWITCHES = ("pass_filenames", "always_run", "require_serial")


def runners(project: ProjectFiles) -> Iterator[HookRunner]:
    config = project.manifest(CONFIG)
    hooks, lines, as_it_is = [], [], True
    for repo in tables(config.get("repos")):
        as_it_is &= repo.get("repo") in ("local", "meta")
        for entry in tables(repo.get("hooks")) if repo.get("repo") != "meta" else ():
            stages = strings(entry.get("stages") or config.get("default_stages")) or ["commit"]
            if stages == ["manual"] or not isinstance(entry.get("id"), str):
                continue
            name = f"pre-commit's {entry['id']}"
            as_written = [[f"{_RUN}\n"], [f"{_RUN} {entry['id']}"]]
            if not {"commit", "pre-commit"} & set(stages):
                stage = [f"--hook-stage {stages[0]}"]
                hooks.append(Hook(name, [stage], f"it runs at the stage {stages[0]}"))
            elif local := _as_local(project, repo, entry):
                lines.append(f"  - {json.dumps(local)}")
                hooks.append(Hook(name, [*as_written, [_OWN_CONFIG, shlex.quote(lines[-1])]]))
            else:
                as_it_is = False
                hooks.append(Hook(name, as_written, "`init` cannot install it from PyPI"))
    if CONFIG in project.files and not any(tables(repo.get("hooks")) for repo in tables(config.get("repos"))):
        hooks.append(Hook(CONFIG, [[_RUN]], "no hook could be read from it"))
    if lines:
        yield _runner(project, config, hooks, [] if as_it_is else lines)
    elif hooks:
        yield HookRunner("pre-commit", hooks)


def plain(commands: str) -> str:
    """Commands, with each run of all the hooks of the repo's own config spelled in one way."""
    options = r"(?: +(?:-a|-v|--all-files|--verbose|--show-diff-on-failure|--color[= ]\w+|--\w+-ref[= ]\S+))*"
    return re.sub(
        rf"(?:pre.commit|prek) run{options} *(?=$|[;&|)])", f"{_RUN}\n", commands, flags=re.MULTILINE
    )


def _runner(project: ProjectFiles, config: dict[str, Any], hooks: list[Hook], lines: list[str]) -> HookRunner:
    pin = pin_of(project, "pre-commit")
    fetched = bool(pin) or not project.installed("pre-commit")
    setup = python_tool("pre-commit", pin, python_for(project)) if fetched else []
    program, chosen = "~/.local/bin/" * fetched + "pre-commit", f" --config {_OWN_CONFIG}" * bool(lines)
    if lines:
        top = [f"{key}: {json.dumps(config[key])}" for key in ("files", "exclude") if _is_text(config, key)]
        quoted = map(shlex.quote, [*top, "repos:", "- repo: local", "  hooks:", *lines])
        setup.append(" \\\n  ".join(["mkdir -p ~/.tools && printf '%s\\n'", *quoted, f"> {_OWN_CONFIG}"]))
    setup.append(f"{program} install-hooks{chosen}")
    # Where CI does not check every file, old ones may well not pass.
    everything = "ci" in config or project.runs(r"pre-commit run.*(--all-files|-a\b)|pre-commit/action")
    command = f"{program} run{chosen} --show-diff-on-failure" + " --all-files" * everything
    return HookRunner("pre-commit", hooks, command, setup, staged=not everything, review=[CONFIG])


def _is_text(entry: dict[str, Any], key: str) -> bool:
    return isinstance(entry.get(key), str)


def _as_local(project: ProjectFiles, repo: dict[str, Any], entry: dict[str, Any]) -> dict[str, Any] | None:
    given: dict[str, Any] = {"name": entry["id"]} | {
        key: entry[key] for key in _TEXTS if _is_text(entry, key)
    }
    given |= {key: strings(entry[key]) for key in _LISTS if key in entry}
    given |= {key: entry[key].lower() in ("true", "yes", "on") for key in _SWITCHES if _is_text(entry, key)}
    if repo.get("repo") == "local":
        return given if given.get("language") in _LANGUAGES else None
    if not (_is_text(repo, "repo") and _is_text(repo, "rev")):
        return None
    # `pre-commit autoupdate --freeze` writes a commit, and the version in a comment.
    frozen = re.search(rf"{re.escape(repo['rev'])}['\"]? +# *frozen: *(\S+)", project.text(CONFIG))
    version = re.fullmatch(r"v?(\d+(?:\.\d+)+)", frozen[1] if frozen else repo["rev"])
    if not version or not (known := published_as(repo["repo"], entry["id"])):
        return None
    package, defaults = known
    needs = [f"{package}=={version[1]}", *given.get("additional_dependencies", [])]
    return {"id": entry["id"], **defaults, **given, "language": "python", "additional_dependencies": needs}
