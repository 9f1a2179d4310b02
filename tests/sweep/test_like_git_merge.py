"""The sweep merges as `git merge` would in the operator's clone, and gates against the target."""

import pytest

from tests.support.recent_git import recent_git  # noqa: F401
from tests.support.repos import commit, git
from treeyard.base.lease_guard import LeaseGuard
from treeyard.sweep.gate_runs import GateRuns
from treeyard.sweep.sweeper import Sweeper, TrainCar

LINES = "".join(f"{number}\n" for number in range(20))


@pytest.mark.parametrize(
    "place",
    [
        "docs/.gitattributes",
        pytest.param(".git/info/attributes", marks=pytest.mark.slow),
        pytest.param("a task ahead", marks=pytest.mark.slow),
        pytest.param("a recent git", marks=pytest.mark.slow),
    ],
)
def test_entries_of_a_union_file_are_merged(make_harness, request, place):
    harness, rule = make_harness({"docs/NEWS": "start\n"}, bare=False), "NEWS merge=union\n"
    if place == "a recent git":
        request.getfixturevalue("recent_git")
    if place == "a task ahead":
        harness.ready("rule", {".gitattributes": rule})
    else:
        commit(harness.origin, {place if "/" in place else ".gitattributes": rule})
    for name in "ab":
        harness.ready(name, {"docs/NEWS": f"start\n{name}\n"})
    harness.sweep()
    assert git(harness.origin, "show", "main:docs/NEWS").split() == ["start", "a", "b"]


@pytest.mark.parametrize(
    ("attribute", "driver", "result"),
    [
        ("-merge", "", None),
        pytest.param("merge=mine", "true", f"top\n{LINES}", marks=pytest.mark.slow, id="keep ours"),
        pytest.param("merge=mine", "touch {ran}", f"top\n{LINES}end\n", id="a program"),
    ],
)
def test_drivers_hold_unless_they_would_run_a_program(make_harness, tmp_path, attribute, driver, result):
    harness = make_harness({".gitattributes": f"lock {attribute}\n", "lock": LINES})
    git(harness.origin, "config", "merge.mine.driver", driver.format(ran=tmp_path / "ran"))
    harness.ready("one", {"lock": f"{LINES}end\n", "other": ""})
    harness.push_outside({"lock": f"top\n{LINES}"})
    harness.sweep()
    assert harness.state("one") == (("landed", None) if result else ("queued", "conflict"))
    assert not result or git(harness.origin, "show", "main:lock") == result.strip()
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_the_clones_setting_for_renamed_folders_holds(make_harness):
    harness = make_harness({"old/a": LINES})
    git(harness.origin, "config", "merge.directoryRenames", "false")
    harness.ready("one", {"old/b": "b\n"})
    harness.push_outside({"old/a": None, "new/a": LINES})
    harness.sweep()
    assert harness.files() == {"new/a", "old/b"}


@pytest.mark.slow
def test_no_agent_runs_for_a_conflict_that_the_rebase_does_not_find(make_inline_yard):
    """Only at its new path is the file a union, and the sweep has read the attributes of the old one."""
    yard = make_inline_yard({"NEWS": LINES})
    yard.add("a", f"echo mine >> NEWS; echo turn >> {yard.shared}/turns")
    assert yard.run_task()
    moved = {"NEWS": None, "docs/NEWS": f"{LINES}theirs\n", "docs/.gitattributes": "NEWS merge=union\n"}
    commit(yard.checkout, moved)
    assert yard.wait("a").state == "landed"
    assert yard.show("docs/NEWS").split()[-3:] == ["19", "theirs", "mine"]
    assert (yard.shared / "turns").read_text() == "turn\n"


def test_a_pass_on_one_target_lands_nothing_on_another(make_harness):
    harness = make_harness(gates={"test": 'test "$(git diff --name-only main | wc -l)" -le 1'})
    start = harness.tip
    harness.ready("b")
    middle = harness.push_outside({"a": ""})
    with GateRuns(sweeper := Sweeper(harness.context, harness.claim_sweep(), LeaseGuard())) as runs:
        top = commit(harness.author, {"b": ""})
        git(harness.author, "push", "-q", harness.origin, "HEAD:refs/heads/top")
        sweeper.tip = harness.context.mirror.fetch_target("refs/heads/top:refs/top")
        car = TrainCar(harness.client.get("b"), middle, top)
        assert runs.result(runs.gate(car, middle)).green
        assert runs.remembered(car).green
        sweeper.tip = start
        assert runs.remembered(car) is None
        assert not runs.result(runs.gate(car, start)).green


@pytest.mark.slow
@pytest.mark.parametrize("recent", [False, True])
def test_line_ends_are_renormalized_where_the_clone_asks_for_it(make_harness, request, recent):
    if recent:
        request.getfixturevalue("recent_git")
    harness = make_harness({"a.txt": LINES.replace("\n", "\r\n")})
    git(harness.origin, "config", "merge.renormalize", "true")
    harness.ready("one", {"a.txt": f"{LINES}end\n".replace("\n", "\r\n")})
    harness.push_outside({".gitattributes": "*.txt text\n", "a.txt": LINES})
    harness.sweep()
    assert git(harness.origin, "cat-file", "-s", "main:a.txt") == str(len(f"{LINES}end\n"))
