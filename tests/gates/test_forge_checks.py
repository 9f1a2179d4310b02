"""What a commit's checks come to, which files say what CI runs, and the config of a `checks` gate."""

import re

import pytest
from pydantic import ValidationError

from tests.support.repos import make_repo
from treeyard.forges.protocol import Check
from treeyard.gates.ci_files import CiFiles
from treeyard.gates.forge_checks import current, standing
from treeyard.git.repository import Repository
from treeyard.settings import RepoSettings, Settings
from treeyard.settings.changes import sort_changes
from treeyard_queue.model import first_problem

ON_FORGE = {"url": "https://forge.invalid/team/app.git", "forge": {"kind": "gitea"}, "gates": {}}


def checks(text):
    rows = enumerate(word.split("=") for word in text.split())
    return [Check(name.rstrip("?"), state, str(n), optional=name.endswith("?")) for n, (name, state) in rows]


@pytest.mark.parametrize(
    ("reported", "state"),
    [
        ("", "missing"),
        ("a=passed other=passed", "missing"),
        ("a=passed b=pending", "pending"),
        ("a=passed b=passed other=failed", "passed"),
        ("a=passed b=passed b=failed", "failed"),
        ("a=failed", "failed"),
        ("a=passed b?=failed", "failed"),
        ("a=passed b=skipped other?=failed", "passed"),
        ("a=passed b=skipped needed=failed", "failed"),
        ("a=skipped b=skipped", "skipped"),
        ("a=passed b=cancelled", "cancelled"),
        ("a=pending b=cancelled sibling=failed", "failed"),
    ],
)
def test_only_named_checks_that_ran_and_passed_make_a_pass(reported, state):
    assert standing(["a", "b"], checks(reported)).state == state


def test_an_earlier_result_gives_way_to_this_runs():
    old_a, old_b, old_c, new_a = found = checks("a=passed b=passed c=failed a=pending")
    assert current(found, {old_a.id, old_b.id, old_c.id}, ["passed"]) == [old_b, new_a]


def test_what_ci_runs_is_found_through_includes_actions_and_scripts(tmp_path):
    files = {
        ".gitlab-ci.yml": "include:\n  - local: /ci/*.yml\ncache: {key: pnpm-lock.yaml}\n# notes.sh\nx: '**/*.yml'",
        "ci/jobs.yml": "include: deep/more.yaml\nt: {script: [go test ./..., sh tools/test.sh, ./gradlew check]}",
        "deep/more.yaml": "",
        ".gitea/workflows/ci.yml": "steps:\n  - uses: ./tools/setup\n    working-directory: ./web",
    }
    runs = [
        *files,
        "ci/new.yml",
        "tools/test.sh",
        "gradlew",
        "tools/setup/index.js",
        ".Woodpecker/x",
        ".github",
    ]
    others = ["pnpm-lock.yaml", "notes.sh", "web/app.js", "src/data.yml", ".github/CODEOWNERS", "tools/x.sh"]
    assert CiFiles(Repository(make_repo(tmp_path, files)), "main").among([*runs, *others]) == runs


@pytest.mark.parametrize(
    ("repo", "problem"),
    [
        ({"gates": {"ci": {"checks": ["a"]}}}, "gates.ci .*under sweep_gates"),
        ({"forge": None, "sweep_gates": {"ci": {"checks": "a"}}}, "needs a forge"),
        ({"sweep_gates": {"ci": {"checks": []}}}, "sweep_gates.ci.checks .*at least 1"),
        ({"sweep_gates": {"ci": {"checks": [" "]}}}, "sweep_gates.ci.checks .*not empty"),
        ({"sweep_gates": {"ci": {"checks": "a", "command": "x"}}}, "sweep_gates.ci.command unknown key"),
        ({"sweep_gates": {"ci": {"command": "x", "timeout": "soon"}}}, "sweep_gates.ci.timeout "),
        (
            {"sweep_gates": {"ci": {"checks": "a"}}, "commit": {"template": "{title} [skip ci]"}},
            "keep CI from",
        ),
    ],
)
def test_a_bad_gate_is_refused_with_its_cause(repo, problem):
    with pytest.raises(ValidationError) as caught:
        RepoSettings.model_validate(ON_FORGE | repo)
    assert re.search(problem, " ".join(first_problem(caught.value)))


def test_ci_is_not_brought_in_unasked_but_a_further_check_holds_at_once():
    def settings(*names):
        gates = {"ci": {" Checks": names}} if names else {}
        return Settings.model_validate({"repos": {"app": ON_FORGE | {"sweep_gates": gates}}})

    def outcome(old, new):
        changes = sort_changes(old, new)
        return bool(changes.safe), bool(changes.held)

    assert outcome(settings(), settings("a")) == (False, True)
    assert outcome(settings("a"), settings("a", " b ")) == (True, False)
    assert outcome(settings("a", "b"), settings("a")) == (False, False)
