"""A made-up host on a made-up internet: a network namespace with a nameserver, sites and proxies of its own."""

import base64
import fcntl
import functools
import inspect
import os
import select
import socket
import ssl
import struct
import subprocess
import threading
import traceback
from contextlib import suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import pytest

from treeyard.sandbox.keeper import kernel

NAMESERVER, SHARED, OTHER, PROXY = "192.0.2.53", "192.0.2.10", "192.0.2.11", "192.0.2.80"
LOGIN = "me:pass/word-Zk39xq"
_NEW_USER_MOUNT_NET, _BIND = 0x10000000 | 0x20000 | 0x40000000, 4096
_SET_FLAGS, _SET_ADDRESS, _SET_MASK = 0x8914, 0x8916, 0x891C
_OPERATORS = ("PIP_", "UV_", "NPM_", "CARGO_", "COREPACK_", "YARN_", "GOPROXY", "RUSTUP_DIST", "XDG_CONFIG")


def on_a_made_up_host(test):
    """Runs the test in a child process that has left this machine's network. Its first argument is the `Internet`."""

    @functools.wraps(test)
    def forked(**fixtures):
        folder = fixtures["tmp_path"]
        if not (child := os.fork()):
            try:
                test(Internet(folder / "internet"), **fixtures)
                os._exit(0)
            except BaseException:
                (folder / "failure").write_text(traceback.format_exc())
            finally:
                os._exit(1)
        try:
            status = os.waitpid(child, 0)[1]
        except BaseException:
            os.kill(child, 9)
            raise
        if status:
            pytest.fail((folder / "failure").read_text(), pytrace=False)

    signature = inspect.signature(test)
    forked.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
    return forked


class Internet:
    def __init__(self, folder):
        """Takes this process, which must have one thread, off the machine's network for good."""
        self.folder, self.files = folder, folder / "files"
        self.files.mkdir(parents=True)
        (self.files / "hello").write_text("hello")
        self.names, self.lookups, self.requests, self.proxied = {}, [], [], []
        _leave_the_machine()
        self.replace("/etc/resolv.conf", f"nameserver {NAMESERVER}\n")
        self.replace("/etc/hosts", "127.0.0.1 localhost\n")
        for name in [
            name for name in os.environ if "PROXY" in name.upper() or name.upper().startswith(_OPERATORS)
        ]:
            del os.environ[name]
        nameserver = socket.socket(type=socket.SOCK_DGRAM)
        nameserver.bind((NAMESERVER, 53))
        _start(self._answer_lookups, nameserver)

    def replace(self, path, text):
        (stand_in := self.folder / Path(path).name).write_text(text)
        kernel.call("mount", "mount", str(stand_in), path, None, _BIND, None)

    def site(self, *names, address=SHARED, ports=(80,)):
        """Serves `files`, with TLS at ports that end in 443. Every name under `.example` fits its certificate."""
        self.names |= dict.fromkeys(names, address)
        for port in ports:
            server = ThreadingHTTPServer(
                (address, port), functools.partial(_Site, directory=self.files), False
            )
            self._serve(server, tls=str(port).endswith("443"))

    def proxy(self, scheme="http", address=PROXY):
        """Asks for `LOGIN`, and knows one way: to `SHARED`. Returns its URL."""
        self.names["proxy.corp.example"] = address
        server = ThreadingTCPServer((address, 3128), _Socks if scheme == "socks5" else _Proxy, False)
        self._serve(server, tls=scheme == "https")
        host = "proxy.corp.example" if address == PROXY else address
        return f"{scheme}://{LOGIN.replace('/', '%2F')}@{host}:3128"

    @functools.cached_property
    def certificate(self):
        """Commands and the filter are set to trust it."""
        authority, key, leaf = (
            self.folder / name for name in ("trusted/authority.pem", "key.pem", "leaf.pem")
        )
        authority.parent.mkdir()
        make = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        usage = "keyUsage=keyCertSign"
        names = "subjectAltName=" + ",".join(f"DNS:*.{name}.example" for name in ("corp", "good", "evil"))
        signed = ["-CA", authority, "-CAkey", key, "-addext", names, "-addext", "basicConstraints=CA:FALSE"]
        for arguments in (
            ["-subj", "/CN=authority", "-addext", usage, "-keyout", key, "-out", authority],
            ["-subj", "/CN=site", *signed, "-keyout", leaf.with_suffix(".key"), "-out", leaf],
        ):
            subprocess.run([*make, *arguments], check=True, capture_output=True)
        trusting = (
            "SSL_CERT_FILE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO PIP_CERT CARGO_HTTP_CAINFO"
        )
        os.environ |= dict.fromkeys([*trusting.split(), "REQUESTS_CA_BUNDLE"], str(authority))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(leaf, leaf.with_suffix(".key"))
        return context

    def _serve(self, server, *, tls):
        server.internet, server.daemon_threads, server.request_queue_size = self, True, 128
        server.handle_error = lambda *_: None
        # An HTTP server's own way of binding would look its name up.
        ThreadingTCPServer.server_bind(server)
        server.server_activate()
        if tls:
            server.socket = self.certificate.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        _start(server.serve_forever)

    def _answer_lookups(self, server):
        """A name may have a list of addresses, which are then given out one for each lookup."""
        while True:
            query, client = server.recvfrom(512)
            end = query.index(0, 12)
            name = "".join(chr(byte) if byte > 44 else "." for byte in query[13:end])
            self.lookups.append(name)
            found, record = self.names.get(name), b""
            if found and query[end + 1 : end + 3] == b"\0\1":
                address = found.pop(0) if isinstance(found, list) else found
                record = bytes.fromhex("c00c 0001 0001 00000000 0004") + socket.inet_aton(address)
            header = struct.pack(
                "!2s5H", query, 0x8180 if name in self.names else 0x8183, 1, bool(record), 0, 0
            )
            server.sendto(header + query[12 : end + 5] + record, client)


