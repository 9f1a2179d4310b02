"""The config that `init` writes, with only an agent added, lands a good change and stops a bad one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.onboarding import samples
from tests.support.needs import need
from tests.support.repos import commit, git, make_repo

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

UV_LOCK = f"{sys.executable} -m uv lock -q"
PNPM_LOCK = "npx --yes pnpm@10 install --lockfile-only"
PROJECTS = {
    "npm": (samples.NODE, "npm", "npm install --package-lock-only", "index.js"),
    "npm-workspaces": (
        samples.NPM_WORKSPACES,
        "npm",
        "npm install --package-lock-only",
        "packages/sum/index.js",
    ),
    "pnpm-workspaces": (samples.PNPM_WORKSPACES, "npm", PNPM_LOCK, "packages/sum/index.js"),
    "uv": (samples.GROUPS, "python3", UV_LOCK, "src/calc/__init__.py"),
    "pip-extras": (samples.EXTRAS, "python3", None, "src/calc/__init__.py"),
    "pip-groups": (samples.GROUPS, "python3", None, "src/calc/__init__.py"),
    "pip-requirements": (samples.REQUIREMENTS, "python3", None, "calc.py"),
    "pip-application": (samples.APPLICATION, "python3", None, "calc.py"),
    "poetry": (samples.POETRY, "python3", None, "src/calc/__init__.py"),
    "tox": (samples.TOX, "python3", None, "src/calc/__init__.py"),
    "cmake": (samples.CMAKE, "cmake", None, "calc.c"),
    "pre-commit": (samples.PRE_COMMIT, "python3", None, "calc.py"),
    "lefthook": (samples.LEFTHOOK, "python3", None, "calc.py"),
    "husky": (samples.HUSKY, "npm", None, "calc.py"),
    "cargo": (samples.CARGO, "cargo", "cargo generate-lockfile", "src/lib.rs"),
    "go": (samples.GO, "go", None, "main.go"),
}


@pytest.mark.parametrize("kind", PROJECTS)
def test_the_first_config_works(kind, treeyard, tmp_path, monkeypatch):
    files, program, locking, source = PROJECTS[kind]
    need(shutil.which(program), program)
    repo = make_repo(tmp_path / "calc", files)
    if locking:
        subprocess.run(locking, shell=True, cwd=repo, check=True)
        commit(repo, {})
    monkeypatch.chdir(repo)
    path = os.environ["PATH"].split(":")
    no_agents = [
        p for p in path if not any(Path(p, cli).exists() for cli in ("claude", "codex", "gemini", "opencode"))
    ]
    monkeypatch.setenv("PATH", ":".join([*no_agents, "/usr/bin", "/bin"]))
    assert treeyard("init").status == 0
    with (repo / "treeyard.toml").open("a") as config:
        config.write("[agents.script]\ncommand = 'sh \"$TREEYARD_PROMPT_FILE\"'\n")

    contracts = f"""
        - {{id: bad, max_rounds: 1, agent: script, prompt: "sed -i 's/a + b/a - b/' {source}"}}
        - {{id: good, max_rounds: 1, agent: script, prompt: "sed -i 's/a + b/b + a/' {source}", priority: -1}}
    """
    said = treeyard("run", "-f", "-", "--json", stdin=contracts.encode())
    outcomes = [(task["state"], task["reason"] and task["reason"]["code"]) for task in said.json]
    assert outcomes == [("failed", "gate_failed"), ("landed", None)], said.err + treeyard("logs", "good").out
    assert git(repo, "show", "--name-only", "--format=") == source
    assert f"Changes land on main in {repo}, on this machine." in said.err


def test_a_gate_can_test_the_keys_of_a_terminal_prompt(make_inline_yard):
    need(shutil.which("node"), "node")
    script = (
        "const io = new (require('stream').PassThrough)();"
        "const line = require('readline').createInterface({input: io, terminal: true});"
        "line.write('ab'); line.write(null, {name: 'left'}); process.exit(line.cursor - 1)"
    )
    yard = make_inline_yard(gates={"keys": ["node", "-e", script]})
    yard.cli("doctor", "--gates")
