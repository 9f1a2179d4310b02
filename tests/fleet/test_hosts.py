"""Hosts that share only Redis and the remote, and leases that really run out."""

import psutil
import pytest

from tests.fleet.test_supervisor import held_up, task_workers
from tests.support.processes import alive, descendants, matching, working_on
from tests.support.redis_server import RedisServer
from tests.support.repos import commit, git
from tests.support.waiting import until


def stopped(processes):
    return matching(processes, lambda one: one.status() == psutil.STATUS_STOPPED)


@pytest.mark.slow
def test_a_gated_candidate_outlives_its_host_and_another_host_builds_on_it(make_yard, redis_url):
    yard = make_yard(redis_url=redis_url, bare=True)
    yard.start("worker")
    until(lambda: task_workers(yard))
    yard.add("a", 'echo "round $TREEYARD_ROUND" | tee -a a', approve=True)
    first = yard.wait("a", "review")
    yard.stop()
    commit(yard.checkout, {"meanwhile": "x\n"})
    git(yard.checkout, "push", "-q", "origin", "main")
    there = {"TREEYARD_HOME": str(yard.folder / "there")}
    assert "+round 1" in yard.cli("diff", "a", env=there).stdout
    yard.client.reject("a", "More.")
    yard.start("worker", env=there)
    until(lambda: (task := yard.client.get("a")).state == "review" and task.round == 2)
    yard.client.approve("a")
    assert yard.wait("a").host != first.host
    assert yard.show("a") == "round 1\nround 2"


@pytest.mark.slow
def test_a_frozen_workers_agent_is_suspended_then_ended_before_its_successor_starts(make_yard):
    yard = make_yard(workers=2, max_concurrent=1)
    yard.up()
    yard.add("a", held_up(yard, "a"))
    until((yard.shared / "a").exists)
    # An idle worker has children too at times, as when it checks the sandbox.
    children = [child for each in task_workers(yard) for child in psutil.Process(each.pid).children()]
    (job,) = matching(children, lambda child: working_on("a", descendants(child.pid)))
    worker = job.parent()
    commands = job.children(recursive=True)
    worker.suspend(), job.suspend()
    agents = until(lambda: stopped(commands))
    assert yard.client.get("a").attempt == 1
    until(lambda: (yard.shared / "a").read_text() == "x\nx\n")
    assert not alive(agents)
    worker.resume()
    (yard.shared / "go").touch()
    assert (yard.wait("a").attempt, yard.landed(), yard.show("a")) == (2, ["a"], "1\n1")


@pytest.mark.slow
def test_through_a_long_outage_the_agent_is_suspended_and_no_attempt_is_spent(make_yard):
    with RedisServer("--appendfsync", "always") as server:
        yard = make_yard(redis_url=server.url)
        supervisor = yard.up()
        yard.add("a", held_up(yard, "a"))
        until((yard.shared / "a").exists)
        family = descendants(supervisor.pid)
        server.kill()
        until(lambda: stopped(family))
        assert yard.cli("list", status=3).stderr
        server.start()
        (yard.shared / "go").touch()
        assert (yard.wait("a").state, yard.wait("a").attempt, yard.show("a")) == ("landed", 1, "1")
        yard.stop()