class _Site(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    extensions_map = {".json": "application/json", ".html": "text/html"}

    def log_request(self, *_):
        self.server.internet.requests.append((self.headers["host"], self.path))

    def log_message(self, *_):
        pass

    def do_GET(self):
        if self.path != "/echo":
            return super().do_GET()
        self.send_response(101)
        self.end_headers()
        self.wfile.write(self.rfile.readline())
        self.close_connection = True
        return None

    def do_POST(self):
        size = len(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-length", str(len(str(size))))
        self.end_headers()
        self.wfile.write(str(size).encode())

    def copyfile(self, source, _):
        self.connection.sendfile(source)


class _Proxy(StreamRequestHandler):
    """As Squid is set up, it opens tunnels to port 443 alone."""

    rbufsize = 0

    def handle(self):
        method, target, version = self.rfile.readline().decode().split()
        headers = list(iter(self.rfile.readline, b"\r\n"))
        self.server.internet.proxied.append(f"{method} {target}")
        if b"Proxy-Authorization: Basic %s\r\n" % base64.b64encode(LOGIN.encode()) not in headers:
            self.wfile.write(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
        elif method != "CONNECT":
            url = urlsplit(target)
            head = (
                f"{method} {url.path}?{url.query}".removesuffix("?") + f" {version}\r\nConnection: close\r\n"
            )
            _bridge(
                self.connection, url.port or 80, head.encode() + b"".join(headers) + b"\r\n", closing=True
            )
        elif target.endswith(":443"):
            self.wfile.write(b"HTTP/1.1 200 Go\r\n\r\n")
            _bridge(self.connection, 443)
        else:
            self.wfile.write(b"HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n")


class _Socks(StreamRequestHandler):
    def handle(self):
        read = self.rfile.read
        read(read(2)[1])
        self.wfile.write(b"\5\2")
        user = read(read(2)[1])
        assert b":".join([user, read(read(1)[0])]).decode() == LOGIN
        self.wfile.write(b"\1\0")
        host, port = read(read(5)[4]).decode(), int.from_bytes(read(2))
        self.server.internet.proxied.append(f"SOCKS {host}:{port}")
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        _bridge(self.connection, port)


def _bridge(client, port, first=b"", *, closing=False):
    with socket.create_connection((SHARED, port)) as server, suppress(OSError):
        server.sendall(first)
        while True:
            source = select.select([client, server], [], [])[0][0]
            if not (data := source.recv(1 << 16)):
                return
            if closing and source is server:
                data, closing = data.replace(b"\r\n", b"\r\nConnection: close\r\n", 1), False
            (server if source is client else client).sendall(data)


def _leave_the_machine():
    """The user stays who it is, so programs that are started from here have only that user's rights."""
    user, group = os.geteuid(), os.getegid()
    kernel.call("make namespaces", "unshare", _NEW_USER_MOUNT_NET)
    for name, text in {
        "setgroups": "deny",
        "uid_map": f"{user} {user} 1",
        "gid_map": f"{group} {group} 1",
    }.items():
        Path("/proc/self", name).write_text(text)
    with socket.socket(type=socket.SOCK_DGRAM) as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", 1))
        for number, address in enumerate((NAMESERVER, SHARED, OTHER, PROXY)):
            for request, value in ((_SET_ADDRESS, address), (_SET_MASK, "255.255.255.255")):
                packed = socket.inet_aton(value)
                fcntl.ioctl(
                    control, request, struct.pack("16sH2x4s16x", b"lo:%d" % number, socket.AF_INET, packed)
                )


def _start(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()
