"""The message of a task's commit: the template, and text that must stay text."""

import random
import re

import pytest
from pydantic import ValidationError

from tests.support.repos import git
from treeyard.git.commit_message import message_of
from treeyard.git.commit_text import inert
from treeyard.pipeline.explanation import LONGEST_BODY, LONGEST_SUMMARY, from_commits, from_last_message
from treeyard.settings import RepoSettings
from treeyard_queue import Task

OURS = "Treeyard-Task: t\nTreeyard-Contract: abc\nTreeyard-Gates: none\nTreeyard-Leaks: 0\nTreeyard-Agent: claude"


def message(template=None, **fields):
    repo = RepoSettings.model_validate({"gates": {}, "commit": {"template": template} if template else {}})
    given = {"title": "Add a flag", "agent": "claude", "digest": "abc", **fields}
    return message_of(Task(id="t", state="merging", branch="treeyard/t", **given), repo)


def above_ours(template=None, **fields):
    return message(template, **fields).partition("Treeyard-Task: t\n")[0]


def test_the_default_is_the_title_the_body_and_the_trailers():
    assert message() == f"Add a flag\n\n{OURS}\n"
    assert message(explanation="Why.", model="opus") == f"Add a flag\n\nWhy.\n\n{OURS} (opus)\n"


@pytest.mark.parametrize(
    ("template", "labels", "expected"),
    [
        ("[{labels.ticket}] {title}", {"ticket": "AB-1"}, "[AB-1] Add a flag\n\n"),
        ("[{labels.ticket}] {title}", {}, "Add a flag\n\n"),
        ("feat({labels.scope}): {title}", {}, "feat: Add a flag\n\n"),
        ("{labels.type}: {title}", {}, "Add a flag\n\n"),
        ("{labels.gone}", {}, "Add a flag\n\n"),
        ("{ Title } {{x}}\r\n{ID} by {agent}  \r\n", {}, "Add a flag {x}\n\nt by claude\n\n"),
        (
            "{title}\n\nRefs: {labels.n}\nSee: {labels.gone}",
            {"n": [1, "{id}"]},
            "Add a flag\n\nRefs: 1, {id}\n",
        ),
        ("{title}\n\nCloses #{labels.issue}", {"issue": 7}, "Add a flag\n\nCloses #7\n\n"),
        ("{title}\n\nCloses #{labels.issue}", {}, "Add a flag\n\n"),
        (
            "{title} [skip ci]\n\nReviewed-by: {labels.r}",
            {"r": "A"},
            "Add a flag [skip ci]\n\nReviewed-by: A\n",
        ),
        ("{typed_title}", {}, "feat: add a flag\n\n"),
        ("{typed_title}", {"type": "Perf"}, "perf: add a flag\n\n"),
    ],
)
def test_a_template_is_filled(template, labels, expected):
    assert above_ours(template, labels=labels) == expected


def test_a_typed_title_takes_the_type_that_is_there():
    assert above_ours("{typed_title}", title="fix(cli)!: Keep it") == "fix(cli)!: Keep it\n\n"
    assert (
        above_ours("{typed_title}", title="API tidy", explanation="docs(api): x") == "docs(api): API tidy\n\n"
    )


@pytest.mark.parametrize(
    ("template", "problem"),
    [
        ("{titel}", 'did you mean "title"'),
        ("{title.__class__}", "stands for nothing"),
        ("{}", "stands for nothing"),
        ("{title", "stray {"),
        (r"{title}\n\n{body}", "double quotes"),
        ("{title}\n\nTreeyard-Task: {id}", "its own trailers"),
    ],
)
def test_a_bad_template_is_refused_with_its_cause(template, problem):
    with pytest.raises(ValidationError, match=re.escape(problem)):
        message(template)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Why.\n\nSigned-off-by: A <a@b>\r\n  * CO-AUTHORED-BY : B <b@c>", "Why."),
        ("So Treeyard-Task: x Treeyard-Contract: y", "So Treeyard Task: x Treeyard Contract: y"),
        ("a\rSigned-off\x00-by: A\nb Co-auth\u200dored-by: B", "a\nb Co authored by: B"),
        ("Fixes #1, closes: a/b#2 and RESOLVED\nGH-3", "Fixes (#1), closes: (a/b#2) and RESOLVED\n(GH-3)"),
        (
            "Closing issue https://x.example/a/b/-/issues/4.",
            "Closing (issue https://x.example/a/b/-/issues/4).",
        ),
        ("Implements AB-12, reopens !5", "Implements (AB-12), reopens (!5)"),
        ("[skip ci] [CI SKIP] [no ci] ***NO_CI***\nskip-checks: true", "(skip ci) (CI SKIP) (no ci) (NO_CI)"),
        ("a\n---\n# ---- >8 ----\ndiff --git a b", "a\n ---\n # ---- >8 ----\n diff --git a b"),
        ("Fix UTF-8 in prefixes #1; sort-by: x, a[skip]", "Fix UTF-8 in prefixes #1; sort-by: x, a[skip]"),
    ],
)
def test_text_is_made_inert_and_still_reads(text, expected):
    assert inert(text) == expected


