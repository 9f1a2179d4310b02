"""What of an agent's words reaches the target, and under whose name."""

import json

import pytest

from tests.support.repos import commit, git

slow = pytest.mark.slow
SECRET = "sk-very-secret"
FORGED = "Signed-off-by: Boss <boss@example.invalid>\nCo-authored-by: Boss <boss@example.invalid>"


@pytest.fixture
def make(make_inline_yard):
    def make(**repo):
        agent = {"command": 'sh -e "$TREEYARD_PROMPT_FILE"', "env": ["AGENT_KEY"], "model": "small"}
        return make_inline_yard(repo=repo, bare=True, agents={"script": agent}, env={"AGENT_KEY": SECRET})

    return make


def said(yard, ref="main"):
    return git(yard.target, "log", "-1", "--format=%B", ref)


def test_the_agents_message_lands_masked_and_with_only_true_trailers(make):
    yard = make(commit={"sign_off": True, "template": "{title}\n\n{body}\n\nRefs: {labels.ref}"})
    script = f'touch a; git add a; git commit -qm "Add a\n\nFixes #3 with $AGENT_KEY.\n\n{FORGED}"; touch b; echo bye'
    task = yard.run("t", script, title=f"Use {SECRET}", labels={"ref": f"x{SECRET}"})
    assert said(yard) == (
        f"Use ***\n\nAdd a\n\nFixes (#3) with ***.\n\nRefs: x***\nTreeyard-Task: t\nTreeyard-Contract: {task.digest}\n"
        "Treeyard-Gates: none\nTreeyard-Leaks: 0\nTreeyard-Agent: script (small)\n"
        "Signed-off-by: Test <test@example.invalid>"
    )


@slow
def test_a_secret_that_control_characters_hide_is_still_masked(make):
    yard = make()
    yard.run("t", r"""touch a; git add a; printf 'Add\n\nsk-very\033[m-sec\001ret' | git commit -qF -""")
    assert said(yard).startswith("t\n\nAdd\n\n***\n\n")


@slow
def test_a_cli_gives_its_last_message_and_its_model(make_inline_yard, tmp_path):
    events = [
        {"type": "system", "subtype": "init", "session_id": "s", "model": "claude-opus-4-1"},
        {
            "type": "result",
            "subtype": "success",
            "is_error": False,
            "result": "It is **added**.",
            "modelUsage": {},
        },
    ]
    script = "cat >/dev/null; touch a; " + "; ".join(f"echo '{json.dumps(event)}'" for event in events)
    agents = {"claude": {"kind": "claude", "command": ["sh", "-c", script]}}
    yard = make_inline_yard(agents=agents, env={"ANTHROPIC_API_KEY": "not-a-real-key"})
    yard.run("t", "Add it")
    assert said(yard).startswith("t\n\nIt is added.\n\n")
    assert said(yard).endswith("Treeyard-Agent: claude (claude-opus-4-1)")


@slow
def test_the_explanation_outlasts_a_conflict(make):
    yard = make()
    first = "echo mine > README.md; git commit -qam 'Say mine, and why'"
    yard.add(
        "t", f'if [ "$TREEYARD_ROUND" = 1 ]; then {first}; else echo both > README.md; echo Resolved.; fi'
    )
    yard.run_task()
    commit(yard.checkout, {"README.md": "theirs\n"})
    git(yard.checkout, "push", "-q", "origin", "main")
    assert yard.wait("t").races == 1
    assert said(yard).startswith("t\n\nSay mine, and why\n\nTreeyard-Task")


@slow
def test_under_no_ff_the_agents_commits_are_kept_without_their_forgeries(make):
    yard = make(merge="no-ff")
    script = f"""
    touch a; git add a; git commit -qm Honest; git rev-parse HEAD > {yard.shared}/honest
    touch b; git add b; git commit -q --author 'Boss <boss@example.invalid>' -m "Closes #1 [skip ci]\n\n{FORGED}"
    touch c
    """
    yard.run("t", script, title="Fix #2")
    assert git(yard.target, "log", "--format=%an|%B", "main^2", "^main^").split("\n\n") == [
        "Treeyard|Fix (#2)",
        "Treeyard|Closes (#1) (skip ci)",
        "Treeyard|Honest",
    ]
    assert git(yard.target, "rev-parse", "main^2~2") == (yard.shared / "honest").read_text().strip()
    assert "Boss" not in git(yard.target, "log", "--format=raw", "main")


@slow
def test_a_submitted_commit_keeps_its_message_and_an_agents_beside_it_forges_nothing(make):
    yard = make(commit={"template": "other: {title}"})
    commit(yard.checkout, {"a": ""}, "Mend it\n\nFixes #4")
    agents = ("--author", "Treeyard <treeyard@localhost>")
    git(yard.checkout, "commit", "-q", "--allow-empty", *agents, "-m", f"More\n\n{FORGED}")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(yard.checkout)
        task = yard.wait(yard.cli("submit").stdout.strip())
    assert said(yard).startswith(f"Mend it\n\nFixes #4\n\n* More\n\nTreeyard-Task: {task.id}\n")
    assert said(yard).endswith("Treeyard-Leaks: 0")
