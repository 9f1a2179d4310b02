"""A webhook's receiver, which verifies signatures with the Standard Webhooks library."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

SECRET = "whsec_" + "dGhpcyBpcyBvbmx5IGZvciB0aGUgdGVzdHMgaGVyZSE="


class Receiver:
    """Answers `status`. `tried` has every post that was rightly signed, and `taken` those answered with 200."""

    def __init__(self):
        self.status, self.headers, self.tried, self.taken = 200, {}, [], []
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                status = receiver._hear(self.rfile.read(int(self.headers["content-length"])), self.headers)
                self.send_response(status)
                for name, value in receiver.headers.items():
                    self.send_header(name, value)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/a-secret-path"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def _hear(self, body, headers):
        try:
            Webhook(SECRET).verify(body, dict(headers))
        except WebhookVerificationError:
            return 401
        status, message = self.status, json.loads(body) | {"id": headers["webhook-id"]}
        self.tried.append(message)
        if status == 200:
            self.taken.append(message)
        return status

    def events(self):
        """The id and state of each task in each message that was taken."""
        return [(t["id"], t["state"]) for message in self.taken for t in message["data"].get("tasks", ())]

    def close(self):
        self._server.shutdown()
        self._server.server_close()
