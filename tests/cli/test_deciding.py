"""Decisions about many tasks at once."""

import pytest

from tests.queue.test_telling import bring_to
from tests.queue.test_transitions import states
from tests.support.simulated_fleet import SimulatedFleet


@pytest.fixture
def fleet(client, config):
    return SimulatedFleet(client)


def test_one_id_gives_a_task_and_any_other_selection_a_list(treeyard, fleet):
    for name in "abcd":
        bring_to(fleet, "review", name)
    assert treeyard("approve", "a", "--json").json["state"] == "merging"
    assert [task["id"] for task in treeyard("cancel", "a", "b", "a", "--json").json] == ["a", "b"]
    assert treeyard("approve", "--state", "review", "--repo", "other", "--json").json == []
    assert treeyard("approve", "--state", " Review").out == "c is now merging.\nd is now merging.\n"


def test_a_refusal_holds_up_no_other_task_and_is_named(treeyard, fleet):
    bring_to(fleet, "failed", "a"), bring_to(fleet, "review", "b"), bring_to(fleet, "failed", "c")
    ran = treeyard("retry", "typo", "a", "b", "c", "--json")
    error = ran.json["error"]
    assert (ran.status, [task["id"] for task in error["tasks"]]) == (1, ["a", "c"])
    assert [(each["id"], each["code"]) for each in error["refused"]] == [
        ("typo", "not_found"),
        ("b", "wrong_state"),
    ]
    assert states(fleet.client) == {"a": "queued", "b": "review", "c": "queued"}


@pytest.mark.parametrize("selection", [("d", "c", "b", "a"), ("--state", "cancelled,failed")])
def test_a_chain_is_retried_in_any_order(treeyard, fleet, selection):
    bring_to(fleet, "failed", "a")
    fleet.add("b", after=["a"]), fleet.add("c", after=["b"]), fleet.add("d", after=["c"])
    fleet.client.cancel("c")
    ran = treeyard("retry", *selection, "--json")
    assert (ran.status, len(ran.json), set(states(fleet.client).values())) == (0, 4, {"queued"})


def test_retrying_the_queued_passes_over_those_that_have_no_wait_to_end(treeyard, fleet):
    fleet.add("held")
    fleet.claim().postpone("git_failed", "Broken.", 60)
    fleet.add("ready")
    assert [task["id"] for task in treeyard("retry", "--state", "queued", "--json").json] == ["held"]


def test_a_task_with_no_work_to_gate_holds_up_no_other(treeyard, fleet):
    bring_to(fleet, "failed", "a"), bring_to(fleet, "review", "b")
    error = treeyard("retry", "a", "b", "--no-agent", "--json").json["error"]
    assert (error["code"], states(fleet.client)) == ("no_work", {"a": "failed", "b": "queued"})


def test_list_and_report_show_the_start_of_an_answer(treeyard, fleet):
    fleet.add("q", ask=True)
    fleet.claim().answer("The clock is real.\nAnd so on.")
    assert all("The clock is real." in treeyard(command).out for command in ("list", "report"))


def test_done_revives_those_that_fell_with_a_task_and_is_no_failure(treeyard, fleet):
    bring_to(fleet, "failed", "a")
    fleet.add("b", after=["a"])
    assert treeyard("done", "a").out == "a is now done.\n"
    assert states(fleet.client) == {"a": "done", "b": "queued"}
    assert treeyard("wait", "a").status == 0


@pytest.mark.parametrize(
    "words",
    [
        "cancel",
        "cancel a --state queued",
        "cancel a --repo app",
        "cancel --state landed",
        "approve a b --change x",
        "tell a",
    ],
)
def test_an_unclear_selection_is_refused(treeyard, fleet, words):
    fleet.add("a")
    ran = treeyard(*words.split(), "--json")
    assert (ran.status, ran.json["error"]["code"], states(fleet.client)) == (2, "bad_usage", {"a": "queued"})
