import hashlib
import io
import json
import shutil
import socket
import tarfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.sandbox.harness import SandboxHarness
from tests.support.needs import need
from tests.support.repos import write
from treeyard.sandbox import redis_exposure
from treeyard.settings import Settings


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    write(folder, {"hello": "hello"})
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@pytest.fixture
def port(tmp_path):
    with serving(tmp_path / "served") as port:
        yield port


def fetch(host, port, name="hello"):
    return f"curl -sSf --noproxy '*' -m 30 http://{host}:{port}/{name}"


def test_the_hosts_loopback_is_closed_by_either_address(tmp_path, port):
    harness = SandboxHarness(tmp_path, network="private")
    for host in ("127.0.0.1", "10.0.2.2"):
        assert harness.run(fetch(host, port)).exit.status == 7


@pytest.mark.parametrize("network", ["private", "none"])
def test_a_host_port_is_reached_at_the_tasks_own_localhost_and_no_other_is(tmp_path, port, network):
    write(tmp_path, {"served/big": "x" * 5_000_000})
    harness = SandboxHarness(tmp_path, network=network, host_ports=[port])
    assert (
        harness.says(f"for i in 1 2 3 4; do {fetch('localhost', port, 'big')} & done | wc -c") == "20000000"
    )
    assert not harness.run(fetch("127.0.0.1", port), network=False).exit.ok
    with serving(tmp_path / "other") as other:
        assert harness.fails(fetch("127.0.0.1", other))


@pytest.mark.parametrize("network", ["none", "host"])
def test_a_port_can_be_shown_to_one_command_alone(tmp_path, port, network):
    harness = SandboxHarness(tmp_path, network=network)
    assert harness.says(fetch("127.0.0.1", port), host_ports=(port,)) == "hello"
    assert harness.fails(fetch("127.0.0.1", port)) is (network != "host")


def test_the_fleets_redis_is_never_forwarded(tmp_path, port):
    harness = SandboxHarness(
        tmp_path, host_ports=[port], config={"redis_url": f"redis://:password@localhost:{port}"}
    )
    assert harness.run(fetch("127.0.0.1", port)).exit.status == 7


def test_the_host_network_is_the_hosts_but_not_for_treeyards_own_git_work(tmp_path, port):
    harness = SandboxHarness(tmp_path, network="host")
    assert harness.says(fetch("127.0.0.1", port)) == "hello"
    assert not harness.run(fetch("127.0.0.1", port), network=False).exit.ok


def test_there_is_a_way_out_but_no_route_to_link_local_addresses(tmp_path):
    routes = SandboxHarness(tmp_path, network="private").says("cat /proc/net/route").splitlines()[1:]
    rejects = {(row[1], row[7]): bool(int(row[3], 16) & 0x200) for row in map(str.split, routes)}
    assert rejects["00000000", "00000000"] is False
    assert rejects["0000FEA9", "0000FFFF"] is True


def test_with_no_network_there_is_only_a_localhost(confined):
    assert confined.says("tail -n +2 /proc/net/route") == ""
    connect = "s = socket.create_server(('localhost', 3000)); socket.create_connection(('localhost', 3000))"
    confined.says(("/usr/bin/python3", "-c", f"import socket; {connect}"))


@pytest.mark.parametrize(
    ("url", "sandbox", "why"),
    [
        (None, {"kind": "none"}, None),
        ("unix:///tmp/redis.sock", {"network": "host"}, None),
        ("redis://localhost:1", {}, None),
        ("redis://[::1]:1", {"host_ports": [5432]}, None),
        ("redis://192.0.2.9", {"network": "none"}, None),
        ("redis://192.0.2.9", {}, "not a loopback address"),
        ("redis://localhost", {"host_ports": [6379]}, "host_ports"),
        ("redis://localhost:1", {"network": "host"}, "sandbox.network"),
        ("rediss://localhost:1", {"kind": "none"}, "sandbox.kind"),
    ],
)
def test_whether_tasks_could_reach_redis(url, sandbox, why):
    found = redis_exposure(Settings.model_validate({"redis_url": url, "sandbox": sandbox}))
    assert why in found if why else found is None


@pytest.mark.parametrize(("address", "exposed"), [("127.0.0.1", False), ("0.0.0.0", True)])
def test_a_local_redis_that_listens_on_every_address_is_within_reach(address, exposed):
    with socket.create_server((address, 0)) as server:
        settings = Settings.model_validate({"redis_url": f"redis://127.0.0.1:{server.getsockname()[1]}"})
        assert bool(redis_exposure(settings)) is exposed


@pytest.mark.slow
def test_cargo_downloads_from_the_operators_mirror(tmp_path, port, monkeypatch):
    need(shutil.which("cargo"), "cargo")
    crate = io.BytesIO()
    write(
        tmp_path / "leaf", {"Cargo.toml": '[package]\nname = "leaf"\nversion = "1.0.0"\n', "src/lib.rs": ""}
    )
    with tarfile.open(fileobj=crate, mode="w:gz") as archive:
        archive.add(tmp_path / "leaf", "leaf-1.0.0")
    (tmp_path / "served/leaf.crate").write_bytes(crate.getvalue())
    release = {"name": "leaf", "vers": "1.0.0", "deps": [], "features": {}}
    url = f"http://127.0.0.1:{port}/"
    write(tmp_path, {
        "served/config.json": json.dumps({"dl": url + "{crate}.crate"}),
        "served/le/af/leaf": json.dumps(release | {"cksum": hashlib.sha256(crate.getvalue()).hexdigest()}),
        "cargo/config.toml": f'source.crates-io.replace-with = "m"\nsource.m.registry = "sparse+{url}"\n',
    })  # fmt: skip
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "cargo"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    harness = SandboxHarness(tmp_path, network="private", host_ports=[port])
    assert "Compiling leaf" in harness.says(
        "cargo init --name app && echo 'leaf = \"1\"' >> Cargo.toml && cargo build"
    )
