"""Real tools, with no setting for the filter, download from a made-up registry over TLS."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.sandbox.harness import SandboxHarness
from tests.support.internet import LOGIN, on_a_made_up_host
from tests.support.needs import need
from tests.support.repos import git, make_repo, write

pytestmark = pytest.mark.slow
HOST = "packages.corp.example"
URL = f"https://{HOST}"
COMMANDS = {
    "npm": "echo {} >package.json && npm install --no-audit leaf && cat node_modules/leaf/proof",
    "pnpm": "echo {} >package.json && pnpm add leaf && cat node_modules/leaf/proof",
    "pip": "pip install --disable-pip-version-check --target here leaf && cat here/proof",
    "uv": "uv pip install --target here leaf && cat here/proof",
    "cargo": "cargo init -q --name app && echo 'leaf = \"1\"' >>Cargo.toml && cargo fetch && "
    "cat ~/.cargo/registry/src/*/leaf*/proof",
    "git": f"git clone -q {URL}/leaf.git && cat leaf/proof",
    "node": f"node -e \"fetch('{URL}/proof').then(r => r.text()).then(console.log)\"",
}


@pytest.fixture
def programs(tool, tmp_path_factory, monkeypatch):
    """pnpm is installed while the machine's own network is still there."""
    need(shutil.which(tool.replace("pnpm", "npm")) or Path(sys.executable).with_name(tool).exists(), tool)
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup"))
    folder = tmp_path_factory.getbasetemp() / "pnpm"
    if tool == "pnpm" and not folder.exists():
        subprocess.run(
            ["npm", "install", "--global", "--prefix", folder, "pnpm@10"], check=True, capture_output=True
        )
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{folder}/bin:{os.environ['PATH']}")


def publish(files, source):
    proof = {"proof": "arrived"}
    manifests = {
        "package.json": '{"name": "leaf", "version": "1.0.0"}',
        "Cargo.toml": '[package]\nname = "leaf"\nversion = "1.0.0"\n',
        "src/lib.rs": "",
    }
    git(make_repo(source, proof | manifests), "clone", "-q", "--bare", ".", str(files / "leaf.git"))
    git(files / "leaf.git", "update-server-info")
    with tarfile.open(files / "leaf.tgz", "w:gz") as archive:
        for name in proof | manifests:
            archive.add(source / name, f"leaf-1.0.0/{name}")
    with zipfile.ZipFile(files / (wheel := "leaf-1.0-py3-none-any.whl"), "w") as archive:
        archive.writestr("proof", "arrived")
        archive.writestr("leaf-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: leaf\nVersion: 1.0\n")
        archive.writestr(
            "leaf-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr("leaf-1.0.dist-info/RECORD", "proof,,\n")
    packed = (files / "leaf.tgz").read_bytes()
    dist = {"tarball": f"{URL}/leaf.tgz", "shasum": hashlib.sha1(packed).hexdigest()}
    versions = {"1.0.0": {"name": "leaf", "version": "1.0.0", "dist": dist}}
    crate = {"name": "leaf", "vers": "1.0.0", "deps": [], "features": {}}
    write(files, proof | {
        "npm/leaf": json.dumps({"name": "leaf", "dist-tags": {"latest": "1.0.0"}, "versions": versions}),
        "simple/leaf/index.html": f'<a href="{URL}/{wheel}">{wheel}</a>',
        "cargo/config.json": json.dumps({"dl": URL + "/{crate}.tgz"}),
        "cargo/le/af/leaf": json.dumps(crate | {"cksum": hashlib.sha256(packed).hexdigest()}),
    })  # fmt: skip


@pytest.mark.parametrize("behind_a_proxy", [False, True], ids=["direct", "behind-a-proxy"])
@pytest.mark.parametrize("tool", COMMANDS)
@on_a_made_up_host
def test_a_tool_reaches_the_operators_mirror(internet, tmp_path, programs, tool, behind_a_proxy):
    publish(internet.files, tmp_path / "leaf")
    os.environ["HOME"] = str(home := tmp_path / "operator")
    # Behind the proxy, the host itself cannot look the name up.
    internet.site(*[HOST] * (not behind_a_proxy), ports=(443,))
    write(home, {
        ".npmrc": f"registry={URL}/npm/\ncafile={os.environ['SSL_CERT_FILE']}\n",
        ".config/pip/pip.conf": f"[global]\nindex-url = {URL}/simple/\n",
        ".config/uv/uv.toml": f'[[index]]\nurl = "{URL}/simple/"\ndefault = true\n',
        ".cargo/config.toml": f'source.crates-io.replace-with = "m"\nsource.m.registry = "sparse+{URL}/cargo/"\n',
    })  # fmt: skip
    if behind_a_proxy:
        os.environ["HTTPS_PROXY"] = internet.proxy()
    ran = SandboxHarness(tmp_path, network="filtered").run(f"env; grep -rs . ~; {COMMANDS[tool]}", timeout=30)
    assert ran.text.split()[-1] == "arrived", ran.text[-1000:]
    assert (ran.exit.reached, ran.exit.refused) == ((HOST,), ())
    assert bool(internet.proxied) is behind_a_proxy
    assert LOGIN[-6:] not in ran.text
