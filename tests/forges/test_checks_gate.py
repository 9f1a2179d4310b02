"""The forge's CI as a gate of the train."""

import threading
from collections import Counter

import pytest

from tests.forges.kills import kill_with_children
from tests.support.repos import git
from tests.support.waiting import until
from treeyard.sweep import ci_run

SECRET = "sk-very-secret"
quickest = pytest.mark.forges("github")


def config(timeout=60, gate=None, **repo):
    return {
        "repo": {
            "sweep_gates": {"ci": {"checks": ["build", "e2e"], "timeout": timeout, **(gate or {})}},
            **repo,
        },
        "agents": {"script": {"command": 'sh -e "$TREEYARD_PROMPT_FILE"', "env": ["AGENT_KEY"]}},
        "env": {"AGENT_KEY": SECRET},
    }


@pytest.fixture
def make(make_inline_forge_yard):
    return lambda files=None, **keys: make_inline_forge_yard(files, **config(**keys))


def staging(site):
    return {name: tip for name, tip in site.branches().items() if name.startswith("treeyard-staging/")}


def start_ci(yard, e2e=lambda commit, run: None):
    """It is red with a file named bad, unless `e2e` knows better. Returns each commit that it is given."""
    judged = []

    def judge(branch, commit):
        if not branch.startswith("treeyard-staging/"):
            return {}
        judged.append(commit)
        usual = ("failed", f"bad is wrong, with {SECRET}") if "bad" in yard.files(commit) else "passed"
        return {"build": "passed", "e2e": e2e(commit, judged.count(commit)) or usual}

    yard.site.run_ci(judge)
    return judged


def hand_over(yard, *names):
    for name in names:
        yard.add(name, f"touch {name}", max_rounds=1)
        assert yard.run_task()


def block(yard):
    blocked = yard.client.status().sweeps["app"].blocked
    return blocked and blocked.code


def test_twenty_tasks_with_one_bad_land_on_a_protected_main(make):
    yard = make(sweep_parallel=4)
    yard.site.protect(checks=["build", "e2e"], pushes=True)
    judged, good = start_ci(yard), [f"t{number:02}" for number in range(19)]
    hand_over(yard, *good[:12], "bad", *good[12:])
    tasks = [yard.wait(name) for name in good]

    assert yard.landed() == good
    assert {(task.state, task.round) for task in tasks} == {("landed", 1)}
    assert {task.gated_commit for task in tasks} <= set(judged)
    assert yard.site.tip() == tasks[-1].gated_commit
    bad = yard.wait("bad")
    assert (bad.state, bad.reason.code) == ("failed", "gate_failed")
    assert "bad is wrong" in bad.reason.message
    assert len(judged) < 20
    assert list(yard.site.branches()) == ["main"]


def test_the_failing_checks_log_goes_to_the_agent_masked(make):
    yard = make(gates={"local": "true"})
    start_ci(yard)
    mend = f'cp "$TREEYARD_FEEDBACK_FILE" {yard.shared}/told; mv bad good'
    task = yard.run(
        "t", f'if [ "$TREEYARD_ROUND" = 1 ]; then touch bad; else {mend}; fi', title="A [skip ci]"
    )
    assert (task.state, task.round) == ("landed", 2)
    told = (yard.shared / "told").read_text()
    assert "Gate ci failed in CI: e2e." in told
    assert "bad is wrong, with ***" in told
    assert SECRET not in yard.log("t")
    assert git(yard.target, "log", "-1", "--format=%s", "main") == "A (skip ci)"


@quickest
def test_a_long_log_is_cut_and_the_commands_run_once_for_all_runs_of_ci(make):
    yard = make(gate={"retries": 1})
    yard.config["repos"]["app"]["gates"] = {"local": f"git rev-parse HEAD >> {yard.shared}/runs"}
    yard.save()
    base = yard.site.tip()
    start_ci(yard, lambda commit, _: commit != base and ("failed", "noise\n" * 9000 + "the cause"))
    task = yard.run("t", "touch a", max_rounds=1)
    assert "the cause" in task.reason.message
    assert len(yard.log("t")) < 30_000
    assert set(Counter((yard.shared / "runs").read_text().split()).values()) == {1}


