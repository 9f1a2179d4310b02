"""The real CLIs that report a cost, in a running fleet, with a model that would go on for ever."""

import threading

import psutil
import pytest

from tests.agents.standin import REPLY, Run, StandIn
from tests.support.waiting import until

pytestmark = [pytest.mark.agents, pytest.mark.usefixtures("clis"), pytest.mark.parametrize("kind", REPLY)]


@pytest.fixture
def model():
    with StandIn(lambda request: Run(f"sleep 0.2; echo {len(model.requests)}")) as model:
        yield model


def cost_of(yard):
    return sum(task.usage.get("cost_usd", 0) for task in yard.client.list())


@pytest.mark.usefixtures("within_one_day")
def test_runs_side_by_side_pass_the_daily_budget_by_at_most_one_reply_each(make_yard, model, kind):
    agents = {kind: {"kind": kind, "daily_budget_usd": 6.5 * REPLY[kind]}}
    yard = make_yard(agents=agents, env=model.env(kind), workers=2)
    yard.up()
    for name in ("one", "two"):
        yard.add(name, f"Work on {name}")

    def all_wait():
        return all(task.state == "queued" and task.attempt for task in yard.client.list())

    until(lambda: cost_of(yard) >= 6.5 * REPLY[kind] and all_wait(), timeout=150)
    assert {task.reason.code for task in yard.client.list()} == {"budget"}
    assert all(task.usage["cost_usd"] for task in yard.client.list())
    assert 7 <= len(model.requests) <= 8
    assert cost_of(yard) == pytest.approx(len(model.requests) * REPLY[kind])


def test_what_a_killed_run_and_a_cancelled_run_spent_is_counted_once(make_yard, model, kind, request):
    def answer(_):
        """Each second request gets no answer until the test is over."""
        if len(model.requests) % 2:
            return Run(f"echo {len(model.requests)}")
        return over.wait(170) and None

    model.answer, over = answer, threading.Event()
    request.addfinalizer(over.set)
    yard = make_yard(agents={kind: {"kind": kind}}, env=model.env(kind), workers=1)
    yard.up()
    yard.add("work", "Work on it")
    until(lambda: len(model.requests) == 2 and cost_of(yard), timeout=90)
    [worker] = [each for each in yard.client.status().workers if "tasks" in each.queues]
    [job] = psutil.Process(worker.pid).children()
    job.kill()
    assert cost_of(yard) == pytest.approx(REPLY[kind])

    until(lambda: len(model.requests) == 4, timeout=90)
    yard.client.cancel("work")
    until(lambda: not psutil.Process(worker.pid).children())
    assert (yard.client.get("work").attempt, cost_of(yard)) == (2, pytest.approx(2 * REPLY[kind]))
