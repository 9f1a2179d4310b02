"""Shares of an agent's daily budget, and counting what runs spend while they last."""

import random

import pytest

from tests.support.simulated_fleet import SimulatedFleet
from treeyard_queue import spending
from treeyard_queue.errors import LeaseLost
from treeyard_queue.roster import AgentLimits, Pulse


@pytest.fixture
def fleet(within_one_day, client):
    fleet = SimulatedFleet(client, agents={"paid": AgentLimits(reports_cost=True, daily_budget_usd=12)})
    for number in range(2):
        fleet.roster.pulse(f"here-{number}", Pulse(1, ["tasks"]))
    for name in "abcd":
        fleet.add(name)
    return fleet


def share(claim, most=None):
    return spending.reserve(claim, most).amount


def test_runs_share_what_is_left_and_one_that_ends_gives_back_the_rest(fleet):
    a, b, c, d = (fleet.claim() for _ in range(4))
    assert [share(a), share(b, most=1), share(c), share(d)] == [4, 1, 7, 0]
    d.postpone("budget", "It is all reserved.", 15, hold_agent=True)
    assert fleet.claim() is None

    spending.spend(c, "run", {"cost_usd": 2})
    spending.release(c)
    assert spending.reserve(fleet.claim(), None) == spending.Share(amount=5, left=10)


def test_a_cancelled_run_is_counted_and_keeps_its_share_until_it_has_stopped(fleet, client):
    a, b, c = (fleet.claim() for _ in range(3))
    assert [share(a), share(b), share(c)] == [4, 4, 4]
    spending.spend(a, "run", {"cost_usd": 1})
    client.cancel("a")
    assert share(b) == 4
    spending.spend(a, "run", {"cost_usd": 1.5, "output_tokens": 7})
    spending.release(a)
    assert client.get("a").usage == {"cost_usd": 1.5, "output_tokens": 7}
    assert share(b) == (12 - 1.5 - 4) / 2
    with pytest.raises(LeaseLost):
        share(a)


def test_a_killed_run_is_counted_once_and_its_successor_gets_its_share(fleet, client):
    killed, b, c = fleet.claim(holder="doomed"), fleet.claim(), fleet.claim()
    assert [share(killed), share(b), share(c)] == [4, 4, 4]
    spending.spend(killed, "run", {"cost_usd": 1})
    fleet.roster.abandon("doomed")

    successor = fleet.claim()
    assert (successor.task.id, successor.spent_usd, share(successor)) == ("a", 1, 3)
    spending.spend(successor, "run", {"cost_usd": 1.25})
    spending.spend(killed, "run", {"cost_usd": 1})
    successor.report_run("run", {"cost_usd": 1.5}, "Done.")
    assert client.get("a").usage == {"cost_usd": 1.5}


def test_the_share_of_a_run_that_never_comes_back_lapses(fleet, client):
    a, b, c = (fleet.claim() for _ in range(3))
    assert [share(a), share(b), share(c)] == [4, 4, 4]
    client.cancel("a")
    assert share(d := fleet.claim()) == 0
    client.store.command("HSET", "treeyard:reserved:paid", a.token, '{"id": "a", "amount": 4, "lapses": 1}')
    assert share(d) == 4


@pytest.mark.parametrize("seed", range(3))
def test_runs_in_any_order_pass_the_budget_by_at_most_one_reply_each(fleet, client, seed):
    chance, reply = random.Random(seed), 0.7
    runs = {claim: [0, share(claim)] for claim in (fleet.claim() for _ in range(3))}
    while runs:
        claim = chance.choice(list(runs))
        spent, allowed = runs[claim]
        if spent >= allowed:
            allowed = spent + share(claim)
        if spent >= allowed:
            spending.release(claim)
            del runs[claim]
            continue
        runs[claim] = [spent := spent + chance.uniform(0.1, reply), allowed]
        spending.spend(claim, "run", {"cost_usd": spent})
    assert 12 - 1e-6 <= sum(task.usage.get("cost_usd", 0) for task in client.list()) <= 12 + 3 * reply