@pytest.mark.forges("github", "gitlab")
@pytest.mark.parametrize("first", ["failed", "cancelled"])
def test_a_flake_or_a_cancelled_run_is_run_again(make, first):
    yard = make(gate={"retries": int(first == "failed")})
    judged = start_ci(yard, lambda _, run: run == 1 and first)
    task = yard.run("t", "touch a")
    assert (task.state, task.round, judged) == ("landed", 1, [task.commit] * 2)


@quickest
def test_of_two_that_fail_only_together_the_later_has_lost_a_race(make):
    yard = make(commit={"sign_off": True})

    def e2e(commit, _):
        signed_off = not yard.landed() or "Signed-off-by" in git(yard.target, "log", "-1", commit)
        return (not signed_off or {"left", "right"} <= set(yard.files(commit))) and "failed"

    start_ci(yard, e2e)
    hand_over(yard, "left")
    yard.add("right", 'if [ "$TREEYARD_ROUND" = 1 ]; then touch right; else mv right fine; fi', max_rounds=1)
    yard.run_task()
    task = yard.wait("right")
    assert (task.state, task.races, yard.landed()) == ("landed", 1, ["left", "right"])


@quickest
def test_broken_ci_is_a_red_target_though_the_target_passed_before(make):
    yard, broken = make(), [True]
    for name in ("build", "e2e"):
        yard.site.report(yard.site.tip(), name, "passed")
    base = yard.site.tip()

    def e2e(commit, _):
        if commit == base:
            # The sweep must have seen the earlier pass, with no new run yet, and have asked again.
            asked = len(yard.site.requests)
            until(lambda: len(yard.site.requests) > asked + 4 or not staging(yard.site))
        return broken and ("failed", "no runner has a disk")

    start_ci(yard, e2e)
    hand_over(yard, "t")
    assert "no runner has a disk" in yard.wait_for_reason("t", "target_red").reason.message
    broken.clear()
    yard.cli("resume")
    task = yard.wait("t")
    assert (task.state, task.round) == ("landed", 1)


@quickest
def test_ci_that_judges_each_commit_only_once_still_gives_a_verdict(make, monkeypatch):
    monkeypatch.setattr(ci_run, "START_SECONDS", 0)
    yard = make()
    base = yard.site.tip()
    for name in ("build", "e2e"):
        yard.site.report(base, name, "passed")
    yard.site.run_ci(lambda _, commit: commit != base and {"build": "failed"})
    assert yard.run("t", "touch a", max_rounds=1).reason.code == "gate_failed"


@quickest
@pytest.mark.parametrize(
    ("reports", "said"),
    [
        ({}, "no checks at all"),
        ({"build": "passed", "E2E": "passed"}, "has not reported e2e"),
        ({"build": "skipped", "e2e": "skipped"}, "skipped every check"),
        ({"build": "passed", "e2e": "cancelled"}, "keeps cancelling e2e"),
        ({"build": "passed", "e2e": "pending"}, "has not finished e2e"),
    ],
)
def test_no_verdict_is_a_named_block_and_no_pass(make, monkeypatch, reports, said):
    monkeypatch.setattr(ci_run, "OVERTIME", 1)
    monkeypatch.setattr(ci_run, "START_SECONDS", 60)
    yard = make(timeout=2)
    site, notice_pushes = yard.site, yard.site.notice_pushes

    def report_before_the_push_returns():
        """So that the gate's short timeout never runs out on a CI that is only slow."""
        notice_pushes()
        for commit in staging(site).values():
            for name, state in reports.items():
                site.report(commit, name, state)

    monkeypatch.setattr(site, "notice_pushes", report_before_the_push_returns)
    hand_over(yard, "t")
    yard.run_sweep()
    task = yard.client.get("t")
    assert (task.state, task.round, task.reason.code) == ("merging", 1, "check_missing")
    assert said in task.reason.message
    assert (yard.landed(), staging(yard.site)) == ([], {})


