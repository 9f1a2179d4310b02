"""A Git LFS server on loopback: the batch API, with basic transfers."""

import base64
import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self._body())
        if self._refused():
            return
        if not self.path.endswith("/objects/batch"):
            self._reply(404, b"{}")
        elif asked["operation"] == "upload" and self.server.full:
            self._reply(403, b'{"message": "over quota"}')
        else:
            answers = [each | self._answer(asked["operation"], each["oid"]) for each in asked["objects"]]
            self._reply(200, json.dumps({"objects": answers}).encode())

    def do_PUT(self):
        content = self._body()
        if not self._refused():
            self.server.objects[hashlib.sha256(content).hexdigest()] = content
            self._reply(200, b"")

    def do_GET(self):
        if not self._refused():
            self.server.downloads += 1
            self._reply(200, self.server.objects[self.path.rpartition("/")[2]])

    def log_message(self, *_):
        pass

    def _answer(self, operation, oid):
        if (operation == "download") == (oid in self.server.objects):
            return {"actions": {operation: {"href": f"{self.server.url}/content/{oid}"}}}
        return {"error": {"code": 404, "message": "no such object"}} if operation == "download" else {}

    def _refused(self):
        login = self.server.login
        if login and self.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}":
            self._reply(401, b"{}")
            return True
        return False

    def _body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def _reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.git-lfs+json")
        self.send_header("LFS-Authenticate", "Basic")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def lfs_server():
    """`objects` maps ids to content. `login` is a `user:password` to ask for. When `full`, it takes no upload."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.objects, server.downloads, server.login, server.full = {}, 0, None, False
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
