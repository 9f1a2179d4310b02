"""The primary is replaced, behind one address or by Sentinel."""

import asyncio
import socket

import pytest

from tests.support.redis_pair import RedisPair, free_port
from tests.support.simulated_fleet import SimulatedFleet
from tests.support.waiting import until
from treeyard_queue import AsyncClient, Client, Contract, InvalidInput, RedisUnreachable
from treeyard_queue.connection import address
from treeyard_queue.sentinel_url import SentinelUrl


@pytest.fixture
def pair():
    with RedisPair("hunter2") as pair:
        yield pair


def test_every_kind_of_connection_leaves_a_primary_that_is_made_a_replica(pair, monkeypatch):
    primary, look_up = [pair.ports[0]], socket.getaddrinfo

    def stand_in_for_dns(_, port, *more):
        return look_up("127.0.0.1", primary[0] if port == 1 else port, *more)

    monkeypatch.setattr(socket, "getaddrinfo", stand_in_for_dns)
    url = "redis://:hunter2@localhost:1"

    async def use():
        with Client(url) as writer, Client(url) as reader, Client(url) as plain:
            async with AsyncClient(url) as twin, AsyncClient(url) as follower:
                SimulatedFleet(writer).add("a")
                reader.status(), plain.status(), await twin.status()
                following = asyncio.create_task(follower.read_events(await follower.cursor(), block=5))
                await asyncio.to_thread(until, lambda: pair.ask(0, "INFO")["blocked_clients"])
                pair.catch_up()
                pair.ask(1, "REPLICAOF", "NO", "ONE")
                primary[0] = pair.ports[1]
                # It follows nothing, so whoever stays with it reads old records.
                pair.ask(0, "REPLICAOF", "127.0.0.1", free_port())

                writer.cancel("a")
                assert reader.get("a").state == "cancelled"
                assert plain.store.redis.pipeline().set("rq:x", 1).execute() == [True]
                assert (await twin.retry("a")).state == "queued"
                assert (await following)[0].state == "cancelled"

    asyncio.run(use())


def test_a_replica_is_named_as_the_cause(pair):
    with pytest.raises(RedisUnreachable, match="is a replica"):
        Client(f"redis://:hunter2@127.0.0.1:{pair.ports[1]}").status()


@pytest.mark.slow
def test_both_clients_follow_sentinel_even_while_the_old_primary_still_takes_writes(pair):
    sentinel = pair.start_sentinel(password="s/3")
    url = f"redis+sentinel://:hunter2@127.0.0.1:{free_port()},{sentinel}/yard/2?sentinel_password=s%2F3"
    for wrong, said in [
        (url.replace("s%2F3", "x"), "sentinel_password"),
        (url.replace("yard", "y"), "no service"),
    ]:
        with pytest.raises(RedisUnreachable, match=said) as caught:
            Client(wrong).status()
        assert "hunter2" not in caught.value.message

    async def use():
        with Client(url) as client:
            async with AsyncClient(url) as twin:
                await twin.enqueue(Contract(id="before", prompt="x"))
                assert client.get("before")
                pair.catch_up()
                process, commands = pair.sentinels[sentinel]
                commands.sentinel_failover("yard")
                until(lambda: client.store.redis.info()["tcp_port"] == pair.ports[1])
                await asyncio.sleep(1)
                await twin.enqueue(Contract(id="after", prompt="x"))
                assert pair.ask(0, "INFO")["role"] == "master"
                process.kill()
                await asyncio.sleep(1)
                assert [task.id for task in client.list()] == ["before", "after"]
                assert "db2" in pair.ask(1, "INFO")

    asyncio.run(use())


def test_a_sentinel_url_gives_each_server_its_own_login():
    text = "rediss+sentinel://me:p%40ss@a, b:1/my%20yard/3?sentinel_password=s&ssl_ca_certs=ca.pem"
    url = SentinelUrl.parse(text)
    assert (url.sentinels, url.service) == ((("a", 26379), ("b", 1)), "my yard")
    assert url.of_server(("::1", 2)) == "rediss://me:p%40ss@[::1]:2/3?ssl_ca_certs=ca.pem"
    assert url.of_sentinel(("a", 26379)) == "rediss://a:26379?password=s&ssl_ca_certs=ca.pem"
    assert address(text) == "rediss+sentinel://a, b:1/my%20yard/3"


@pytest.mark.parametrize("rest", ["a", "a/", "/yard", "a,/yard", "a:port/yard", "a/yard/db", ":pa/ss@a/yard"])
def test_a_malformed_sentinel_url_is_shown_the_form(rest):
    with pytest.raises(InvalidInput, match="HOST:PORT/SERVICE"):
        Client(f"redis+sentinel://{rest}")