def test_no_mix_of_values_forges_a_trailer_closes_an_issue_or_skips_ci():
    pieces = [
        *("Signed-", "off-by", "Signed-off-by", "Co-authored-by", "Treeyard-", "Task", "Treeyard-Task", ":", ": x"),
        *("fix", "es", "Closes", " ", "#", "1", "#1", "[skip", " ci]", "[", "]", "\n", "\n\n", "\r", "\0", "\x1b[m"),
        *("---", "Key: value", "\u200b"),
    ]  # fmt: skip
    acts = re.compile(
        r"(signed-off-by|co-authored-by|treeyard-task)[ \t]*:|\b(fix(es)?|closes):?\s+#\d|\[skip ci\]|^---",
        re.IGNORECASE | re.MULTILINE,
    )
    templates = [
        None,
        "fix: {title}",
        "{labels.a}{labels.b}\n\n{labels.b}: {title}",
        "{title}\n\n{body}{labels.a}",
    ]
    chance = random.Random(1)
    for _ in range(400):
        title, body, a, b = ("".join(chance.choices(pieces, k=chance.randint(1, 5))) for _ in range(4))
        made = message(chance.choice(templates), title=title, explanation=body, labels={"a": a, "b": b})
        text, _, trailers = made.rpartition("\n\n")
        assert (acts.search(text), trailers) == (None, f"{OURS}\n"), made


def test_git_finds_only_the_templates_trailers_and_ours(tmp_path):
    made = message(
        "{title}\n\n{body}\n\nRefs: {labels.n}",
        title="--- x",
        explanation="a\n---\n\nAcked: B",
        labels={"n": "1\nSigned-off-by: A"},
    )
    assert git(tmp_path, "interpret-trailers", "--parse", stdin=made) == f"Refs: 1 Signed off by: A\n{OURS}"


def test_the_agents_commits_are_the_body_less_what_repeats_the_title():
    assert from_commits(["Add a flag.\n\nWhy.\n", "Add a flag\n", ""], ["Add a flag"]) == "Why."
    assert from_commits(["One\n\nWhy.\n", "Two\n", "Two\n"], ["Title"]) == "* One\n\nWhy.\n\n* Two"
    assert len(from_commits(["word " * 9000], ["Title"])) <= LONGEST_BODY + 4


def test_a_last_message_is_cut_to_its_first_prose():
    said = (
        f"## Summary\n\nI added **a flag**.\n\n```sh\nrun\n\nit\n```\n\n- {'word ' * 16}\n\n"
        "Let me know if you want more.\n\nThe results:\n\n| a | b |\n|---|---|\n"
    )
    assert from_last_message(said, is_output=False) == f"I added a flag.\n\n-{' word' * 14}\n  word word"
    long = from_last_message("One sentence here. " * 200, is_output=False)
    assert (len(long) <= LONGEST_SUMMARY, long[-5:]) == (True, "here.")
    assert from_last_message("noise\n\nAdded it.", is_output=True) == "Added it."


@pytest.mark.parametrize("hidden", ["\U000e0020", "\u034f", "\u061c", "\u180e", "\ufe0f"])
def test_no_invisible_character_lets_a_sign_off_through(hidden):
    flag = "\U0001f3f4\U000e0067\U000e0062\U000e007f \u2714\ufe0f"
    assert inert(f"Done {flag}\n\nSigned-off{hidden}-by: Ann <ann@example.invalid>") == f"Done {flag}"
