import stat
import subprocess

import psutil
import pytest

from tests.fleet.test_supervisor import held_up
from tests.support.redis_pair import RedisPair, free_port
from tests.support.redis_server import RedisServer
from tests.support.waiting import until
from treeyard.fleet.redis.checks import findings
from treeyard.onboarding.doctor import examine
from treeyard.sandbox.exposure import forwarded_ports
from treeyard.settings import Settings
from treeyard_queue import Client, RedisUnreachable
from treeyard_queue.store import Store


def codes(url, **config):
    return [finding.code for finding in findings(Settings(redis_url=url, **config), Store(url))]


def test_the_private_redis_loses_no_write_and_only_its_owner_can_reach_it(make_yard):
    yard = make_yard()
    wanted = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction", "port": "0"}
    assert {name: yard.client.store.redis.config_get(name)[name] for name in wanted} == wanted
    assert stat.S_IMODE((yard.home / "redis/redis.sock").stat().st_mode) == 0o600


@pytest.mark.slow
def test_a_running_agent_carries_on_through_a_restart_of_the_private_redis(make_yard):
    yard = make_yard()
    yard.up()
    yard.add("a", held_up(yard, "a"))
    until((yard.shared / "a").exists)
    psutil.Process(yard.client.store.redis.info()["process_id"]).kill()
    (yard.shared / "go").touch()
    until(lambda: yard.landed() == ["a"])
    assert (yard.wait("a").state, yard.wait("a").attempt, yard.show("a")) == ("landed", 1, "1")


@pytest.mark.slow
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


def test_a_redis_without_config_is_not_called_durable():
    with RedisServer("--appendfsync", "everysec", "--rename-command", "CONFIG", "") as hosted:
        (finding,) = findings(Settings(redis_url=hosted.url), Store(hosted.url))
    assert "durability could not be checked" in finding.message


@pytest.mark.parametrize(
    ("share", "status", "code"),
    [(0.5, "ok", None), (0.8, "warn", "redis_low_memory"), (2, "fail", "redis_full")],
)
def test_doctor_says_how_near_redis_is_to_maxmemory(tmp_path, share, status, code):
    with RedisServer("--appendfsync", "always") as server, Client(server.url) as client:
        client.store.command("SETRANGE", "ballast", 8_000_000, "x")
        client.store.command(
            "CONFIG", "SET", "maxmemory", int(client.store.redis.info()["used_memory"] / share)
        )
        checks = examine(Settings(redis_url=server.url, home=tmp_path))
        assert [(check.status, check.code) for check in checks if check.name == "redis"] == [(status, code)]


def test_an_open_sentinel_or_replica_that_tasks_could_reach_is_refused():
    with RedisPair("hunter2") as pair:
        open_one, guarded = pair.start_sentinel(), pair.start_sentinel(password="secret")
        url = f"redis+sentinel://:hunter2@{open_one}/yard"
        port = int(open_one.partition(":")[2])
        assert codes(url) == []
        assert codes(url, sandbox={"host_ports": [port]}) == ["redis_exposed"]
        assert forwarded_ports(Settings(redis_url=url, sandbox={"host_ports": [80, port]})) == (80,)

        url = f"redis+sentinel://:hunter2@{guarded}/yard?sentinel_password=secret"
        assert codes(url, sandbox={"network": "host"}) == []
        pair.ask(1, "CONFIG", "SET", "requirepass", "")
        assert codes(url, sandbox={"host_ports": [pair.ports[0]]}) == []
        assert codes(url, sandbox={"host_ports": [pair.ports[1]]}) == ["redis_exposed"]


@pytest.mark.slow
def test_a_running_agent_carries_on_when_the_primary_dies_and_sentinels_replace_it(make_yard):
    with RedisPair("hunter2") as pair:
        sentinels = ",".join(pair.start_sentinel(quorum=2) for _ in range(3))
        for _, commands in pair.sentinels.values():
            until(lambda ask=commands.sentinel_master: ask("yard")["num-other-sentinels"] == 2)
        yard = make_yard(redis_url=f"redis+sentinel://:hunter2@{sentinels}/yard")
        yard.up()
        yard.add("a", held_up(yard, "a"))
        until((yard.shared / "a").exists)
        pair.catch_up()
        pair.servers[0].kill()
        # No sooner, or a busy machine's pause would pass for the primary's death.
        for _, commands in pair.sentinels.values():
            commands.sentinel_set("yard", "down-after-milliseconds", 1000)
        until(lambda: pair.ask(1, "INFO")["role"] == "master")
        (yard.shared / "go").touch()
        until(lambda: yard.landed() == ["a"])
        assert (yard.wait("a").attempt, yard.show("a")) == (1, "1")
        assert yard.run("b", "touch b").state == "landed"
        yard.stop()


@pytest.mark.slow
def test_workers_start_and_land_what_is_queued_past_maxmemory(make_yard):
    with RedisServer() as server:
        yard = make_yard(redis_url=server.url)
        yard.add("a", "touch a")
        yard.client.store.command("CONFIG", "SET", "maxmemory", 1)
        yard.up()
        assert yard.wait("a").state == "landed"
        yard.stop()
        assert "Traceback" not in yard.process_log
