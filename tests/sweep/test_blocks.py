"""What stops the sweep blames no task."""

import pytest

from tests.support.volumes import mounted
from tests.sweep.harness import SweepHarness


def assert_unblamed(harness, *task_ids):
    for task in harness.client.get_many(task_ids):
        assert (task.state, task.round, task.races) == ("merging", 1, 0)


@pytest.mark.slow
def test_a_red_target_is_gated_once_and_a_mended_one_unblocks_the_rest(harness):
    harness.ready("one")
    harness.ready("two")
    harness.push_outside({"bad": ""})
    harness.sweep(2)
    runs = harness.gate_runs

    harness.sweep(2)

    assert harness.gate_runs == runs
    assert harness.block.code == "target_red"
    assert "bad is bad" in harness.block.message
    assert_unblamed(harness, "one", "two")
    harness.push_outside({"bad": None})
    harness.sweep()
    assert (harness.landed(), harness.block) == (["one", "two"], None)


@pytest.mark.slow
def test_a_target_that_was_green_until_something_outside_broke_blames_nobody(make_harness, tmp_path):
    harness = make_harness(gates={"test": f"test ! -e {tmp_path}/outage"})
    harness.ready("one")
    harness.sweep()
    harness.ready("two")
    (tmp_path / "outage").touch()
    harness.sweep(2)
    assert harness.block.code == "target_red"
    assert_unblamed(harness, "two")
    (tmp_path / "outage").unlink()
    harness.client.resume()
    harness.sweep()
    assert harness.landed() == ["one", "two"]


@pytest.mark.slow
def test_a_task_that_mends_the_target_lands_from_behind_the_others(make_harness):
    harness = make_harness(batch=1, sweep_parallel=1)
    for name in ("one", "bad-too", "two"):
        harness.ready(name)
    harness.push_outside({"bad": ""})
    harness.ready("mend", {"bad": None}, fixes_target=True)
    harness.drain()
    assert harness.landed() == ["mend", "one", "two"]


@pytest.mark.slow
def test_a_mender_that_does_not_say_so_lands_too(harness):
    harness.ready("bad-too")
    harness.push_outside({"bad": ""})
    harness.ready("mend", {"bad": None})
    harness.drain()
    assert harness.landed() == ["mend"]


def test_a_mender_that_leaves_the_target_red_gets_the_failure(harness):
    harness.ready("one")
    harness.push_outside({"bad": ""})
    harness.ready("mend", fixes_target=True)
    harness.sweep(3)
    assert "bad is bad" in harness.fleet.claim().feedback
    assert_unblamed(harness, "one")


@pytest.mark.slow
def test_a_refused_push_is_tried_again_without_more_gate_runs(harness):
    harness.ready("one")
    hook = harness.hook("update", '[ "$1" != refs/heads/main ] || { echo "main is frozen"; exit 1; }')

    harness.sweep(3)

    assert harness.block.code == "push_refused"
    assert "main is frozen" in harness.block.message
    assert_unblamed(harness, "one")
    hook.unlink()
    harness.sweep()
    assert harness.landed() == ["one"]
    assert [verdict for _, verdict in harness.gate_runs] == ["green"]


@pytest.mark.slow
def test_an_unreachable_remote_waits(harness):
    harness.ready("one")
    away = harness.origin.rename(harness.folder / "away")
    harness.sweep()
    assert harness.block.code == "remote_unreachable"
    away.rename(harness.origin)
    harness.sweep()
    assert harness.landed() == ["one"]


@pytest.mark.slow
def test_a_failing_acquire_hook_waits(make_harness):
    harness = make_harness(hooks={"acquire": "echo no database >&2; exit 1"})
    harness.ready("one")
    harness.sweep()
    assert harness.block.code == "acquire_failed"
    assert_unblamed(harness, "one")


@pytest.mark.slow
def test_a_gate_that_fills_the_disk_on_the_target_too_blames_nobody(tmp_path, client):
    with mounted("ext4", megabytes=64) as root:
        harness = SweepHarness(tmp_path, client, home=root / "home", gates={"test": "cat /dev/zero > big"})
        harness.ready("one")
        harness.sweep()
        assert harness.block.code == "target_red"
        assert "was filling the disk" in harness.block.message
        assert_unblamed(harness, "one")


def test_a_paused_sweep_lands_nothing(harness):
    harness.ready("one")
    harness.client.pause(sweep=True)
    harness.sweep()
    assert (harness.landed(), harness.gate_runs) == ([], [])
