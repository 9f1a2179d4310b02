"""A filtered network, on a made-up host: what gets out, what does not, and what the worker hears of it."""

import hashlib
import os
import socket
import threading

import pytest

from tests.sandbox.harness import SandboxHarness, keeper_of
from tests.support.internet import LOGIN, OTHER, SHARED, on_a_made_up_host
from tests.support.processes import matching
from tests.support.repos import write
from treeyard.base.faults import Transient
from treeyard.sandbox import Refusal
from treeyard.sandbox.keeper import kernel

CURL = "curl -sSf -m 30"
GOOD, EVIL = "www.good.example", "www.evil.example"
pytestmark = pytest.mark.usefixtures("operator")


def filtered(folder, *hosts, **sandbox):
    return SandboxHarness(folder, network="filtered", allow_hosts=hosts, **sandbox)


def python(code):
    return ("/usr/bin/python3", "-c", f"import socket\n{code}")


def exchange(host, port, *messages):
    """Sends each once the one before has had a reply, and prints all that comes back."""
    return python(
        f"s = socket.create_connection({(host, port)!r}, 30)\n"
        f"try:\n for m in {messages!r}: s.sendall(m); print(s.recv(999))\n print(s.makefile('rb').read())\n"
        "except ConnectionError: print('reset')"
    )


@on_a_made_up_host
def test_only_allowed_hosts_are_reached_or_looked_up_and_no_tun_device_is_needed(internet, tmp_path):
    if os.path.isdir("/dev/net"):
        kernel.call("hide the tun device", "mount", "none", "/dev/net", "tmpfs", 0, None)
    internet.site(GOOD, EVIL, ports=(80, 8080))
    harness, heard = filtered(tmp_path, GOOD), []
    others = (EVIL, f"{GOOD}:8080", SHARED, f"--resolve {EVIL}:80:{SHARED} {EVIL}")
    script = f"{CURL} {GOOD}/hello; " + "".join(
        f"{CURL} {url} 2>/dev/null; printf ' %s' $?; " for url in others
    )
    ran = harness.run(script, on_refusal=heard.append)
    # These are curl's statuses for a name that is not found and a connection that is refused. A timeout has 28.
    assert ran.text == "hello 6 7 7 7"
    assert heard == list(ran.exit.refused) == [Refusal(EVIL), Refusal(GOOD, 8080), Refusal(SHARED, 80)]
    assert (ran.exit.reached, set(internet.lookups)) == ((GOOD,), {GOOD})
    assert internet.requests == [(GOOD, "/hello")]


@on_a_made_up_host
def test_another_site_at_an_allowed_hosts_address_is_refused(internet, tmp_path):
    internet.site(GOOD, EVIL, ports=(80, 443))
    script = (
        f"{CURL} https://{GOOD}/hello; {CURL} --connect-to ::{GOOD}: https://{EVIL}/tls; "
        f"{CURL} -H 'Host: a.evil.example' {GOOD}/plain; "
        f"{CURL} -k https://$(getent ahosts {GOOD} | head -c 10)/unnamed; "
        f"{CURL} {GOOD}/hello --next -sH 'Host: b.evil.example' {GOOD}/second-request"
    )
    ran = filtered(tmp_path, GOOD).run(script)
    assert [one.host for one in ran.exit.refused] == [EVIL, "a.evil.example", "b.evil.example"]
    assert internet.requests == [(GOOD, "/hello")] * 2
    assert "did not name the site" in ran.exit.unreachable[0]


@pytest.mark.slow
@on_a_made_up_host
def test_what_starts_like_ssh_reaches_an_ssh_server_but_no_web_server(internet, tmp_path):
    internet.site(GOOD)
    harness = filtered(tmp_path, GOOD)
    request = f"SSH-2.0-x / HTTP/1.1\r\nHost: {EVIL}\r\n\r\n".encode()
    assert harness.says(exchange(GOOD, 80, request)) == "reset"

    def greet():
        with server.accept()[0] as client:
            client.sendall(b"SSH-2.0-theirs ")
            client.sendall(client.recv(99))

    with socket.create_server((SHARED, 443)) as server:
        threading.Thread(target=greet, daemon=True).start()
        said = harness.says(exchange(GOOD, 443, b"SSH-2.0-ours"))
    assert "SSH-2.0-theirs" in said
    assert "SSH-2.0-ours" in said


@pytest.mark.slow
@on_a_made_up_host
def test_an_address_that_was_only_learned_does_not_open_the_sites_behind_it(internet, tmp_path):
    internet.site(EVIL)
    script = f"{CURL} {SHARED}/hello; {CURL} -H 'Host: {EVIL}' {SHARED}/hello"
    ran = filtered(tmp_path).run(script, registries=lambda: [SHARED])
    assert (ran.exit.refused, internet.requests) == ((Refusal(EVIL, 80),), [(SHARED, "/hello")])


