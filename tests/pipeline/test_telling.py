"""What an agent is given after `tell`, and what becomes of questions."""

import shutil

import pytest

from tests.support.waiting import until
from treeyard.agents import Round
from treeyard.agents.prompt import briefing, follow_up
from treeyard.pipeline import agent, run

NOTE_FEEDBACK = 'echo "$TREEYARD_ROUND: $(cat "${TREEYARD_FEEDBACK_FILE:-/dev/null}")" >> src/notes\n'


@pytest.fixture
def just_after(monkeypatch):
    """Have a person act once, at the moment when a step of the pipeline has ended."""

    def arrange(module, name, action):
        step = getattr(module, name)

        def step_then_action(*args, **kwargs):
            monkeypatch.setattr(module, name, step)
            try:
                return step(*args, **kwargs)
            finally:
                action()

        monkeypatch.setattr(module, name, step_then_action)

    return arrange


def test_a_queued_task_gets_the_words_with_its_prompt_and_a_running_one_gets_another_round(yard, just_after):
    yard.add("a", NOTE_FEEDBACK + "cat > docs/briefing", max_rounds=1)
    yard.cli("tell", "a", "Use tabs.")
    just_after(agent, "run_round", lambda: yard.client.tell("a", "And be brief."))
    task = yard.wait("a")
    assert (task.state, task.round, task.attempt) == ("landed", 2, 1)
    assert yard.show("src/notes") == "1: Use tabs.\n2: And be brief."
    assert "Use tabs.\n\nAnd be brief." in yard.show("docs/briefing")


@pytest.mark.slow
@pytest.mark.parametrize("step", ["run_checks_and_gates", "push_candidate"])
def test_words_that_come_after_the_agent_has_finished_still_reach_it(yard, just_after, step):
    yard.add("a", NOTE_FEEDBACK, max_rounds=1)
    just_after(run, step, lambda: yard.client.tell("a", "Use tabs."))
    assert yard.wait("a").state == "landed"
    assert yard.show("src/notes") == "1: \n2: Use tabs."


@pytest.mark.slow
def test_a_last_round_that_fails_as_the_words_come_goes_on_with_its_resources(yard, just_after):
    yard.add("a", 'test "$PORT"; if [ $TREEYARD_ROUND = 1 ]; then echo BAD; fi > src/b', max_rounds=1)
    just_after(run, "release", lambda: yard.client.tell("a", "Empty it."))
    assert (yard.wait("a").state, yard.show("src/b")) == ("landed", "")


@pytest.mark.slow
def test_a_round_that_did_not_finish_has_not_heard(yard):
    yard.add("a", NOTE_FEEDBACK + '[ "$TREEYARD_ROUND" = 2 ]')
    yard.client.tell("a", "Use tabs.")
    assert yard.wait("a").state == "landed"
    assert yard.show("src/notes").count("Use tabs.") == 2


@pytest.mark.slow
def test_work_that_is_lost_with_its_workspace_is_told_again_but_a_candidate_is_not(yard, just_after):
    def stop():
        raise run.Stopped

    yard.add("a", NOTE_FEEDBACK, approve=True)
    yard.wait("a", "review")
    yard.client.tell("a", "Use tabs.")
    just_after(run, "run_checks_and_gates", stop)
    assert yard.run_task()
    shutil.rmtree(yard.home / "workspaces/a")
    yard.wait("a", "review")
    shutil.rmtree(yard.home / "workspaces/a")
    yard.cli("cancel", "a"), yard.cli("retry", "a")
    assert yard.wait("a", "review").round == 2
    yard.cli("approve", "a")
    assert (yard.wait("a").state, yard.show("src/notes")) == ("landed", "1: \n2: Use tabs.")


@pytest.mark.slow
def test_allow_widens_the_scope_of_a_failed_task_but_lifts_no_protection(yard):
    script = (
        "echo x > docs/new; mkdir -p .github; echo x > .github/ci.yml\n"
        'if grep -qs "Leave CI" "$TREEYARD_FEEDBACK_FILE"; then rm -r .github; fi'
    )
    yard.run("a", script, allow=["src/"], max_rounds=1)
    told = yard.cli("tell", "a", "Go ahead.", "--allow", "docs/**", "--allow", ".github/**")
    assert ".github/** is protected" in told.stderr
    assert "docs/**" not in told.stderr
    assert yard.wait("a").reason.code == "protected_path"
    yard.cli("tell", "a", "-", stdin="Leave CI alone.")
    assert (yard.wait("a").state, yard.client.get("a").leaks, yard.show("docs/new")) == ("landed", 0, "x")
    shown = yard.cli("show", "a").stdout
    assert (
        "Told:       Go ahead.\n            --allow docs/**, .github/**\nTold:       Leave CI alone." in shown
    )
    assert "Allow:      src/, docs/**, .github/**" in shown


def test_a_question_is_answered_in_one_round_and_lands_nothing(yard):
    before = yard.landed()
    yard.cli("enqueue", "--ask", "--id", "q", "echo BAD > src/scratch; seq 2000; grep -cx '.. How to answer'")
    task = yard.wait("q")
    assert (task.state, task.round, task.reason, task.candidate) == ("done", 1, None, None)
    assert task.answer.split() == [*map(str, range(1, 2001)), "1"]
    assert "gates" not in task.timings
    assert yard.landed() == before
    assert "\n    1000\n" in yard.cli("wait", "q").stdout


@pytest.mark.slow
def test_a_task_that_twice_changes_nothing_fails_with_the_agents_words(yard):
    task = yard.run("idle", "echo It is so already.", max_rounds=5)
    assert (task.state, task.reason.code, task.round) == ("failed", "no_changes", 2)
    assert task.reason.message == "The agent changed nothing. It said: It is so already."


@pytest.mark.slow
def test_words_survive_the_kill_of_the_worker_that_was_acting_on_them(make_yard):
    yard = make_yard({"src/a": ""})
    wait = f"touch {yard.shared}/began; until [ -e {yard.shared}/go ]; do sleep 0.05; done\n"
    yard.add("a", wait + NOTE_FEEDBACK)
    yard.cli("tell", "a", "Use tabs.")
    first = yard.start("worker")
    until((yard.shared / "began").exists)
    yard.cli("tell", "a", "And be brief.")
    first.kill()
    yard.start("worker")
    until(lambda: yard.client.get("a").attempt == 2, timeout=60)
    (yard.shared / "go").touch()
    assert yard.wait("a").state == "landed"
    assert yard.show("src/notes") == "1: Use tabs.\n\nAnd be brief."


def test_a_conversation_is_given_only_what_is_new_and_a_fresh_one_everything():
    turn = Round("a", 3, "First.", (), (), {}, "Red.", 60, None, heard=("Second.",), told=("Third.",))
    assert [word in follow_up(turn) for word in ("First.", "Second.", "Third.", "Red.")] == [0, 0, 1, 1]
    assert all(word in briefing(turn) for word in ("First.", "Second.", "Third.", "Red."))
