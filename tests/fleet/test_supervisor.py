import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import redis
from rq.job import Job
from rq.serializers import JSONSerializer

from tests.support.processes import alive, descendants, working_on
from tests.support.waiting import until
from treeyard.fleet import control
from treeyard.fleet.jobs import Ticket


def held_up(yard, name):
    """A script that says it has begun, and finishes when told to."""
    return f"""
    echo $TREEYARD_ROUND >> {name}; echo x >> {yard.shared}/{name}
    until [ -e {yard.shared}/go ]; do sleep 0.05; done
    """


def task_workers(yard):
    return [worker for worker in yard.client.status().workers if "tasks" in worker.queues]


@pytest.mark.slow
def test_eight_workers_under_a_cap_of_three_run_exactly_three_agents(make_yard):
    yard = make_yard(workers=8, max_concurrent=3)
    script = f"""
    echo + >> {yard.shared}/ledger
    until [ $(grep -c + {yard.shared}/ledger) -ge 3 ]; do sleep 0.02; done
    touch $TREEYARD_TASK_ID; echo - >> {yard.shared}/ledger
    """
    yard.up()
    until(lambda: len(task_workers(yard)) == 8)
    ids = [yard.add(f"t{number}", script).id for number in range(8)]
    assert {task.state for task in yard.client.wait_many(ids, 90)} == {"landed"}
    marks = (yard.shared / "ledger").read_text().split()
    assert max(marks[:end].count("+") - marks[:end].count("-") for end in range(len(marks))) == 3


def test_a_killed_worker_is_replaced_and_its_task_goes_on_with_its_files(make_yard):
    yard = make_yard(workers=1)
    yard.up()
    yard.add("a", held_up(yard, "a"))
    until((yard.shared / "a").exists)
    os.kill(task_workers(yard)[0].pid, signal.SIGKILL)
    until(lambda: (yard.shared / "a").read_text() == "x\nx\n")
    (yard.shared / "go").touch()
    task = yard.wait("a")
    assert (task.state, task.attempt, task.round, yard.show("a")) == ("landed", 2, 1, "1\n1")


@pytest.mark.slow
def test_sigterm_lets_a_task_finish_and_claims_no_more(make_yard):
    yard = make_yard(workers=1, drain_timeout=120)
    supervisor = yard.up()
    yard.add("a", held_up(yard, "a")), yard.add("b", "touch b")
    until((yard.shared / "a").exists)
    supervisor.terminate()
    until(lambda: len(yard.client.status().workers) == 1)
    (yard.shared / "go").touch()
    assert supervisor.wait(60) == 0
    assert [(task.state, task.attempt) for task in yard.client.list()] == [("merging", 1), ("queued", 0)]


@pytest.mark.slow
def test_past_the_grace_a_task_is_handed_back_and_one_bare_worker_takes_it_all_the_way(make_yard):
    yard = make_yard(drain_timeout=0)
    worker = yard.start("worker")
    yard.add("a", held_up(yard, "a"))
    until((yard.shared / "a").exists)
    family = descendants(worker.pid)
    agents = working_on("a", family)
    assert agents
    worker.terminate()
    assert worker.wait(60) == 0
    assert not alive(agents)
    until(lambda: not alive(family), what="the keeper to take down the network")
    assert yard.client.history("a")[-1].reason.code == "handed_back"
    (yard.shared / "go").touch()
    yard.start("worker")
    assert (yard.wait("a").state, yard.show("a")) == ("landed", "1\n1")


@pytest.mark.slow
def test_scaling_down_lets_the_busy_worker_finish_and_cancel_ends_an_agent(make_yard):
    yard = make_yard(workers=2, drain_timeout=0)
    yard.up()
    for name in "ab":
        yard.add(name, held_up(yard, name))
        until((yard.shared / name).exists)
    assert control.scale(yard.settings, 0).workers == 0
    yard.client.cancel("b")
    until(lambda: yard.client.status().slots.in_use == 1)
    (yard.shared / "go").touch()
    assert (yard.wait("a").state, yard.wait("a").attempt, yard.landed()) == ("landed", 1, ["a"])
    until(lambda: not task_workers(yard))
    assert yard.client.get("b").workspace


@pytest.mark.slow
def test_runs_started_at_once_share_one_redis_and_the_last_stops_everything(make_yard):
    yard, other = make_yard(), make_yard(name="other-" + "long" * 30)
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda name: yard.json("run", f"touch {name}", "--id", name), "ab"))
    assert [task["state"] for (task,) in runs] == ["landed"] * 2
    assert control.running(yard.settings) is None
    assert not (yard.home / "redis/redis.sock").exists()
    assert list((yard.home / "trash").iterdir()) == []
    assert (len(yard.client.list()), other.client.list()) == (2, [])


@pytest.mark.slow
def test_workers_leave_when_their_supervisor_is_killed(make_yard):
    yard = make_yard()
    supervisor = yard.up()
    family = psutil.Process(supervisor.pid).children()
    supervisor.kill()
    until(lambda: not alive(family))
    assert control.running(yard.settings) is None


def test_a_tickets_callbacks_are_ignored(redis_url):
    kinds = ("success", "failure", "stopped")
    fields = {"data": "[]", **{f"{kind}_callback_name": "builtins.print" for kind in kinds}}
    with redis.Redis.from_url(redis_url) as connection:
        connection.hset("rq:job:foreign", mapping=fields)
        stock, ticket = (job.fetch("foreign", connection, JSONSerializer) for job in (Job, Ticket))
    assert [getattr(stock, f"{kind}_callback") for kind in kinds] == [print] * 3
    assert [getattr(ticket, f"{kind}_callback") for kind in kinds] == [None] * 3


@pytest.mark.slow
def test_a_ticket_can_name_no_other_function(make_yard):
    yard = make_yard()
    yard.up()
    store, proof = yard.client.store, yard.folder / "ran"
    fields = {"data": f'["os.system", null, ["touch {proof}"], {{}}]', "origin": "treeyard.tasks"}
    store.redis.hset("rq:job:foreign", mapping=fields)
    store.redis.rpush("rq:queue:treeyard.tasks", "foreign")
    until(lambda: "is not one of Treeyard's jobs" in yard.process_log)
    assert yard.run("a", "touch a").state == "landed"
    assert not proof.exists()


@pytest.mark.slow
def test_a_host_under_its_floor_claims_nothing_and_says_so(make_yard):
    yard = make_yard(disk={"floor": "1000 PiB"})
    yard.up()
    yard.add("a", "touch a")
    assert yard.wait_for_reason("a", "disk_budget").attempt == 0
    assert [blocker.code for blocker in yard.client.status().blockers] == ["disk_budget"]
