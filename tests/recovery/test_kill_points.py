"""A process is killed at one point of a task's way. The task lands once, and no round is paid for twice."""

from contextlib import closing

import pytest

from tests.recovery.scenarios import (
    KillHarness,
    conflicts_while_in_review,
    fails_its_own_gate,
    goes_straight_through,
    has_to_wait,
    is_sent_back_by_the_sweep,
    takes_long_enough_to_be_flushed,
)


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    with closing(KillHarness(tmp_path_factory.mktemp("kills"))) as yard:
        yield yard


@pytest.mark.parametrize(
    "point",
    [
        "task: before progress run #1",
        "task: after pushing the candidate #1",
        "sweep: after push_record #1",
        "sweep: after pushing the target #1",
    ],
)
def test_a_kill_where_git_or_the_disk_is_ahead_of_redis_loses_nothing(remote, point):
    remote.take_through(goes_straight_through, point)


def kill_at_each(yard, scenario, points):
    """The points come from a run with no kill, so a new state change is covered without being listed."""
    assert len(points) >= 2
    # A spare ticket makes a claim that finds nothing, so later claims have no fixed number.
    for point in [point for point in points if "claim #" not in point or point.endswith("#1")]:
        print(point)
        yard.take_through(scenario, point)


def step_of(point):
    return point.partition(" #")[0]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_kill_at_any_point_of_the_plain_way(remote):
    points = remote.take_through(goes_straight_through, "")
    for side in ("before", "after"):
        assert {f"task: {side} pushing the candidate #1", f"sweep: {side} pushing the target #1"} <= {*points}
    kill_at_each(remote, goes_straight_through, points)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("scenario", [has_to_wait, fails_its_own_gate, is_sent_back_by_the_sweep])
def test_a_kill_at_any_state_change_that_only_a_longer_way_has(remote, scenario):
    plain = set(map(step_of, remote.take_through(goes_straight_through, "")))
    kill_at_each(
        remote,
        scenario,
        [point for point in remote.take_through(scenario, "") if step_of(point) not in plain],
    )


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_kill_at_any_point_of_a_rebase_and_of_replacing_the_candidate(remote):
    points = remote.take_through(conflicts_while_in_review, "")
    second_attempt = points[points.index("task: after hand_over #1") + 1 :]
    kill_at_each(remote, conflicts_while_in_review, [p for p in second_attempt if p.startswith("task")])


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("how", [{"bare": False}, {"land": "branch"}], ids=["checkout", "branch"])
def test_a_kill_at_any_point_of_another_kind_of_landing(tmp_path, how):
    with closing(KillHarness(tmp_path, **how)) as yard:
        points = yard.take_through(goes_straight_through, "")
        landing = points[
            points.index("sweep: before push_record #1") : points.index("sweep: after push_settle #1") + 1
        ]
        assert "sweep: after pushing the target #1" in landing
        kill_at_each(yard, goes_straight_through, landing)


@pytest.mark.slow
def test_a_kill_while_a_finished_round_is_being_flushed_does_not_repeat_it(remote):
    remote.take_through(takes_long_enough_to_be_flushed, "task: before flushing #2")


@pytest.fixture(scope="module")
def killable_git(tmp_path_factory):
    with closing(KillHarness(tmp_path_factory.mktemp("kills"), killable_git=True)) as yard:
        yield yard


@pytest.mark.parametrize(
    ("scenario", "point"),
    [
        (goes_straight_through, "git index-pack #1"),
        pytest.param(conflicts_while_in_review, "git cherry-pick #3", marks=pytest.mark.slow),
    ],
)
def test_a_git_that_is_killed_is_not_taken_for_a_fault_of_the_work(killable_git, scenario, point):
    killable_git.take_through(scenario, point)
