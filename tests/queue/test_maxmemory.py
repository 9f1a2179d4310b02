"""A Redis with `maxmemory`. The margins are wide because Redis 8 counts some megabytes of Lua's garbage as used."""

import secrets
from pathlib import Path

import pytest

from tests.support.redis_server import RedisServer
from tests.support.simulated_fleet import SimulatedFleet
from treeyard_queue import Client, Contract, TreeyardError, scripts

MIB = 2**20


@pytest.fixture
def fleet():
    with RedisServer() as server, Client(server.url) as client:
        yield SimulatedFleet(client, cap=100)


def used(fleet):
    return fleet.store.redis.info("memory")["used_memory"]


def set_limit(fleet, size):
    fleet.store.command("CONFIG", "SET", "maxmemory", int(size))


def run_and_log(fleet, task_id, mebibytes=2):
    fleet.add(task_id)
    claim = fleet.claim()
    for _ in range(16 * mebibytes):
        fleet.store.append_log(task_id, [("agent", secrets.token_hex(MIB // 32))], token=claim.token)
    return claim


def log_of(fleet, task_id):
    return "".join(chunk.text for chunk in fleet.client.logs(task_id))


def test_past_the_limit_everything_works_but_enqueueing(fleet):
    fleet.add("a"), fleet.add("b")
    set_limit(fleet, 1)
    with pytest.raises(TreeyardError, match="maxmemory") as caught:
        fleet.add("c")
    assert caught.value.code == "redis_full"
    assert fleet.add("a").state == "queued"
    assert [blocker.code for blocker in fleet.client.status().blockers] == ["redis_full"]
    assert fleet.client.cancel("b").state == "cancelled"
    claim = fleet.claim()
    for _ in range(3):
        fleet.store.append_log("a", [("agent", "Hello.")])
    assert log_of(fleet, "a").count("short of memory") == 1
    fleet.hand_over(claim)
    fleet.land_ready()
    assert fleet.client.get("a").state == "landed"
    SimulatedFleet(fleet.client, keep_tasks=0).roster.reconcile(force=True)
    assert fleet.client.list() == []


@pytest.mark.parametrize("rights", ["+info", "-info"])
def test_past_the_limit_it_frees_itself_and_keeps_the_diff_that_awaits_review(fleet, rights):
    run_and_log(fleet, "ended").fail("budget", "Spent.")
    claim = run_and_log(fleet, "in-review")
    claim.progress(diff="+x")
    fleet.hand_over(claim, review="Look.")
    set_limit(fleet, used(fleet) - 3 * MIB)
    fleet.store.command("ACL", "SETUSER", "default", rights)
    fleet.roster.reconcile(force=True)
    fleet.store.command("SET", "an-ordinary-write", 1)
    assert log_of(fleet, "ended") == ""
    assert "logs/in-review/" in log_of(fleet, "in-review")
    assert fleet.client.diff("in-review") == "+x"


def test_logs_stay_under_the_limit_and_the_oldest_go_first(fleet):
    set_limit(fleet, limit := used(fleet) + 14 * MIB)
    for number in range(7):
        run_and_log(fleet, f"t{number}").fail("budget", "Spent.")
        assert used(fleet) < limit
    assert log_of(fleet, "t0") == ""
    assert len(log_of(fleet, "t6")) > 1.9 * MIB


def test_logs_make_way_for_a_batch(fleet):
    for name in "abcd":
        run_and_log(fleet, name).fail("budget", "Spent.")
    set_limit(fleet, limit := used(fleet) + 2 * MIB)
    assert len(fleet.client.enqueue_many([Contract(prompt="x") for _ in range(2500)])) == 2500
    assert log_of(fleet, "a") == ""
    with pytest.raises(TreeyardError, match="maxmemory"):
        fleet.client.enqueue_many([Contract(prompt="x") for _ in range(14_000)])
    assert (fleet.client.status().count("queued"), used(fleet) < limit) == (2500, True)


def test_the_scripts_themselves_leave_a_small_redis_its_room(fleet):
    """Redis counts the text of every script that it has run."""
    names = [file.stem for file in Path(scripts.__file__).with_name("lua").glob("*.lua")]
    for name in names:
        fleet.store.redis.script_load(scripts.source(name)[0])
    memory = fleet.store.redis.info("memory")
    assert memory["number_of_cached_scripts"] == len(names) > 50
    assert memory["used_memory_scripts"] < 2.5 * MIB
