"""A registry with a login: tools ask no other, and either get in or are told how to."""

import base64
import json
import os
import shutil
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.sandbox.harness import SandboxHarness
from tests.support.needs import need
from tests.support.repos import write
from treeyard.sandbox.host.registries import Registries

TOKEN = "Zk39xq1b77aa"
LOGINS = (f"Basic {base64.b64encode(f'me:{TOKEN}'.encode()).decode()}", f"Bearer {TOKEN}", TOKEN)
BIN = Path(sys.executable).parent


class Locked(BaseHTTPRequestHandler):
    """Has no packages, and tells only those who have logged in."""

    def do_GET(self):
        known = self.headers["authorization"] in LOGINS
        self.server.visits.append(known)
        found = known and self.path.endswith("config.json")
        body = json.dumps({"dl": self.server.url, "auth-required": True}).encode() if found else b""
        self.send_response(200 if found else 404 if known else 401)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def registry(operator, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Locked) as server:
        server.visits, server.host = [], f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}/"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def programs(monkeypatch):
    """Where the real tools are. Found before `operator` takes them off PATH."""
    for name in [
        name
        for name in os.environ
        if name.upper().startswith(("PIP_", "UV_", "NPM_")) or "PROXY" in name.upper()
    ]:
        monkeypatch.delenv(name)
    return os.environ["PATH"], os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup")


CARGO = "cargo init -q --name app && echo 'leaf = \"1\"' >> Cargo.toml; cargo fetch"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "file", "text", "variable", "value"),
    [
        (
            "pip download --no-deps --disable-pip-version-check leaf",
            ".config/pip/pip.conf",
            "[global]\nindex-url = <login>\n",
            "PIP_INDEX_URL",
            "<login>",
        ),
        (
            "uv pip install --target here leaf",
            ".config/uv/uv.toml",
            '[[index]]\nurl = "<login>"\ndefault = true\n',
            "UV_INDEX",
            "<login>",
        ),
        (
            "npm view leaf",
            ".npmrc",
            "registry=<url>\n//<host>/:_authToken=${NPM_TOKEN}\n",
            "NPM_TOKEN",
            TOKEN,
        ),
        (
            CARGO,
            ".cargo/config.toml",
            'source.crates-io.replace-with = "our-own"\n'
            f'registries.our-own = {{ index = "sparse+<url>", token = "{TOKEN}" }}\n',
            "CARGO_REGISTRIES_OUR_OWN_TOKEN",
            TOKEN,
        ),
    ],
    ids=["pip", "uv", "npm", "cargo"],
)
def test_a_real_tool_fails_with_a_fix_that_works(
    tmp_path, monkeypatch, operator, programs, registry, command, file, text, variable, value
):
    def filled(text):
        text = text.replace("<login>", f"http://me:{TOKEN}@<host>/").replace("<url>", registry.url)
        return text.replace("<host>", registry.host)

    monkeypatch.setenv("PATH", f"{BIN}:{programs[0]}")
    monkeypatch.setenv("RUSTUP_HOME", programs[1])
    need(shutil.which(command.split()[0]), command.split()[0])
    write(operator, {file: filled(text)})
    harness = SandboxHarness(tmp_path, host_ports=[registry.server_port])

    said = harness.run(command).text
    assert set(registry.visits) == {False}, said
    assert f"{operator / file} has a login for {registry.host}" in said
    assert f"ist {variable} in the repo's setup_env" in said
    assert harness.fails(f"env | cat - ~/{file} | grep {TOKEN}")

    said = harness.run(command, env={variable: filled(value)}).text
    assert True in registry.visits, said
    assert "has a login" not in said


@pytest.mark.parametrize("reserved", [False, True])
@pytest.mark.parametrize(
    ("name", "value", "given"),
    [
        ("PIP_INDEX_URL", f"https://me:p@{TOKEN}@own.invalid/simple", "https://own.invalid/simple"),
        ("npm_config_registry", f"https://own.invalid/npm?key={TOKEN}", "https://own.invalid/npm"),
        ("GOPROXY", f"https://{TOKEN}@own.invalid,off", "https://own.invalid"),
        ("CARGO_REGISTRIES_OWN_INDEX", f"sparse+https://{TOKEN}@own.invalid/", "sparse+https://own.invalid/"),
    ],
)
def test_a_variable_keeps_its_registry_and_loses_its_login(
    tmp_path, monkeypatch, name, value, given, reserved
):
    monkeypatch.setenv(name, value)
    repo = {"url": "https://git.invalid/app", "gates": {}, "setup_env": [name] * reserved}
    harness = SandboxHarness(tmp_path, config={"repos": {"app": repo}})
    said = harness.run(f"echo ${name}; exit 1").text
    assert said.startswith(given)
    assert TOKEN not in said
    assert f"{name} has a login for own.invalid" in said


def test_the_fix_is_given_only_for_a_failure_at_that_registry(tmp_path, operator, kind):
    write(operator, {".pip/pip.conf": "[global]\nindex-url = https://own.invalid/\n"})
    write(operator, {".netrc": f"machine own.invalid login me password {TOKEN}\n"})
    harness = SandboxHarness(tmp_path, kind)
    assert ".netrc has a login for own.invalid" in harness.run("echo No matching distribution; exit 1").text
    assert harness.says("echo own.invalid") == "own.invalid"
    assert harness.run("echo 3 tests failed; exit 1").text == "3 tests failed\n"


def test_no_way_of_naming_a_registry_is_dropped(operator):
    (operator / ".npmrc").write_bytes(
        b"; caf\xe9\nregistry=${OURS}\n@a:registry=https://a.invalid/${A_TOKEN}/\n"
    )
    cargo = 'source.crates-io.replace-with = "kept"\nsource.kept.directory = "/srv/crates"\n'
    write(operator, {".cargo/config.toml": cargo, "uv.toml": 'index-url = "https://uv.invalid/"\n'})
    write(
        operator,
        {
            "venv/bin/python3": "#!/bin/sh\n",
            "venv/pip.conf": "[install]\nindex_url=https://me:x@pip.invalid/",
        },
    )
    environ = {
        "OURS": "https://npm.invalid/",
        "A_TOKEN": TOKEN,
        "npm_config_@b:registry": "https://b.invalid/",
    }
    environ |= {"UV_CONFIG_FILE": str(operator / "uv.toml"), "PATH": str(operator / "venv/bin")}
    found = Registries(environ, operator)
    assert set(found.files[".npmrc"].splitlines()) >= {
        "registry = https://npm.invalid/",
        "@a:registry = https://a.invalid/${A_TOKEN}/",
        "@b:registry = https://b.invalid/",
    }
    assert "index-url = https://pip.invalid/\n" in found.files[".config/pip/pip.conf"]
    assert tomllib.loads(found.files[".config/uv/uv.toml"]) == {"index-url": "https://uv.invalid/"}
    assert tomllib.loads(found.files[".cargo/config.toml"]) == tomllib.loads(cargo)
    assert Path("/srv/crates") in found.paths
