import pytest

from tests.support.repos import commit, git

HOOK = 'echo "$TREEYARD_BRANCH $TREEYARD_TARGET $TREEYARD_TITLE: $(cat "$TREEYARD_PROMPT_FILE")" >> announced'


@pytest.fixture
def harness(make_harness):
    return make_harness(land="branch", hooks={"published": HOOK})


def announced(harness):
    return sorted((harness.folder / "announced").read_text().splitlines())


def test_each_task_gets_a_gated_branch_of_its_own_and_the_target_stays(harness):
    start = harness.tip
    harness.ready("one", title="$(touch owned)")
    harness.ready("bad")
    harness.ready("two")

    harness.drain()

    assert harness.tip == start
    assert harness.files("treeyard/two") == {"README.md", "two"}
    one = harness.client.get("one")
    assert (one.state, one.commit) == ("published", git(harness.origin, "rev-parse", "treeyard/one"))
    assert (one.commit, "green") in harness.gate_runs
    assert announced(harness) == [
        "treeyard/one main $(touch owned): Do one",
        "treeyard/two main Do two: Do two",
    ]
    assert harness.state("bad") == ("queued", "gate_failed")


def test_a_branch_that_is_not_ours_is_never_overwritten(harness):
    git(harness.origin, "branch", "treeyard/one", "main")
    harness.ready("one")
    harness.sweep()
    assert harness.state("one") == ("failed", "branch_exists")
    assert git(harness.origin, "rev-parse", "heads/treeyard/one") == harness.tip


@pytest.mark.parametrize("before", ["push", "settle"])
@pytest.mark.slow
def test_a_crash_does_not_lose_the_hook(harness, before):
    harness.ready("one")
    harness.sweep_until_killed(before=before)
    (harness.folder / "announced").unlink(missing_ok=True)
    harness.sweep()
    assert harness.state("one") == ("published", None)
    assert announced(harness) == ["treeyard/one main Do one: Do one"]


@pytest.mark.slow
def test_a_failing_hook_shows_on_the_published_task(make_harness):
    harness = make_harness(land="branch", hooks={"published": "echo not signed in >&2; exit 1"})
    harness.ready("one")
    harness.sweep()
    assert harness.state("one") == ("published", "hook_failed")
    assert "not signed in" in harness.client.get("one").reason.message


@pytest.mark.parametrize("how", ["merged", "squashed", "squashed, then edited", "amended"])
@pytest.mark.slow
def test_a_task_after_a_published_one_waits_until_the_target_has_its_change(harness, how):
    harness.ready("one", {"file": "one\n"})
    harness.fleet.add("two", after=["one"])
    harness.sweep()
    harness.push_outside({"other": ""}, "Other work\n\nTreeyard-Task: one")
    harness.sweep()
    assert harness.fleet.claim() is None

    if how == "merged":
        git(harness.author, "pull", "-q", "--no-rebase", "--no-edit", harness.origin, "treeyard/one")
    elif how == "amended":
        commit(harness.author, {"file": "reviewed\n"}, "Do one (#1)\n\nTreeyard-Task: one")
    else:
        commit(harness.author, {"file": "one\n"}, "Pull request 1")
    if how.endswith("edited"):
        commit(harness.author, {"file": "later\n"})
    git(harness.author, "push", "-q", harness.origin, "HEAD:main", ":treeyard/one")
    harness.sweep()

    assert harness.fleet.claim().task.id == "two"
