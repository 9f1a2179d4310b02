"""What a task does when the remote, the target or Treeyard itself is in its way."""

import time

import pytest

from tests.support.repos import git
from treeyard.pipeline import run
from treeyard_queue.limits import RED_RECHECK

NO_KEYS = 'if git ls-tree --name-only "$3" | grep "[.]pem$"; then echo "no keys, please"; exit 1; fi'
TYPED = 'git log --format=%s "$3" --not --all | grep -v "^fix: " && { echo "name a type"; exit 1; }; true'


@pytest.fixture
def yard(make_inline_yard):
    return make_inline_yard(bare=True)


def refuse(yard, rule):
    hook = yard.target / "hooks" / "update"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f'#!/bin/sh\ncase "$3" in *[!0]*) ;; *) exit 0 ;; esac\n{rule}\n')
    hook.chmod(0o755)
    return hook


def test_the_agent_is_told_of_a_rule_on_files_at_the_candidates_ref(yard):
    refuse(yard, NO_KEYS)
    script = (
        'if grep -s "no keys, please" "${TREEYARD_FEEDBACK_FILE:-}"; then mv a.pem a; else touch a.pem; fi'
    )
    task = yard.run("keys", script)
    assert (task.state, task.round) == ("landed", 2)
    assert git(yard.target, "for-each-ref", "refs/treeyard") == ""


@pytest.mark.slow
def test_a_title_that_the_remote_refuses_fails_its_task_once_another_has_passed(yard):
    refuse(yard, TYPED)
    yard.add("untyped", "touch a")
    yard.run_task()
    assert yard.client.get("untyped").state == "queued"
    assert yard.run("typed", "touch b", title="fix: b").state == "landed"
    task = yard.wait("untyped")
    assert (task.state, task.round, task.reason.code) == ("failed", 1, "push_refused")
    assert "name a type" in task.reason.message


@pytest.mark.slow
@pytest.mark.slow
def test_a_remote_that_refuses_every_new_commit_fails_no_task(yard):
    hook = refuse(
        yard, 'for new in $(git rev-list "$3" --not --all); do echo "$new is unsigned"; exit 1; done'
    )
    yard.add("one", "touch a", max_rounds=1)
    assert "is unsigned" in yard.wait_for_reason("one", "push_refused").reason.message
    hook.unlink()
    assert yard.wait("one").state == "landed"


@pytest.mark.slow
def test_a_task_waits_for_a_target_that_is_away_and_says_what_replaced_it(yard):
    yard.run("first", "touch first")
    git(yard.target, "branch", "-m", "main", "trunk")
    yard.add("second", "touch second")
    assert 'branch = "trunk"' in yard.wait_for_reason("second", "unknown_branch").reason.message
    assert [each.code for each in yard.client.status().blockers] == ["unknown_branch"]

    yard.config["repos"]["app"]["branch"] = "trunk"
    yard.save()
    assert yard.wait("second").state == "landed"
    assert {"first", "second"} <= set(yard.files("trunk"))


@pytest.mark.slow
def test_a_task_that_finds_the_target_red_comes_back_when_that_is_next_looked_at(make_inline_yard):
    yard = make_inline_yard(gates={"never": "false"})
    yard.add("one", "touch a")
    assert (
        yard.wait_for_reason("one", "target_red").reason.resumes_at.timestamp()
        <= time.time() + RED_RECHECK + 1
    )


def test_an_unexpected_exception_fails_the_task_with_its_cause(make_inline_yard, monkeypatch):
    agents = {"script": {"command": "touch a", "env": ["AGENT_KEY"]}}
    yard = make_inline_yard(agents=agents, env={"AGENT_KEY": "sk-very-secret"})
    yard.add("one", "true")
    with monkeypatch.context() as broken:
        broken.setattr(run, "run_checks_and_gates", lambda _: int("sk-very-secret"))
        with pytest.raises(ValueError, match="invalid literal"):
            yard.run_task()
    task = yard.client.get("one")
    assert (task.state, task.attempt, task.reason.code) == ("failed", 1, "internal_error")
    assert "ValueError: invalid literal" in task.reason.message
    assert "sk-very-secret" not in task.reason.message + yard.log("one")
    yard.client.retry("one")
    assert yard.wait("one").state == "landed"
