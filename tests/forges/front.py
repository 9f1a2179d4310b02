"""The loopback server through which Treeyard reaches a test's forge. It counts requests, and causes faults."""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes
    at: float = field(default_factory=time.monotonic)
    status: int | None = None

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2]))

    @property
    def is_git(self):
        return ".git/" in self.path


@dataclass
class Response:
    status: int = 200
    body: object = b""
    """Bytes, or anything else to be sent as JSON."""
    headers: dict = field(default_factory=dict)


class Front:
    """`answer` takes a `Request` and gives a `Response`, or None to hang up."""

    def __init__(self, answer):
        self.answer, self.requests, self._traps = answer, [], []
        front = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self):
                headers = {name.lower(): value for name, value in self.headers.items()}
                request = Request(self.command, self.path, headers, self.read_body())
                response = front._serve(request)
                if response is None:
                    self.close_connection = True
                    return
                body, headers = response.body, response.headers
                if not isinstance(body, bytes):
                    body, headers = json.dumps(body).encode(), {"content-type": "application/json", **headers}
                self.send_response_only(response.status)
                for name, value in {
                    "date": self.date_time_string(),
                    **headers,
                    "content-length": len(body),
                }.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

            def read_body(self):
                if self.headers.get("transfer-encoding") != "chunked":
                    return self.rfile.read(int(self.headers.get("content-length", 0)))
                body = b""
                while size := int(self.rfile.readline(), 16):
                    body += self.rfile.read(size + 2)[:-2]
                self.rfile.readline()
                return body

            def handle(self):
                with suppress(ConnectionError):  # Tests kill the processes that they talk to.
                    super().handle()

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def lose_reply(self, method, pattern, action=lambda: None):
        """The next such request is carried out, then `action` runs, and no reply is sent. Returns an event."""
        sprung = threading.Event()
        self._traps.append((method, pattern, action, sprung))
        return sprung

    def _serve(self, request):
        self.requests.append(request)
        response = self.answer(request)
        request.status = response and response.status
        for trap in list(self._traps):
            method, pattern, action, sprung = trap
            if (
                method == request.method
                and re.search(pattern, request.path)
                and (request.status or 500) < 400
            ):
                self._traps.remove(trap)
                action()
                sprung.set()
                return None
        return response

    def close(self):
        self._server.shutdown()
        self._server.server_close()
