"""A primary and its replica on loopback, and sentinels that watch them."""

import socket
import subprocess
from contextlib import ExitStack

import redis

from tests.support.redis_server import RedisServer
from tests.support.waiting import until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class RedisPair(ExitStack):
    def __init__(self, password=""):
        super().__init__()
        self.password, self.ports, self.servers, self.sentinels = password, [], [], {}

    def __enter__(self):
        with ExitStack() as started:
            for _ in range(2):
                self.ports.append(port := free_port())
                options = ["--port", port, "--bind", "127.0.0.1", "--repl-diskless-sync-delay", 0]
                options += [
                    "--appendfsync",
                    "always",
                    "--requirepass",
                    self.password,
                    "--masterauth",
                    self.password,
                ]
                self.servers.append(started.enter_context(RedisServer(*options)))
            self.ask(1, "REPLICAOF", "127.0.0.1", self.ports[0])
            until(lambda: self.ask(1, "INFO")["master_link_status"] == "up", what="the replica to follow")
            self.push(started.pop_all())
        return self

    def ask(self, server, *command):
        with redis.Redis("127.0.0.1", self.ports[server], password=self.password or None) as client:
            return client.execute_command(*command)

    def catch_up(self):
        sent = self.ask(0, "INFO")["master_repl_offset"]
        until(lambda: self.ask(1, "INFO")["slave_repl_offset"] >= sent, what="the replica to catch up")

    def start_sentinel(self, quorum=1, password=""):
        """Returns its `host:port`, once it knows the replica."""
        port, folder = free_port(), self.servers[0].folder
        lines = [
            f"port {port}",
            "bind 127.0.0.1",
            f'requirepass "{password}"',
            f"sentinel monitor yard 127.0.0.1 {self.ports[0]} {quorum}",
            "sentinel failover-timeout yard 5000",
            *[f"sentinel auth-pass yard {self.password}"] * bool(self.password),
        ]
        (config := folder / f"sentinel-{port}.conf").write_text("\n".join(lines) + "\n")
        process = subprocess.Popen(
            ["redis-server", config, "--sentinel"], cwd=folder, stdout=subprocess.DEVNULL
        )
        self.callback(lambda: (process.kill(), process.wait()))
        client = self.enter_context(redis.Redis("127.0.0.1", port, password=password or None, protocol=2))
        self.sentinels[f"127.0.0.1:{port}"] = process, client

        def knows_replica():
            try:
                return [
                    replica
                    for replica in client.sentinel_slaves("yard")
                    if replica["master-link-status"] == "ok"
                ]
            except redis.ConnectionError:
                return False

        until(knows_replica, what="the sentinel to find the replica")
        return f"127.0.0.1:{port}"