@quickest
@pytest.mark.parametrize(
    ("fault", "code"), [("outage", "forge_unreachable"), ("revoked_token", "forge_denied")]
)
def test_a_forge_that_is_away_blames_no_task_and_costs_no_run_of_ci(make, fault, code):
    yard = make()
    site, seen = yard.site, []
    hand_over(yard, "t")
    with getattr(site, fault)():
        yard.run_sweep()
        assert (block(yard), staging(site)) == (code, {})

    def fail_meanwhile():
        (commit,) = until(lambda: staging(site)).values()
        seen.append(block(yard))
        with getattr(site, fault)():
            seen.append(until(lambda: block(yard)))
        with site.limited():
            until(lambda: block(yard) == "forge_limited")
        for name in ("build", "e2e"):
            site.report(commit, name, "passed")

    yard.skip_delays()
    thread = threading.Thread(target=fail_meanwhile)
    thread.start()
    yard.run_sweep()
    thread.join()
    task = yard.client.get("t")
    assert (task.state, task.round, seen, block(yard)) == ("landed", 1, [None, code], None)
    assert yard.log("t").count("Pushed ") == 1


@quickest
def test_neither_a_secret_nor_an_unapproved_change_to_ci_reaches_a_staging_branch(make):
    yard = make({".gitea/workflows/ci.yml": "run: sh ci/test.sh\n", "ci/test.sh": "make\n"})
    judged = start_ci(yard)
    assert yard.run("leak", "echo $AGENT_KEY > key", max_rounds=1).reason.code == "secret"
    yard.add("edit", "echo true > ci/test.sh")
    assert "It changes what CI runs: ci/test.sh." in yard.wait("edit", "review").reason.message
    assert judged == []
    yard.client.approve("edit")
    assert [yard.wait("edit").commit] == judged


@quickest
def test_a_commit_that_staging_refuses_is_found_while_others_land(make):
    yard = make()
    hook = yard.site.bare / "hooks" / "update"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(
        '#!/bin/sh\ncase "$1 $3" in refs/heads/*\\ *[!0]*) ! git ls-tree --name-only "$3" | grep -x pem ;; esac\n'
    )
    hook.chmod(0o755)
    start_ci(yard)
    hand_over(yard, "a", "pem", "b")
    assert [yard.wait(name).state for name in ("a", "b", "pem")] == ["landed", "landed", "failed"]
    assert yard.client.get("pem").reason.code == "push_refused"


@pytest.mark.parametrize("then", ["lands", "is cancelled", "is purged"])
@quickest
def test_the_branch_of_a_killed_sweep_is_adopted_or_deleted(make_forge_yard, then):
    yard = make_forge_yard(**config())
    site = yard.site
    site.push("treeyard-staging/another-queue", {"theirs": ""})
    yard.add("t", "touch a")
    worker = yard.start("worker")
    (commit,) = until(lambda: [tip for name, tip in staging(site).items() if "another" not in name])
    kill_with_children(worker)

    if then == "is purged":
        assert "1 ref under refs/heads/treeyard-staging/" in yard.cli("purge", "--dry-run").stdout
        yard.close()
        yard.cli("purge", "--yes")
    elif then == "is cancelled":
        yard.client.cancel("t")
        yard.start("worker")
    else:
        yard.start("worker")
        until(lambda: "CI has it already" in yard.log("t"))
        for name in ("build", "e2e"):
            site.report(commit, name, "passed")
        assert yard.wait("t").commit == commit
    until(lambda: list(staging(site)) == ["treeyard-staging/another-queue"])


@quickest
def test_doctor_tells_what_the_forge_shows_and_pushes_nothing(make):
    yard = make()
    yard.site.protect(checks=["build", "lint"], pushes=True)

    def said():
        return yard.cli("doctor", "--gates", status=None).stdout

    yard.site.report(yard.site.tip(), "build", "passed")
    assert "e2e has not reported on main" in (first := said())
    assert "No gate waits for lint" in first
    yard.site.report(yard.site.tip(), "e2e", "passed")
    assert "build, e2e passed on main" in said()
    assert list(yard.site.branches()) == ["main"]
