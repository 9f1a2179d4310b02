"""What the relay for model keys adds to a reply, and its memory while much passes through it."""

import argparse
import gc
import http.client
import json
import multiprocessing
import statistics
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection
from urllib.parse import urlsplit

import psutil

from treeyard.agents.relay import open_relay

TARGET_MS = 10
KEY = "sk-bench-0123456789-0123456789"
EVENT = b'event: content_block_delta\ndata: {"delta":{"type":"text_delta","text":"some words"}}\n\n'
MB = 1_000_000


class Model(BaseHTTPRequestHandler):
    """Streams as many pieces, of as many events each, as the request's user agent says."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        pieces, events = map(int, self.headers["user-agent"].split())
        self.send_response(200)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        piece = b"%x\r\n%s\r\n" % (len(EVENT) * events, EVENT * events)
        for _ in range(pieces):
            self.wfile.write(piece)
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_: object) -> None:
        pass


def relaying(upstream: str, parent: Connection) -> None:
    gc.freeze()  # As a worker does before it forks a job.
    before = psutil.Process().memory_info().rss
    with open_relay("model", (KEY,)) as (relay, start):
        url = relay.route(upstream, [KEY])
        start()
        parent.send((url, relay.placeholder(KEY), before))
        parent.recv()


def conversation(size: int) -> bytes:
    """Tool calls and their results, of about 2 kB a turn."""
    call = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": "make test"}}
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "a line of its output\n" * 80}
    turn = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    tools = [{"name": f"tool{n}", "input_schema": {"type": "object"}} for n in range(20)]
    return json.dumps({"tools": tools, "messages": turn * (size // len(json.dumps(turn)))}).encode()


class Caller:
    def __init__(self, url: str, key: str) -> None:
        parts = urlsplit(url)
        self._connection, self._path, self._key = http.client.HTTPConnection(parts.netloc), parts.path, key

    def ask(self, body: bytes, pieces: int, events: int = 1) -> http.client.HTTPResponse:
        headers = {"x-api-key": self._key, "user-agent": f"{pieces} {events}"}
        self._connection.request("POST", f"{self._path}/v1/messages", body, headers)
        if (answer := self._connection.getresponse()).status != 200:
            raise SystemExit(answer.read())
        return answer

    def timed(self, body: bytes) -> tuple[float, float]:
        """Milliseconds to the first event of a reply, and to its last."""
        began = time.perf_counter()
        answer = self.ask(body, 20)
        answer.read(len(EVENT))
        first = time.perf_counter()
        answer.read()
        return (first - began) * 1000, (time.perf_counter() - began) * 1000


def added_time(direct: Caller, relayed: Caller, rounds: int) -> None:
    print(f"Median of {rounds}, in ms. The target is under {TARGET_MS} added.")
    for size in (50_000, 400_000, MB):
        body = conversation(size)
        times = [(*direct.timed(body), *relayed.timed(body)) for _ in range(rounds)]
        first, last, relayed_first, relayed_last = map(statistics.median, zip(*times, strict=True))
        print(
            f"  a request of {size // 1000:4} kB: {last:4.1f} direct, {relayed_last:4.1f} relayed; "
            f"adds {relayed_first - first:.1f} to the first event, {relayed_last - last:.1f} to the last"
        )


def memory(relayed: Caller, process: psutil.Process, before: int, megabytes: int) -> None:
    start = most = process.memory_info().rss
    print(f"The relay adds {(start - before) / MB:.0f} MB to a job's process.")
    answer = relayed.ask(conversation(50_000), megabytes * MB // (len(EVENT) * 500), 500)
    # The model is far ahead meanwhile, so whatever would pile up does.
    time.sleep(1)
    while answer.read(MB):
        most = max(most, process.memory_info().rss)
    print(
        f"  a reply of {megabytes} MB to a reader that starts late: at most {(most - start) / MB:.1f} MB more"
    )
    body = conversation(400_000)
    for _ in range(megabytes):
        relayed.ask(body, 20).read()
    print(f"  after {megabytes} further requests: {(process.memory_info().rss - start) / MB:.1f} MB more")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    fork = multiprocessing.get_context("fork")
    model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    upstream, (ours, theirs) = f"http://127.0.0.1:{model.server_port}", fork.Pipe()
    fork.Process(target=model.serve_forever, daemon=True).start()
    (relay := fork.Process(target=relaying, args=[upstream, theirs], daemon=True)).start()
    url, placeholder, before = ours.recv()
    relayed = Caller(url, placeholder)
    added_time(Caller(upstream, KEY), relayed, 10 if quick else 200)
    memory(relayed, psutil.Process(relay.pid), before, 20 if quick else 300)


if __name__ == "__main__":
    main()
