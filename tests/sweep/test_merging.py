import pytest

from tests.support.repos import git

LIST = {"list": "start\n"}
TEXT = "".join(f"line {n}\n" for n in range(20))


def test_a_conflict_with_the_target_goes_back_at_once_and_the_train_goes_on(make_harness):
    harness = make_harness(LIST)
    harness.ready("one", {"list": "start\none\n"}, prompt="Add one\n\nIt must come early")
    harness.ready("two", {"list": "start\ntwo\n"}, max_rounds=1)
    harness.sweep()
    assert harness.state("two") == ("merging", None)
    harness.ready("three")

    harness.sweep()

    assert harness.landed() == ["one", "three"]
    assert harness.state("two") == ("queued", "conflict")
    feedback = harness.fleet.claim().feedback
    assert all(part in feedback for part in ("  list\n", "Your side: Do two", "It must come early"))


def test_a_conflict_with_a_task_that_never_lands_costs_nothing(make_harness):
    harness = make_harness(LIST)
    harness.ready("bad", {"list": "start\nbad\n", "bad": ""})
    harness.ready("good", {"list": "start\ngood\n"})
    harness.drain()
    good = harness.client.get("good")
    assert (good.state, good.round, good.races) == ("landed", 1, 0)


def test_tasks_that_conflict_on_one_path_take_turns(make_harness):
    harness = make_harness(LIST)
    for name in "abc":
        harness.ready(name, {"list": f"start\n{name}\n"})
    harness.drain()
    assert harness.fleet.claim().task.id == "b"
    assert harness.fleet.claim() is None


@pytest.mark.slow
def test_newcomers_give_way_to_a_resolver_that_keeps_losing(make_harness):
    harness = make_harness(LIST)
    harness.ready("slow", {"list": "slow\n"})
    for lost in range(3):
        harness.push_outside({"list": f"{lost}\n"})
        harness.drain()
        claim = harness.fleet.claim()
        if lost < 2:
            harness.hand_over(claim, {"list": "slow\n"})
    harness.ready("quick", {"list": "quick\n"}, priority=1)
    harness.ready("elsewhere")
    harness.sweep(2)
    assert harness.landed() == ["elsewhere"]
    harness.hand_over(claim, {"list": "slow\n"})
    harness.drain()
    assert harness.landed() == ["elsewhere", "slow"]


def test_a_change_that_the_target_already_has_is_no_landing(harness):
    harness.ready("one", {"same": "text"})
    harness.ready("two", {"same": "text"})
    harness.drain()
    assert harness.landed() == ["one"]
    assert harness.state("two") == ("queued", "no_changes")


def test_a_missing_or_replaced_candidate_is_made_again_and_holds_nobody_up(harness):
    harness.ready("missing")
    harness.ready("replaced")
    other = harness.ready("sound")
    git(harness.origin, "update-ref", "-d", "refs/treeyard/missing")
    git(harness.origin, "update-ref", "refs/treeyard/replaced", other)

    harness.sweep()

    assert harness.files() == {"README.md", "sound"}
    assert harness.state("missing") == harness.state("replaced") == ("queued", "candidate_lost")
    assert harness.client.get("missing").round == 1


def test_a_merge_cannot_follow_a_rename_to_a_path_that_was_never_checked(make_harness):
    harness = make_harness({"src/run.sh": TEXT})
    harness.ready("edit", {"src/run.sh": TEXT + "more\n"})
    harness.ready("other")
    harness.push_outside({"src/run.sh": None, ".github/run.sh": TEXT})
    harness.drain()
    assert harness.landed() == ["other"]
    assert harness.state("edit") == ("queued", "paths_moved")


def test_a_new_file_in_a_renamed_folder_is_a_conflict(make_harness):
    harness = make_harness({"old/a": TEXT})
    harness.ready("add", {"old/b": "new\n"})
    harness.push_outside({"old/a": None, "deploy/a": TEXT})
    harness.drain()
    assert harness.files() == {"deploy/a"}
    assert harness.state("add") == ("queued", "conflict")


@pytest.mark.slow
def test_odd_file_names_merge_and_conflict(make_harness):
    odd = ':(glob)a *\n"é'
    harness = make_harness({odd: "start\n"})
    harness.ready("one", {odd: "one\n"})
    harness.ready("two", {odd: "two\n"})
    harness.drain()
    assert harness.landed() == ["one"]
    assert odd in harness.fleet.claim().feedback
