"""A task lands once, and is recorded as landed, whatever happens around the push."""

import shutil

import pytest

from tests.support.repos import git
from treeyard.base.lease_guard import LeaseGuard
from treeyard.git.mirror import TARGET_REF
from treeyard.git.push import swap_ref
from treeyard.settings import load_settings
from treeyard.settings.homes import use
from treeyard.settings.live import apply
from treeyard.sweep import pushes
from treeyard_queue.errors import TreeyardError

# The hook's parent is the remote's end of the connection.
HANG_UP = 'grep -q refs/heads/main || exit 0; {when} kill -9 "$PPID"'


def assert_too_late(harness, task_id):
    with pytest.raises(TreeyardError) as refusal:
        harness.client.cancel(task_id)
    assert refusal.value.code == "too_late"


@pytest.mark.parametrize("before", ["push", "settle"])
@pytest.mark.parametrize("successor", ["home", "other-host"])
def test_a_sweeper_that_dies_around_the_push_lands_once(harness, before, successor):
    harness.ready("one")
    harness.ready("two")
    harness.sweep_until_killed(before=before)
    assert_too_late(harness, "one")
    harness.configure(home=successor)

    harness.sweep(2)

    assert harness.landed() == ["one", "two"]
    assert harness.client.get("two").commit == harness.tip
    assert len(harness.gate_runs) == 1
    assert harness.claim_sweep() is None


def test_a_frozen_sweepers_late_push_changes_nothing(harness):
    start = harness.tip
    harness.ready("one")
    harness.sweep_until_killed(before="push")
    late = harness.gate_runs[0][0]
    harness.push_outside({"theirs": ""})
    harness.drain()

    assert swap_ref(harness.context.mirror, "refs/heads/main", start, late).result == "stale"
    assert (harness.landed(), harness.files()) == (["one"], {"README.md", "theirs", "one"})


@pytest.mark.slow
def test_a_late_push_that_was_given_up_on_is_still_recorded(harness):
    start = harness.tip
    harness.ready("one")
    harness.sweep_until_killed(before="push")
    harness.client.pause(sweep=True)
    harness.push_outside({"theirs": ""})
    harness.sweep()
    git(harness.origin, "update-ref", "refs/heads/main", start)
    assert (
        swap_ref(harness.context.mirror, "refs/heads/main", start, harness.gate_runs[0][0]).result == "done"
    )

    harness.client.resume(sweep=True)
    harness.sweep()

    assert (harness.landed(), harness.state("one")) == (["one"], ("landed", None))


@pytest.mark.slow
def test_a_push_that_was_rewound_in_part_lands_the_tasks_that_are_left(harness):
    harness.ready("one")
    harness.ready("two")
    harness.sweep_until_killed(before="settle")
    git(harness.origin, "update-ref", "refs/heads/main", "main~1")
    harness.sweep()
    assert harness.landed() == ["one"]
    assert [harness.state(name)[0] for name in ("one", "two")] == ["landed", "queued"]


def test_a_forged_trailer_is_no_proof_of_landing(harness):
    harness.ready("one")
    harness.sweep_until_killed(before="push")
    harness.push_outside({"theirs": ""}, "Do one\n\nTreeyard-Task: one")
    harness.drain()
    assert "one" in harness.files()


@pytest.mark.parametrize("hook", ["pre-receive", "reference-transaction"])
@pytest.mark.slow
def test_a_connection_lost_before_or_after_the_ref_moved_lands_once(harness, hook):
    harness.ready("one")
    once = f"mkdir {harness.folder}/hung-up 2>/dev/null || exit 0;"
    moved = '[ "$1" = committed ] || exit 0;' if hook == "reference-transaction" else ""
    harness.hook(hook, HANG_UP.format(when=moved + once))
    harness.sweep()
    assert (harness.folder / "hung-up").exists()
    assert (harness.landed(), harness.state("one")) == (["one"], ("landed", None))


@pytest.mark.slow
def test_a_push_that_stays_unclear_can_be_cancelled_in_the_end(harness):
    harness.ready("one")
    harness.hook("pre-receive", HANG_UP.format(when=""))
    harness.sweep()
    assert_too_late(harness, "one")
    harness.age_pushes(pushes.PATIENCE + 1)
    harness.sweep()
    assert harness.client.cancel("one").state == "cancelled"


@pytest.mark.slow
def test_without_the_right_to_push_a_task_can_be_cancelled_at_once(harness):
    harness.ready("one")
    assert harness.context.mirror.branch
    git(harness.context.mirror.path, "config", f"url.{harness.folder}/nowhere.pushInsteadOf", harness.origin)
    harness.sweep(3)
    assert harness.block.code == "push_refused"
    assert len(harness.claim_sweep().view(0).pushes) == 1
    assert harness.client.cancel("one").state == "cancelled"


@pytest.mark.slow
def test_another_hosts_open_push_is_given_up_on_once_git_must_have_timed_out(harness):
    harness.ready("one")
    harness.sweep_until_killed(before="push")
    shutil.rmtree(harness.context.home.mirrors)
    harness.configure()
    harness.client.pause(sweep=True)
    harness.sweep()
    assert_too_late(harness, "one")
    harness.age_pushes(3600)
    harness.sweep()
    assert harness.client.cancel("one").state == "cancelled"


def test_a_sweeper_whose_lease_has_lapsed_does_not_push(make_harness, tmp_path):
    harness = make_harness(gates={})
    harness.ready("one")
    (tmp_path / "deadline").write_text("0")
    guard = LeaseGuard(deadline_file=tmp_path / "deadline")
    guard.stop.wait = lambda _: guard.stop.set() or True
    harness.sweep(guard=guard)
    assert harness.landed() == []
    assert harness.client.cancel("one").state == "cancelled"


def test_a_push_is_not_repeated_once_a_stricter_config_is_saved(harness):
    harness.ready("one")
    harness.sweep_until_killed(before="push")
    file = harness.context.settings.file
    file.write_text(
        f'home = "home"\n[repos.app]\nurl = "{harness.origin}"\nbranch = "main"\ngates.new = "false"'
    )
    with use(apply(load_settings(file), asked=True)[0].state):
        harness.sweep()
    assert harness.landed() == []


def test_the_mirror_has_the_new_target_without_another_fetch(harness):
    harness.ready("one")

    harness.sweep()

    assert harness.landed() == ["one"]
    assert git(harness.context.mirror.path, "rev-parse", TARGET_REF) == harness.tip
