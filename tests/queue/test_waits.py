"""No task waits in silence."""

from tests.support.simulated_fleet import SimulatedFleet
from treeyard_queue.roster import Announcement, Roster


def blockers(client):
    return [blocker.code for blocker in client.status().blockers]


def test_busy_workers_are_a_reason_but_no_blocker(client):
    fleet = SimulatedFleet(client)
    fleet.add("landing"), fleet.add("ready")
    fleet.hand_over(fleet.claim())
    assert [task.reason for task in client.list()] == [None, None]
    fleet.pulse(busy=True)
    assert ([task.reason.code for task in client.list()], blockers(client)) == (["no_slot", "no_slot"], [])


def test_status_shows_a_cap_of_nought_and_a_repo_that_no_live_host_has(client):
    fleet = SimulatedFleet(client)
    fleet.add("one")
    client.limit(0)
    assert blockers(client) == ["no_slot"]
    client.limit(1)
    Roster(client.store, "gone").announce(Announcement(["web"], fleet.agents, 1))
    fleet.add("two", repo="web")
    assert (client.get("two").reason.code, blockers(client)) == ("no_workers", ["no_workers"])


def test_status_shows_a_late_wait_behind_many_others(client):
    fleet = SimulatedFleet(client)
    for number in range(30):
        fleet.add(f"t{number}")
        fleet.claim().postpone("acquire_failed" if number < 29 else "setup_failed", "why", 100 + number)
    assert blockers(client) == ["acquire_failed", "setup_failed"]


def test_status_shows_an_unmerged_branch_that_tasks_wait_for(client):
    fleet = SimulatedFleet(client)
    fleet.add("one"), fleet.add("two", after=["one"])
    fleet.hand_over(fleet.claim())
    fleet.land_ready(publishes=True)
    assert "treeyard/one" in client.status().blockers[0].message


def test_a_task_that_gives_way_says_to_whom_for_as_long_as_it_does(client):
    fleet = SimulatedFleet(client)
    for name in ("loser", "polite"):
        fleet.add(name)
        fleet.hand_over(fleet.claim())
    sweeper = fleet.sweeper()
    sweeper.send_back(client.get("loser"), "conflict", "why", "feedback", race=True, paths=["file"])
    sweeper.show_giving_way({"polite": "loser"})
    assert "loser" in client.get("polite").reason.message
    client.cancel("loser")
    assert client.get("polite").reason is None
