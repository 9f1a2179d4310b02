"""What the sweep says, and when it looks again, while the target or Treeyard itself is in the way."""

import pytest

from tests.support.repos import git
from treeyard.sweep.stack import Stack
from treeyard_queue.limits import RED_MEMORY, RED_RECHECK

RED = "treeyard:red:app"


def test_a_red_target_is_looked_at_again_soon_and_then_less_often(make_harness, tmp_path):
    harness = make_harness(gates={"test": f"test ! -e {tmp_path}/flaking"})
    redis, waits = harness.client.store.redis, []
    harness.ready("one")
    (tmp_path / "flaking").touch()
    for _ in range(2):
        harness.sweep()
        assert harness.block.code == "target_red"
        waits.append(redis.ttl(RED))
        redis.delete(RED)
    assert waits[0] <= RED_RECHECK < waits[1] <= 3 * RED_RECHECK

    (tmp_path / "flaking").unlink()
    harness.sweep()
    assert (harness.landed(), harness.client.get("one").round) == (["one"], 1)


def test_a_red_target_loses_its_earlier_pass_and_its_waits_have_a_limit(client):
    store = client.store
    store.record_green("app", "c0ffee", ["test"])
    for _ in range(8):
        store.redis.delete(RED)
        store.record_red("app", "c0ffee", "test", "it failed", of_target=True)
    assert RED_MEMORY - 60 < store.redis.ttl(RED) <= RED_MEMORY
    store.redis.delete(RED)
    assert store.verdict("app", "c0ffee", "test") == (False, None)


@pytest.mark.slow
def test_a_target_that_outruns_the_gates_is_named_until_a_train_lands(harness):
    harness.ready("one")
    move = f"cd {harness.origin}; git update-ref refs/heads/main $(git commit-tree -p main -m more main^{{tree}})"
    blocks = []
    for _ in range(3):
        harness.during_next_gate(f"export GIT_COMMITTER_NAME=a GIT_AUTHOR_NAME=a EMAIL=a@localhost; {move}")
        harness.sweep()
        blocks.append(harness.block and harness.block.code)

    assert blocks == [None, None, "target_busy"]
    assert harness.state("one") == ("merging", "target_busy")
    assert 'land = "pr"' in harness.block.message
    harness.sweep()
    assert (harness.landed(), harness.block) == (["one"], None)


@pytest.mark.slow
def test_the_sweep_waits_for_a_target_that_is_away(harness):
    harness.ready("one")
    git(harness.origin, "branch", "-m", "main", "old")
    harness.sweep()
    assert harness.state("one") == ("merging", "unknown_branch")
    git(harness.origin, "branch", "-m", "old", "main")
    harness.sweep()
    assert harness.landed() == ["one"]


def test_an_unexpected_exception_is_a_named_block(harness, monkeypatch):
    harness.ready("one")
    with monkeypatch.context() as broken:
        broken.setattr(Stack, "fill", lambda *_, **__: {}["missing"])
        with pytest.raises(KeyError):
            harness.sweep()
    assert harness.state("one") == ("merging", "internal_error")
    assert "KeyError: 'missing'" in harness.block.message
    harness.sweep()
    assert harness.landed() == ["one"]
