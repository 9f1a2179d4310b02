"""A task that is first in line is gated once: in a clean workspace, on the commit that lands."""

import pytest

from tests.support.repos import commit, git
from treeyard_queue.claims import Claim

slow = pytest.mark.slow


@pytest.fixture
def make(make_inline_yard):
    """The gate records each commit, what `main` means beside it, and whether anything else lies about."""

    def make(check="true", **config):
        yard = make_inline_yard({".gitignore": "*.log\n", "package.json": "{}"}, **config)
        seen = '$(git rev-parse HEAD main origin/main) "$(ls *.log 2>/dev/null)$(git status --porcelain)"'
        yard.config["repos"]["app"]["gates"] = {"test": f"echo {seen} >> {yard.shared}/runs; {check}"}
        yard.save()
        return yard

    return make


def runs(yard):
    return [line.split() for line in (yard.shared / "runs").read_text().splitlines()]


def tip(yard):
    return git(yard.target, "rev-parse", "main")


@pytest.mark.parametrize("merge", ["squash", pytest.param("no-ff", marks=slow)])
def test_a_lone_task_is_gated_once_as_the_commit_that_lands(make, merge):
    yard = make(repo={"merge": merge})
    before = tip(yard)
    task = yard.run("lone", "touch a own.log; git add a; git commit -qm mine; touch b")
    assert (task.state, task.gated_commit, task.gates) == ("landed", tip(yard), ["test"])
    assert runs(yard) == [[tip(yard), before, before]]


@slow
def test_a_failure_goes_to_the_agent_at_once_and_nothing_is_pushed(make):
    yard = make("cat helper.log || cat helper")
    script = f"""
    if [ "$TREEYARD_ROUND" = 1 ]; then touch a helper.log; exit; fi
    cp "$TREEYARD_FEEDBACK_FILE" {yard.shared}/told; mv helper.log helper
    """
    yard.add("needy", script, fixes_target=True)
    yard.add("hopeless", "rm -f helper; touch b helper.log", max_rounds=1, after=["needy"])
    task = yard.wait("needy")
    assert (task.state, task.round, task.attempt, len(runs(yard))) == ("landed", 2, 1, 2)
    told = (yard.shared / "told").read_text()
    assert "helper.log: No such file" in told
    assert "none of your workspace's ignored files" in told
    assert yard.wait("hopeless").reason.code == "gate_failed"
    assert "hopeless" not in git(yard.target, "for-each-ref")


@slow
@pytest.mark.parametrize("change", ["nothing", "the target", "a gate", "a sweep gate", "the identity"])
def test_the_pass_lands_a_task_after_review_only_if_nothing_has_changed(make, change):
    yard = make()
    yard.add("one", "touch a", approve=True)
    assert yard.wait("one", "review").state == "review"
    repo = yard.config["repos"]["app"]
    if change == "the target":
        commit(yard.checkout, {"theirs": ""})
    elif change == "a gate":
        repo["gates"]["test"] += "; true"
    elif change == "a sweep gate":
        repo["sweep_gates"] = {"late": "true"}
    elif change == "the identity":
        yard.env["GIT_COMMITTER_NAME"] = "Somebody Else"
    yard.save()
    before = tip(yard)
    yard.client.approve("one")
    assert yard.wait("one").state == "landed"
    assert runs(yard)[-1] == [tip(yard), before, before]
    assert len(runs(yard)) == (1 if change == "nothing" else 2)


@slow
@pytest.mark.parametrize("change", ["retries", "warm", "acquire", "sandbox.env", "a variable"])
def test_a_pass_does_not_land_a_task_once_its_gates_would_run_in_another_way(make, monkeypatch, change):
    """Each change makes the same command fail on the same commit."""
    first_try = '[ -e "$TMPDIR/tried" ] || { touch "$TMPDIR/tried"; exit 1; }'
    check = first_try if change == "retries" else '[ -z "$STRICT" ] && [ ! -e strict.log ]'
    yard = make(f"[ -e a ] || exit 0; {check}")
    repo, sandbox = yard.config["repos"]["app"], yard.config.setdefault("sandbox", {})
    repo["gates"]["test"] = {"command": repo["gates"]["test"], "retries": 1}
    sandbox["env"] = ["STRICT"] if change == "a variable" else []
    yard.save()
    yard.add("one", "touch a", approve=True, max_rounds=1)
    assert yard.wait("one", "review").state == "review"
    if change == "retries":
        repo["gates"]["test"]["retries"] = 0
    elif change == "warm":
        repo["warm"] = "touch strict.log"
    elif change == "acquire":
        repo["hooks"] = {"acquire": "echo STRICT=1"}
    else:
        sandbox["env"] = ["STRICT"]
        yard.env["STRICT"] = "1"
        monkeypatch.setenv("STRICT", "1")
    yard.save()
    before = tip(yard)
    yard.client.approve("one")
    assert (yard.wait("one").state, tip(yard)) == ("failed", before)


@slow
@pytest.mark.parametrize("ahead", ["merging", "gates", "a sweep gate"])
def test_a_task_that_the_sweep_will_gate_anyway_is_gated_in_its_own_workspace(make, ahead):
    yard = make(repo={"sweep_gates": {"late": "true"}} if ahead == "a sweep gate" else {})
    if ahead == "merging":
        yard.add("ahead", "touch ahead")
        yard.run_task()
    elif ahead == "gates":
        yard.add("ahead", "true")
        Claim.take(yard.client.store, holder="x", host="y", repos=["app"], agents=["script"]).progress(
            "gates"
        )
    assert yard.run("behind", "touch b own.log").state == "landed"
    own, last = runs(yard)[-2:]
    assert (own[3:], last[0], last[3:]) == (["own.log"], tip(yard), [])


@slow
def test_with_no_second_resource_to_be_had_the_task_is_gated_in_its_own_workspace(make):
    yard = make()
    held = f"{yard.shared}/database"
    hooks = {
        "acquire": f'mkdir {held} && touch "{held}/$TREEYARD_TASK_ID"',
        "release": f'! rm "{held}/$TREEYARD_TASK_ID" || rmdir {held}',
    }
    yard.config["repos"]["app"]["hooks"] = hooks
    yard.save()
    task = yard.run("one", "touch a own.log")
    assert (task.state, task.attempt) == ("landed", 1)
    assert [run[3:] for run in runs(yard)] == [["own.log"], []]


@slow
def test_after_a_failure_the_agent_has_the_dependencies_that_it_asked_for(make):
    yard = make("[ ! -e bad ]", repo={"setup": "mkdir node_modules; cp package.json node_modules/dep"})
    commit(yard.checkout, {".gitignore": "*.log\nnode_modules\n"})
    script = """
    if [ "$TREEYARD_ROUND" = 1 ]; then echo wanted > package.json; touch bad; exit; fi
    grep wanted node_modules/dep; rm bad
    """
    task = yard.run("deps", script)
    assert (task.state, task.round) == ("landed", 2)


@slow
def test_what_only_an_earlier_commit_held_stays_out_of_the_mirror(make):
    yard = make()
    script = f"""
    echo discarded > a; git add a; git commit -qm first; git rev-parse HEAD:a > {yard.shared}/blob; echo kept > a
    """
    assert yard.run("one", script).state == "landed"
    (mirror,) = yard.home.glob("mirrors/*.git")
    objects = git(mirror, "cat-file", "--batch-all-objects", "--batch-check")
    assert (yard.shared / "blob").read_text().strip() not in objects
