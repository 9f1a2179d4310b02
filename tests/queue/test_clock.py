"""Redis's clock is set back or forward, or its records go back to an earlier time."""

import hashlib
import time

import pytest

from tests.support.simulated_fleet import SimulatedFleet
from treeyard_queue import limits, scripts, store
from treeyard_queue.errors import LeaseLost

STEPS = [-400 * 86400, -3600, -5, 3600]


class Clock:
    """Moves the time that scripts see. Keys still expire by the real clock, which to them is a step back too."""

    def __init__(self, fleet):
        self.fleet, self.wall = fleet, int(time.time())
        self.set(0)

    def set(self, seconds):
        self.wall += seconds
        self.fleet.store.command("SET", "clock", self.wall)

    def runs(self, seconds, **pulse):
        for _ in range(seconds):
            self.set(1)
            self.fleet.pulse(**pulse)
            self.fleet.roster.reconcile()


@pytest.fixture
def fleet(client):
    return SimulatedFleet(client, cap=1)


@pytest.fixture
def clock(fleet, monkeypatch):
    def source(name):
        text = scripts.source(name)[0].replace("R('TIME')", "{ R('GET', 'clock'), 0 }")
        return text, hashlib.sha1(text.encode()).hexdigest()

    monkeypatch.setattr(store, "source", source)
    clock = Clock(fleet)
    clock.runs(1)
    return clock


@pytest.mark.parametrize("step", STEPS)
def test_a_lease_lasts_its_time_and_no_longer(fleet, clock, step):
    fleet.add("a"), fleet.add("b")
    fleet.claim()
    clock.set(step)
    clock.runs(limits.LEASE - 1)
    assert fleet.claim() is None
    clock.runs(3)
    assert fleet.claim().task.attempt == 2


@pytest.mark.parametrize("hold_agent", [False, True])
def test_a_wait_ends_in_time_and_people_see_times_by_the_new_clock(fleet, clock, hold_agent):
    fleet.add("a")
    fleet.claim().postpone("rate_limited", "Slow.", 5, hold_agent=hold_agent)
    clock.set(-3600)
    task, status = fleet.client.get("a"), fleet.client.status()
    assert task.updated_at.timestamp() == status.now.timestamp() == clock.wall
    assert status.hosts["here"].seen == status.now
    assert task.reason.resumes_at.timestamp() == status.blockers[0].resumes_at.timestamp() == clock.wall + 5
    clock.runs(4)
    assert fleet.claim() is None
    clock.runs(1)
    assert fleet.claim()
    assert fleet.client.cancel("a").ended_at.timestamp() == clock.wall


def test_duties_come_due_and_a_red_target_gets_another_chance(fleet, clock):
    clock.runs(1, duties={"evict": 5})
    fleet.store.command("DEL", "rq:queue:treeyard.maintenance.here")
    fleet.store.record_red("app", "commit", "test", "Red.")
    clock.set(-3600)
    clock.runs(4, duties={"evict": 5})
    assert fleet.client.status().tickets["maintenance"] == 0
    clock.runs(2, duties={"evict": 5})
    assert fleet.client.status().tickets["maintenance"] == 1
    assert fleet.store.verdict("app", "commit", "test") == (False, None)


def test_nothing_is_minted_twice_when_both_the_records_and_the_clock_go_back(fleet, clock):
    fleet.add("a")
    redis = fleet.store.redis
    backup = {key: redis.dump(key) for key in redis.scan_iter()}
    minted, claims = [], []
    for _ in range(2):
        redis.flushall()
        for key, value in backup.items():
            redis.restore(key, 0, value)
        claims.append(claim := fleet.claim())
        for stale in claims[:-1]:
            with pytest.raises(LeaseLost):
                stale.renew(fleet.store)
        fleet.hand_over(claim)
        sweeper = fleet.sweeper()
        minted += [claim.token, sweeper.token, fleet.record_push(sweeper, sweeper.view(1).ready).id]
    assert len(set(minted)) == 6