@on_a_made_up_host
def test_a_name_is_resolved_once_and_a_private_answer_needs_the_very_name_listed(internet, tmp_path):
    internet.site("mirror.corp.example", "any.good.example", "learned.example", address="127.0.0.1")
    internet.site(GOOD)
    internet.names[GOOD] = [SHARED, "127.0.0.1", "127.0.0.1"]
    harness = filtered(tmp_path, "*.good.example", "mirror.corp.example")
    names = (GOOD, "mirror.corp.example", "any.good.example", "learned.example")
    ran = harness.run(
        f"{CURL} {' '.join(f'{name}/hello' for name in names)}", registries=lambda: ["learned.example"]
    )
    assert ran.exit.reached == names[:2]
    assert ran.exit.refused == tuple(Refusal(name, 0, "private") for name in names[2:])
    assert internet.names[GOOD] == ["127.0.0.1"] * 2


@pytest.mark.slow
@on_a_made_up_host
def test_the_operators_own_code_reaches_any_public_address_at_any_port_but_nothing_private(
    internet, tmp_path
):
    internet.site(GOOD, ports=(80, 5001))
    internet.site("inside.example", address="127.0.0.1")
    script = f"{CURL} {GOOD}/hello {GOOD}:5001/hello {SHARED}:5001/hello inside.example nowhere.example"
    ended = filtered(tmp_path).run(script, internet=True).exit
    assert ended.reached == (GOOD, f"{GOOD}:5001", f"{SHARED}:5001")
    assert ended.refused == (Refusal("inside.example", 0, "private"),)


@pytest.mark.slow
@on_a_made_up_host
def test_hosts_are_allowed_by_address_by_range_or_for_one_command(internet, tmp_path):
    internet.site(GOOD, ports=(80, 8080))
    internet.site(address=OTHER)
    harness = filtered(tmp_path, f"{SHARED}:8080", "192.0.2.11/32")
    assert harness.says(f"{CURL} {SHARED}:8080/hello {OTHER}/hello") == "hellohello"
    assert harness.says(f"{CURL} {GOOD}/hello", allow_hosts=(GOOD, "127.0.0.1:9")) == "hello"
    assert harness.fails(f"{CURL} {GOOD}/hello")
    assert not harness.run(f"{CURL} {OTHER}/hello", network=False).exit.ok


@pytest.mark.slow
@on_a_made_up_host
def test_the_hosts_own_names_and_mirrors_work_as_they_do_there(internet, tmp_path, operator):
    internet.site(address="127.0.0.1", ports=(80, 4873, 5000))
    internet.site(address=OTHER)
    internet.replace("/etc/hosts", f"127.0.0.1 localhost app.test mirror.test\n{OTHER} nexus # ours\n")
    write(operator, {".npmrc": "registry=http://mirror.test/\n@us:registry=http://localhost:4873/\n"})
    harness = filtered(tmp_path, "nexus")
    assert harness.says(f"{CURL} mirror.test/hello nexus/hello localhost:4873/hello") == "hello" * 3
    assert harness.fails(f"{CURL} localhost:5000/hello")
    own = "s = socket.create_server(('', 3000))\n"
    own += "for name in 'app.test', 'a.localhost': socket.create_connection((name, 3000))"
    harness.says(python(own))


@pytest.mark.slow
@on_a_made_up_host
def test_nothing_leaves_by_udp_or_in_a_lookup_and_a_secret_in_a_name_is_masked(internet, tmp_path):
    harness = filtered(tmp_path, GOOD)
    udp = "s = socket.socket(type=socket.SOCK_DGRAM); s.settimeout(30)\n"
    udp += "s.connect(('192.0.2.53', 53)); s.send(b'x'); s.recv(9)"
    ran = harness.run(python(udp))
    assert "ConnectionRefusedError" in ran.text
    assert ran.exit.unreachable == ("192.0.2.53:53 could not be reached: UDP is not carried.",)
    names = "Sk-Secret-77.evil.example no.invalid 192.0.2.99 'a\\032b.example' $(seq -f n%g.example 40)"
    refused = harness.run(f"getent hosts {names}", secrets=("Sk-Secret-77",)).exit.refused
    assert [one.host for one in refused] == ["***.evil.example", *(f"n{n}.example" for n in range(1, 20))]
    assert internet.lookups == []


