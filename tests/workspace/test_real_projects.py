"""npm, uv and Cargo, on each filesystem."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.needs import need
from tests.support.repos import write
from tests.support.volumes import cow_volume, free_bytes, volume  # noqa: F401
from tests.workspace.harness import WorkspaceHarness, sh
from treeyard.base.tree import size_of
from treeyard.maintenance import run_duty

# ruff: noqa: F811
pytestmark = pytest.mark.slow
ONLINE = {"network": "filtered"}


@pytest.fixture(autouse=True)
def _tools(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(sys.executable).parent}")


def locked(folder, files, command, lockfile):
    need(shutil.which(command[0]), command[0])
    write(folder, files)
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return {lockfile: (folder / lockfile).read_text()}


def npm_project(folder, version):
    root = {"private": True, "workspaces": ["packages/*"], "dependencies": {"is-number": version}}
    files = {
        ".gitignore": "node_modules\n",
        "package.json": json.dumps(root),
        "packages/lib/package.json": '{"name": "lib", "dependencies": {"is-number": "5.0.0"}}',
        "packages/lib/index.js": "exports.nested = require('is-number/package.json').version",
    }
    return files | locked(folder, files, ["npm", "install", "--package-lock-only"], "package-lock.json")


@pytest.fixture(scope="module")
def npm_projects(tmp_path_factory):
    return [npm_project(tmp_path_factory.mktemp("npm"), version) for version in ("7.0.0", "6.0.0")]


VERSIONS = """node -p "require('is-number/package.json').version + ' ' + require('lib').nested" """


def test_an_npm_monorepo_starts_warm_for_no_disk_and_follows_its_lockfile(volume, npm_projects):
    host = WorkspaceHarness(volume, npm_projects[0], setup="npm ci --no-audit", sandbox=ONLINE)
    with host.claim("first"):
        before = free_bytes(volume)
        with host.claim("second") as workspace:
            assert (host.seeding.method, sh(workspace, VERSIONS)) == ("overlay", "7.0.0 5.0.0")
            assert before - free_bytes(volume) < size_of(host.source, "packages") + 2_000_000
            sh(workspace, "echo \"exports.nested = 'mine'\" >packages/lib/index.js")
            assert sh(workspace, VERSIONS, "gate") == "7.0.0 mine"
            sh(workspace, "rm -rf node_modules; npm ci --offline --no-audit; git checkout -q .")
            write(workspace.work, npm_projects[1])
            assert host.before_gates(workspace).method == "setup"
            assert sh(workspace, VERSIONS, "gate") == "6.0.0 5.0.0"
    with host.claim("third") as workspace:
        assert sh(workspace, VERSIONS) == "7.0.0 5.0.0"


def test_with_no_sandbox_npm_dependencies_are_cloned(cow_volume, npm_projects):
    host = WorkspaceHarness(cow_volume, npm_projects[0], setup="npm ci --no-audit", sandbox={"kind": "none"})
    with host.claim("one") as one, host.claim("two") as two:
        assert host.seeding.method == "reflink"
        sh(one, "echo '{}' >node_modules/is-number/package.json; echo >packages/lib/index.js")
        assert sh(two, VERSIONS) == "7.0.0 5.0.0"


@pytest.fixture(scope="module")
def uv_project(tmp_path_factory):
    files = {
        ".gitignore": ".venv\n__pycache__\n",
        "pyproject.toml": '[project]\nname = "app"\nversion = "1"\ndependencies = ["six==1.16.0"]\n'
        'requires-python = ">=3.9"\nscripts = {app = "app:main"}\n'
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n',
        "src/app/__init__.py": "import six\ndef main(): print('target', six.__version__)\n",
    }
    uv = shutil.which("uv") or str(Path(sys.executable).with_name("uv"))
    return files | locked(tmp_path_factory.mktemp("uv"), files, [uv, "lock"], "uv.lock")


EDIT = "sed -i s/target/task/ src/app/__init__.py"


def test_a_shared_venv_runs_the_tasks_own_code(volume, uv_project):
    host = WorkspaceHarness(volume, uv_project, setup="uv sync --frozen", sandbox=ONLINE)
    with host.claim("one") as one, host.claim("two") as two:
        sh(one, EDIT)
        assert host.before_gates(one).method == "overlay"
        assert sh(one, "uv run -q --offline app", "gate") == "task 1.16.0"
        assert sh(two, ".venv/bin/app") == "target 1.16.0"


def test_a_copied_install_is_made_again_from_the_tasks_code(tmp_path, uv_project):
    setup = "uv sync --frozen --no-editable"
    host = WorkspaceHarness(tmp_path, uv_project, setup=setup, sandbox=ONLINE)
    with host.claim() as workspace:
        sh(workspace, EDIT)
        host.before_gates(workspace)
        assert sh(workspace, ".venv/bin/app", "gate") == "task 1.16.0"


def test_a_venv_is_not_cloned_to_another_path(cow_volume, uv_project):
    host = WorkspaceHarness(cow_volume, uv_project, setup="uv sync --frozen", sandbox={"kind": "none"})
    with host.claim() as workspace:
        assert (host.seeding.method, ".venv" in host.seeding.why) == ("setup", True)
        assert sh(workspace, f"{EDIT}; .venv/bin/app") == "task 1.16.0"


def crate(name, source, needs=None):
    dependency = f'[dependencies]\n{needs} = {{ path = "../{needs}" }}\n' if needs else ""
    manifest = f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{dependency}'
    return {f"{name}/Cargo.toml": manifest, f"{name}/src/lib.rs": source}


@pytest.fixture(scope="module")
def cargo_project(tmp_path_factory):
    files = {
        ".gitignore": "target\n",
        "Cargo.toml": '[workspace]\nmembers = ["base", "middle", "top"]\nresolver = "2"\n',
        "base/build.rs": "fn main() {}",
        **crate("base", "pub const N: u8 = 1;"),
        **crate("middle", "pub const N: u8 = base::N;", "base"),
        **crate("top", "pub const N: u8 = middle::N;", "middle"),
    }
    command = ["cargo", "generate-lockfile", "--offline"]
    return files | locked(tmp_path_factory.mktemp("cargo"), files, command, "Cargo.lock")


def compiled(workspace):
    return re.findall(r"Compiling (\w+)", sh(workspace, "cargo build --offline"))


def check_cargo(host, method):
    with host.claim("one") as workspace:
        assert (host.seeding.method, compiled(workspace)) == (method, [])
        sh(workspace, "echo '// edit' >>middle/src/lib.rs")
        assert compiled(workspace) == ["middle", "top"]
    host.advance({"top/src/lib.rs": "pub const N: u8 = 9;"})
    with host.claim("two") as workspace:
        assert compiled(workspace) == ["top"]


def test_cargo_compiles_only_what_changed(volume, cargo_project, client):
    host = WorkspaceHarness(volume, cargo_project, warm="cargo build --offline")
    check_cargo(host, "overlay")
    assert run_duty("refresh", host.settings, client.store, host.context.sandbox).actions
    with host.claim("three") as workspace:
        assert compiled(workspace) == []


def test_cargo_compiles_only_what_changed_in_a_clone(cow_volume, cargo_project):
    check_cargo(
        WorkspaceHarness(cow_volume, cargo_project, warm="cargo build --offline", sandbox={"kind": "none"}),
        "reflink",
    )


def test_dedup_shares_reconstructible_files_and_no_others(volume, client):
    host = WorkspaceHarness(volume, setup="mkdir node_modules; yes | head -c 8M >node_modules/big")
    for name in ("one", "two"):
        with host.claim(name) as workspace:
            sh(
                workspace,
                "mkdir target; touch target/CACHEDIR.TAG; yes | head -c 8M | tee target/big >durable.local",
            )
    before = free_bytes(volume)
    report = run_duty("dedup", host.settings, client.store, host.context.sandbox)
    kind = subprocess.check_output(["findmnt", "-no", "FSTYPE", volume], text=True).strip()
    if kind == "ext4":
        assert [note.code for note in report.notes] == ["reflink_unsupported"]
    else:
        assert report.bytes == 16 << 20
        assert free_bytes(volume) - before > 14 << 20


def test_eviction_stops_once_the_volume_is_above_its_floor(volume, client):
    host = WorkspaceHarness(volume)
    for name, used in (("oldest", 1), ("old", 2), ("newer", 3)):
        with host.claim(name) as workspace:
            sh(workspace, "mkdir target; touch target/CACHEDIR.TAG; head -c 30M /dev/urandom >target/big")
        os.utime(workspace.root / "workspace.json", (time.time() - 3600 + used,) * 2)
    disk = host.settings.disk.model_copy(update={"floor": free_bytes(volume) + (35 << 20)})
    report = run_duty(
        "evict", host.settings.model_copy(update={"disk": disk}), client.store, host.context.sandbox
    )
    assert [Path(action.path).parts[-3] for action in report.actions] == ["oldest", "old"]
    assert report.notes == []
