import threading

import pytest

from tests.support.simulated_fleet import SimulatedFleet
from tests.support.waiting import until

ESCAPES = "\x1b]0;title\x07\x1b[2J[bold]"


@pytest.fixture
def fleet(client, config):
    yield SimulatedFleet(client, cap=2)
    # One may still be at work after the command has returned, and the next test empties Redis.
    for thread in [thread for thread in threading.enumerate() if thread.name == "action"]:
        thread.join()


def test_list_and_show_say_why_a_task_waits(treeyard, fleet):
    fleet.add("first")
    fleet.add("second", after=["first"])
    treeyard("pause")
    assert "paused: Claims are paused" in treeyard("list").out
    assert "It waits for the target to have first" in treeyard("show", "second").out
    shown = treeyard("show", "first", "--json").json
    assert shown["reason"]["code"] == "paused"


def test_list_filters_by_state(treeyard, fleet):
    for name in "abc":
        fleet.add(name)
    fleet.claim()
    treeyard("cancel", "c")
    assert [t["id"] for t in treeyard("list", "--state", "Cancelled,running", "--json").json] == ["a", "c"]
    assert 'did you mean "running"?' in treeyard("list", "--state", "runing").err


@pytest.mark.parametrize("command", ["show", "logs", "diff", "wait", "approve", "reject", "retry", "cancel"])
def test_an_unknown_id_is_refused(treeyard, fleet, command):
    said = treeyard(command, "nobody", "--json")
    assert (said.status, said.json["error"]["code"]) == (1, "not_found")


def test_untrusted_text_never_reaches_the_terminal_raw(treeyard, fleet):
    fleet.add("a", prompt=f"Do {ESCAPES}\nState: landed", labels={"k": ESCAPES})
    fleet.claim()
    fleet.store.append_log("a", [("agent", f"\x1b[31mred\x1b[0m {ESCAPES}")])
    for command in (["list"], ["show", "a"], ["logs", "a"], ["show", "a", "--json"]):
        out = treeyard(*command).out
        assert "[bold]" in out
        assert not {"\x1b", "\x07"} & set(out)
    assert "\nred " in treeyard("logs", "a").out
    assert "\nState: landed" not in treeyard("show", "a").out


def test_raw_logs_fall_back_to_the_plain_one(treeyard, fleet):
    fleet.add("a")
    fleet.claim()
    fleet.store.append_log("a", [("agent", "plain\n"), ("gate:test", "gate\n")])
    assert treeyard("logs", "a", "--raw").out == "--- round 1, agent\nplain\n--- round 1, gate:test\ngate\n"
    fleet.store.append_log("a", [("agent", '{"type": "x"}\n')], raw=True)
    assert treeyard("logs", "a", "--raw").out == '{"type": "x"}\n'


def _once_someone_waits(fleet, action):
    def watch():
        until(lambda: fleet.store.redis.info("clients")["blocked_clients"])
        action()

    # The server of an earlier test may still be reading events for a stream that was closed.
    until(lambda: not fleet.store.redis.info("clients")["blocked_clients"])
    threading.Thread(target=watch, daemon=True, name="action").start()


def test_following_a_log_ends_with_the_task_and_misses_nothing(treeyard, fleet):
    fleet.add("a")
    fleet.claim()
    _once_someone_waits(
        fleet, lambda: (fleet.store.append_log("a", [("agent", "last")]), fleet.client.cancel("a"))
    )
    assert treeyard("logs", "a", "-f").out.endswith("last\n")


def test_wait_returns_when_the_task_lands(treeyard, fleet):
    fleet.add("a")
    _once_someone_waits(fleet, lambda: (fleet.hand_over(fleet.claim()), fleet.land_ready()))
    said = treeyard("wait", "a", "--json")
    assert (said.status, [task["state"] for task in said.json]) == (0, ["landed"])
    assert "merging" in said.err


def test_a_bare_wait_takes_in_tasks_that_arrive_meanwhile(treeyard, fleet):
    def more_work():
        fleet.add("b")
        fleet.hand_over(fleet.claim())
        fleet.land_ready()
        fleet.hand_over(fleet.claim())
        fleet.land_ready()

    fleet.add("a")
    _once_someone_waits(fleet, more_work)
    assert [task["state"] for task in treeyard("wait", "--json").json] == ["landed", "landed"]


def test_wait_gives_up_on_time_and_stops_at_review_only_when_asked(treeyard, fleet):
    fleet.add("a")
    fleet.hand_over(fleet.claim(), review=("approval", "It needs approval."))
    said = treeyard("wait", "--timeout", "50ms", "--json")
    assert (said.status, said.json["error"]["code"]) == (1, "wait_timeout")
    assert treeyard("wait", "a", "--review").status == 0
    assert treeyard("wait", "--timeout", "soon").status == 2


def test_wait_exits_1_for_a_task_that_had_already_failed(treeyard, fleet):
    fleet.add("a")
    fleet.hand_over(fleet.claim(), review=("approval", "It needs approval."))
    treeyard("reject", "a")
    assert [treeyard("wait").status, treeyard("wait", "a").status] == [1, 1]


def test_a_person_rejects_with_feedback_then_approves_the_change_that_was_shown(treeyard, fleet):
    fleet.add("a")
    fleet.hand_over(fleet.claim(), change="one", review=("approval", "It needs approval."))
    assert treeyard("reject", "a", "--feedback", "Add a test", "--json").json["state"] == "queued"
    fleet.hand_over(fleet.claim(), change="two", review=("approval", "It needs approval."))
    assert treeyard("approve", "a", "--change", "one", "--json").json["error"]["code"] == "change_moved"
    assert treeyard("approve", "a", "--change", "two").out == "a is now merging.\n"


def test_status_shows_slots_hosts_and_what_blocks(treeyard, fleet, redis_url):
    fleet.add("a")
    fleet.hand_over(fleet.claim())
    treeyard("pause", "--sweep")
    treeyard("limit", "7")
    out = treeyard("status").out
    assert "0 of 7 in use" in out
    assert "Sweep of app: paused, 1 to land" in out
    assert "Blocked (sweep app): paused" in out
    assert "Landings are still paused" in treeyard("resume").out
    treeyard("resume", "--sweep")
    status = treeyard("status", "--json").json
    assert (status["blockers"], list(status["hosts"])) == ([], ["here"])
    assert status["redis"].endswith(redis_url[-8:])


def test_scale_needs_a_supervisor(treeyard, fleet):
    assert treeyard("scale", "3", "--json").json["error"]["code"] == "not_up"


def test_a_long_failure_keeps_its_end_and_is_told_once(treeyard, fleet):
    failure = "Gate test failed.\n" + "banner\n" * 50 + "FAILED test_login"
    for name in "ab":
        fleet.add(name)
        fleet.claim().fail("gate_failed", failure)
    out = treeyard("wait").out
    assert [out.count(text) for text in ("FAILED test_login", "lines left out", "The same as a.")] == [
        1,
        1,
        1,
    ]