@pytest.mark.slow
@on_a_made_up_host
def test_large_and_many_transfers_arrive_whole(internet, tmp_path):
    (internet.files / "big").write_bytes(big := os.urandom(9_000_000))
    internet.site(GOOD, ports=(80, 443))
    harness = filtered(tmp_path, GOOD)
    for url in (f"http://{GOOD}", f"https://{GOOD}"):
        said = harness.says(f"{CURL} -O {url}/big && sha256sum big && {CURL} --data-binary @big {url}")
        assert said.split() == [hashlib.sha256(big).hexdigest(), "big", "9000000"]
    many = f"{CURL} -Z --parallel-max 60 -H 'Connection: close' '{GOOD}/hello?[1-600]' 2>/dev/null | wc -c"
    assert harness.says(many) == "3000"


@pytest.mark.slow
@on_a_made_up_host
def test_other_protocols_pass_but_none_hides_a_request(internet, tmp_path):
    def greet(server):
        with server.accept()[0] as client:
            client.sendall(b"ready")
            client.sendall(client.recv(9))

    internet.site(GOOD)
    threading.Thread(target=greet, args=[socket.create_server((SHARED, 3306))], daemon=True).start()
    harness = filtered(tmp_path, GOOD, f"{GOOD}:3306", f"{GOOD}:9")
    assert harness.says(exchange(GOOD, 3306, b"", b"ping")).split() == ["b'ready'", "b'ping'", "b''"]
    assert "Connection refused" in harness.run(exchange(GOOD, 9)).exit.unreachable[0]
    assert "hello" in harness.says(exchange(GOOD, 80, b"GET /hello HTTP/1.0\r\n\r\n"))
    upgrade = f" HTTP/1.1\r\nHost: {GOOD}\r\nUpgrade: websocket\r\n\r\n".encode()
    assert "not HTTP" in harness.says(exchange(GOOD, 80, b"GET /echo" + upgrade, b"not HTTP\n"))
    hidden = f"GET /hidden HTTP/1.1\r\nHost: {EVIL}\r\n\r\n".encode()
    for messages in (
        [b"GET /hello" + upgrade, hidden],
        [b"\r\n" + hidden],
        [f"GET http://{EVIL}/hidden HTTP/1.1\r\nHost: {GOOD}\r\n\r\n".encode()],
    ):
        harness.says(exchange(GOOD, 80, *messages))
    assert [path for _, path in internet.requests] == ["/hello", "/echo", "/hello"]


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
@on_a_made_up_host
def test_behind_a_proxy_the_same_hosts_are_reached_and_its_password_stays_outside(internet, tmp_path, scheme):
    internet.site(ports=(80, 443))
    internet.site("near.corp.example", address=OTHER)
    internet.names["inside.good.example"] = "127.0.0.1"
    os.environ |= {"ALL_PROXY": internet.proxy(scheme), "no_proxy": "localhost, .corp.example"}
    harness = filtered(tmp_path, "*.good.example", "near.corp.example", env=["ALL_PROXY"])
    urls = f"http://{GOOD}/hello https://{GOOD}/hello near.corp.example/hello"
    ran = harness.run(
        f"{CURL} {urls}; {CURL} {EVIL} inside.good.example; env; cat /proc/*/environ /proc/*/cmdline"
    )
    assert ran.text.startswith("hello" * 3)
    assert LOGIN[-6:] not in ran.text
    assert [one.why for one in ran.exit.refused] == ["unlisted", "private"]
    by_http = [f"GET http://{GOOD}/hello", f"CONNECT {GOOD}:443"]
    assert internet.proxied == ([f"SOCKS {GOOD}:80", f"SOCKS {GOOD}:443"] if scheme == "socks5" else by_http)


@pytest.mark.slow
@on_a_made_up_host
def test_a_tools_own_proxy_is_used_outside_and_is_no_way_round(internet, tmp_path, operator):
    internet.site(ports=(443,))
    write(operator, {".npmrc": f"https-proxy={internet.proxy(address='127.0.0.1')}\n"})
    harness = filtered(tmp_path, GOOD, host_ports=[3128])
    assert harness.says(f"{CURL} https://{GOOD}/hello; ! grep -s proxy ~/.npmrc") == "hello"
    assert harness.run(f"{CURL} -x localhost:3128 https://{EVIL}").exit.status == 7
    os.environ["HTTPS_PROXY"] = "me:wrong@127.0.0.1:3128"
    assert "status 407" in filtered(tmp_path, GOOD).run(f"{CURL} https://{GOOD}").exit.unreachable[0]


@pytest.mark.slow
def test_a_filter_that_dies_is_the_hosts_fault_and_not_the_commands(tmp_path):
    harness = filtered(tmp_path)
    with harness.running("touch started; sleep 60") as running:
        harness.wait_for("started")
        outside = os.readlink("/proc/self/ns/net")
        children = keeper_of(os.getpid()).children()
        matching(children, lambda one: os.readlink(f"/proc/{one.pid}/ns/net") == outside)[0].kill()
        with pytest.raises(Transient, match="filter died"):
            running.result(30)
