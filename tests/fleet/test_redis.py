import socket
import stat
import subprocess

import psutil
import pytest

from tests.fleet.test_supervisor import held_up
from tests.support.redis_server import RedisServer
from tests.support.waiting import until
from treeyard.fleet.redis.checks import findings
from treeyard.settings import Settings
from treeyard_queue import Client, RedisUnreachable
from treeyard_queue.store import Store


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def codes(url, **config):
    return [finding.code for finding in findings(Settings(redis_url=url, **config), Store(url))]


def test_the_private_redis_loses_no_write_and_only_its_owner_can_reach_it(make_yard):
    yard = make_yard()
    wanted = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction", "port": "0"}
    assert {name: yard.client.store.redis.config_get(name)[name] for name in wanted} == wanted
    assert stat.S_IMODE((yard.home / "redis/redis.sock").stat().st_mode) == 0o600


def test_a_running_agent_carries_on_through_a_restart_of_the_private_redis(make_yard):
    yard = make_yard()
    yard.up()
    yard.add("a", held_up(yard, "a"))
    until((yard.shared / "a").exists)
    psutil.Process(yard.client.store.redis.info()["process_id"]).kill()
    (yard.shared / "go").touch()
    until(lambda: yard.landed() == ["a"])
    assert (yard.wait("a").state, yard.wait("a").attempt, yard.show("a")) == ("landed", 1, "1")


def test_a_task_lands_over_tls_as_an_acl_user_with_the_documented_rights(make_yard, tmp_path):
    key, cert, port = tmp_path / "key.pem", tmp_path / "cert.pem", free_port()
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", key]
    subprocess.run(
        ["openssl", "req", "-x509", *new_key, *subject, "-out", cert], check=True, capture_output=True
    )
    (tmp_path / "users.acl").write_text(
        "user default off\nuser treeyard on >hunter2 ~treeyard:* ~rq:* +@all -@dangerous +info +config|get\n"
    )
    tls = ["--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no"]
    with RedisServer(*tls, "--bind", "127.0.0.1", "--aclfile", tmp_path / "users.acl"):
        url = f"rediss://treeyard:hunter2@localhost:{port}/3?ssl_ca_certs={cert}"
        yard = make_yard(redis_url=url)
        yard.up()
        assert yard.run("a", "touch a").state == "landed"
        yard.stop()
        assert "appendfsync" in yard.process_log
        assert "hunter2" not in yard.process_log
        with pytest.raises(RedisUnreachable, match="password"):
            Client(url.replace("hunter2", "wrong")).status()


def test_a_redis_that_could_lose_or_evict_data_is_reported():
    with RedisServer("--appendfsync", "always") as sound:
        assert codes(sound.url) == []
    with RedisServer("--appendonly", "no", "--maxmemory-policy", "allkeys-lru") as cache:
        assert codes(cache.url) == ["redis_may_lose_data", "redis_may_evict"]


def test_an_open_redis_that_tasks_could_reach_is_refused(make_yard):
    port = free_port()
    with RedisServer("--port", port, "--bind", "127.0.0.1", "--appendfsync", "always"):
        url = f"redis://127.0.0.1:{port}"
        assert codes(url) == []
        yard = make_yard(redis_url=url, sandbox={"network": "host"})
        assert yard.json("up", "--detach", status=2)["error"]["code"] == "redis_exposed"
        yard.client.store.command("CONFIG", "SET", "requirepass", "hunter2")
        assert codes(f"redis://:hunter2@127.0.0.1:{port}", sandbox={"network": "host"}) == []
