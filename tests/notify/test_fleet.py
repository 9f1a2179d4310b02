import random
from contextlib import suppress

import psutil
import pytest

from tests.support.simulated_fleet import SimulatedFleet
from tests.support.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture
def yard(make_yard, receiver):
    return make_yard(notify={"team": {"url": receiver.url, "secret_env": "HOOK_SECRET"}})


def notifier_of(started):
    def find():
        for child in psutil.Process(started.pid).children():
            with suppress(psutil.Error):
                if " ".join(child.cmdline()).strip() == "treeyard notifier":
                    return child
        return None

    return until(find, what="the notifier")


def test_run_has_told_of_its_task_by_the_time_that_it_exits(yard, receiver):
    yard.cli("run", "--id", "a", 'test -z "$HOOK_SECRET"; touch a')
    assert receiver.events() == [("a", "landed")]


def test_doctor_sends_a_test_and_names_a_bad_secret(yard, receiver):
    def check(*args, **env):
        checks = yard.json("doctor", *args, status=None, env=env)["checks"]
        return next(check for check in checks if check["name"] == "notify team")

    assert "is not base64" in check(HOOK_SECRET="not-base64!")["message"]
    assert "401" in check("--notify", HOOK_SECRET="whsec_b3RoZXI=")["message"]
    assert check("--notify")["status"] == "ok"
    assert [message["type"] for message in receiver.taken] == ["test"]


@pytest.mark.parametrize(
    ("command", "tasks"), [(["up", "--workers", "0"], 500), (["worker", "--queue", "maintenance"], 40)]
)
def test_every_event_arrives_across_kills_and_outages(yard, receiver, command, tasks):
    """The sender is real. The tasks are moved by the queue's own scripts, on a repo that no real worker has."""
    started, chance, expected = yard.start(*command), random.Random(1), set()
    notifier_of(started)
    taken = 0
    fleet = SimulatedFleet(yard.client, host="simulated", repos=("other",))
    for number in range(tasks):
        name = f"t{number}"
        fleet.add(name, repo="other")
        claim = fleet.claim()
        if chance.random() < 0.3:
            claim.fail(chance.choice(["gate_failed", "timeout"]), "It failed.")
            expected.add((name, "failed"))
        else:
            fleet.hand_over(claim, review="Asked for.")
            yard.client.approve(name)
            fleet.land_ready("other")
            expected |= {(name, "review"), (name, "landed")}
        if number % 100 in (10, 30):
            receiver.status = 503 if number % 100 == 10 else 200
        if number % 50 == 35:
            until(lambda taken=taken: len(receiver.taken) > taken, what="this notifier to send something")
            notifier_of(started).kill()
            taken = len(receiver.taken)
    until(lambda: {event for event in expected if event[1] != "failed"} <= set(receiver.events()))
    yard.stop()
    assert set(receiver.events()) == expected
    once = {message["id"]: message for message in receiver.taken}.values()
    assert sum(len(message["data"].get("tasks", ())) for message in once) == len(expected)
