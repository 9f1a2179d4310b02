import signal
import socket

import pytest

from tests.support.redis_server import RedisServer
from tests.web.serving import serving
from treeyard.settings import Settings
from treeyard.web.server import serve
from treeyard_queue import TreeyardError


def test_sigterm_ends_open_streams_cleanly_and_stops_the_private_redis(tmp_path):
    with serving(tmp_path, None) as server, server.http.stream("GET", "/v1/events") as stream:
        assert (tmp_path / "home/redis/redis.sock").exists()
        server.process.terminate()

        assert stream.read().startswith(b"retry:")
        assert server.process.wait(30) == 0
    assert not (tmp_path / "home/redis/redis.sock").exists()


@pytest.mark.slow
def test_a_redis_that_is_frozen_or_gone_gives_503_until_it_is_back(tmp_path):
    with RedisServer() as redis, serving(tmp_path, redis.url) as server:
        server.http.post("/v1/tasks", json={"id": "a", "prompt": "x"})
        redis.process.send_signal(signal.SIGSTOP)
        frozen = server.http.get("/healthz", timeout=15)
        redis.kill()
        gone = server.http.post("/v1/tasks", json={"prompt": "x"})
        public = server.http.get("/metrics")
        redis.start()

        assert [each.status_code for each in (frozen, gone, public)] == [503, 503, 503]
        assert gone.json()["error"]["code"] == "redis_unreachable"
        assert str(redis.folder) not in public.text
        assert server.http.get("/v1/tasks/a").json()["state"] == "queued"


def test_a_port_that_is_taken_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        bind = "{}:{}".format(*other.getsockname())
        with pytest.raises(TreeyardError, match=f"{bind} is taken"):
            serve(Settings(home=tmp_path, http={"bind": bind}))
