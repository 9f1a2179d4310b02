"""Name lookups, on a made-up host that has a network and a resolv.conf of its own."""

import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

from tests.sandbox.harness import SandboxHarness
from tests.support.needs import need

DEAD, ALIVE, ANSWER = "192.0.2.1", "192.0.2.2", "192.0.2.77"


def answer_lookups(server):
    while True:
        query, client = server.recvfrom(512)
        header = query[:2] + bytes.fromhex("8180 0001 0001 0000 0000")
        record = bytes.fromhex("c00c 0001 0001 0000003c 0004") + socket.inet_aton(ANSWER)
        server.sendto(header + query[12:] + record, client)


def look_up(folder):
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind((ALIVE, 53))
    threading.Thread(target=answer_lookups, args=[server], daemon=True).start()
    print(SandboxHarness(Path(folder), network="private").says("getent ahostsv4 registry.test"))


def test_the_second_nameserver_answers_when_the_first_is_dead(tmp_path):
    need(os.access("/dev/net/tun", os.W_OK), "a tun device")
    (tmp_path / "resolv.conf").write_text(f"nameserver {DEAD}\nnameserver\t{ALIVE}\noptions timeout:1\n")
    host = (
        f"ip link set lo up && ip address add {DEAD} dev lo && ip address add {ALIVE} dev lo && "
        'mount --bind "$0/resolv.conf" /etc/resolv.conf && exec "$@"'
    )
    program = f"from tests.sandbox.test_nameservers import look_up; look_up({str(tmp_path)!r})"
    done = subprocess.run(
        ["unshare", "-Urmn", "sh", "-c", host, tmp_path, sys.executable, "-c", program],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"},
        capture_output=True,
        text=True,
    )
    assert ANSWER in done.stdout, done.stderr
