"""The remote refuses one task's commit, or all of them."""

import threading

import pytest

from tests.support.waiting import until
from treeyard.base.lease_guard import LeaseGuard
from treeyard.git import watch

ON_MAIN = '[ "$1" = refs/heads/main ] || exit 0\n'
NO_KEYS = 'if git diff --name-only main "$3" | grep "[.]pem$"; then echo "no keys in $3"; exit 1; fi'


def sweep_until_idle(harness):
    for _ in range(30):
        if not harness.client.status().count("merging"):
            return
        harness.sweep()


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "key.pem a b",
        pytest.param("a b key.pem", marks=pytest.mark.slow),
        pytest.param("a key.pem other.pem b c", marks=pytest.mark.slow),
    ],
)
def test_the_task_whose_commit_is_refused_gets_the_words_and_the_others_land(harness, line):
    harness.hook("update", ON_MAIN + NO_KEYS)
    for name in line.split():
        harness.ready(name)
    sweep_until_idle(harness)

    refused = [name for name in line.split() if name.endswith(".pem")]
    assert harness.landed() == [name for name in line.split() if name not in refused]
    assert {harness.state(name) for name in refused} == {("queued", "push_refused")}
    assert "no keys in" in harness.fleet.claim().feedback
    assert harness.block is None
    assert (harness.tip, "green") in harness.gate_runs


@pytest.mark.slow
def test_a_refusal_that_was_proved_once_needs_no_other_task_again(harness):
    harness.hook("update", ON_MAIN + NO_KEYS)
    harness.ready("key.pem", max_rounds=5)
    harness.ready("a")
    sweep_until_idle(harness)
    harness.hand_over(harness.fleet.claim(), {"renamed.pem": ""})
    harness.sweep()
    assert (harness.state("key.pem"), harness.client.get("key.pem").round) == (("queued", "push_refused"), 3)


def test_a_remote_that_refuses_everything_blames_nobody_and_soon_stops_gating(harness):
    hook = harness.hook("update", ON_MAIN + 'echo "$3 is not signed"; exit 1')
    for name in "abc":
        harness.ready(name)
    harness.sweep(7)

    assert {harness.state(name) for name in "abc"} == {("merging", "push_refused")}
    assert "is not signed" in harness.block.message
    assert len(harness.gate_runs) <= 5
    assert harness.client.cancel("c").state == "cancelled"
    hook.unlink()
    harness.sweep(2)
    assert sorted(harness.landed()) == ["a", "b"]


@pytest.mark.slow
@pytest.mark.parametrize(("words", "refused_first"), [("main is frozen", 3), ("rate limit exceeded", 2)])
def test_a_remote_that_opens_for_one_push_blames_nobody(harness, tmp_path, words, refused_first):
    harness.hook("update", ON_MAIN + f'rm {tmp_path}/open 2>/dev/null || {{ echo "{words}"; exit 1; }}')
    harness.ready("a")
    harness.ready("b")
    harness.sweep(refused_first)
    (tmp_path / "open").touch()
    harness.sweep(4)
    assert sorted(harness.state(name)[0] for name in "ab") == ["landed", "merging"]


@pytest.mark.slow
def test_refused_branches_do_not_keep_the_next_from_being_published(make_harness):
    harness = make_harness(land="branch", sweep_parallel=1)
    harness.hook("update", f'case "$1" in refs/heads/*) {NO_KEYS};; esac')
    harness.ready("key.pem")
    harness.ready("a")
    sweep_until_idle(harness)
    assert [harness.state(name) for name in ("key.pem", "a")] == [
        ("queued", "push_refused"),
        ("published", None),
    ]


@pytest.mark.slow
def test_a_push_that_is_cut_short_stays_on_record(harness, tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "GRACE", 0)
    hook = harness.hook("post-receive", f"touch {tmp_path}/pushed; exec sleep 600")
    guard = LeaseGuard()
    hook.chmod(0o644)
    harness.ready("a")
    hook.chmod(0o755)
    threading.Thread(target=lambda: (until((tmp_path / "pushed").exists), guard.stop.set())).start()
    harness.sweep(guard=guard)

    assert harness.client.store.redis.scard("treeyard:open-pushes:app") == 1
    hook.unlink()
    harness.sweep()
    assert (harness.landed(), harness.state("a")) == (["a"], ("landed", None))
