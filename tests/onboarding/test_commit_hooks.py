"""Commit hooks become gates, and those that do not are named."""

import json
import tomllib

import pytest

from tests.onboarding.samples import package, project, recipe
from tests.support.repos import git, make_repo, write
from treeyard.onboarding.commit_hooks.find import runners_of, uncovered, with_hooks

GUARD = "#!/bin/sh\n! git diff --cached | grep DO-NOT-COMMIT\n"
LOCAL = "- repo: local\n  hooks:\n  - {id: guard, name: guard, entry: DO-NOT-COMMIT, language: pygrep}\n"
REMOTE = """\
- repo: https://example.com/pre-commit/mirrors-mypy
  rev: 0123abc  # frozen: v1.10.0
  hooks:
  - {id: mypy, files: ^src/, additional_dependencies: [types-six]}
- repo: https://example.com/our/hooks
  rev: v1.0
  hooks:
  - id: ours
  - {id: slow, stages: [manual]}
"""
CONFIG = ".pre-commit-config.yaml"


def proposed(files):
    return with_hooks(recipe(files), project(files), runners_of(project(files), None))


def missed(files, *commands):
    return [hook.name for hook in uncovered(project(files), runners_of(project(files), None), commands)]


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({".husky/pre-commit": "npx lint-staged\n"}, "sh -e .husky/pre-commit"),
        ({".githooks/pre-commit": "#!/usr/bin/env bash\nmake lint\n"}, "bash ./.githooks/pre-commit"),
        ({"lefthook.yml": "pre-commit:\n  commands: {a: {run: b}}\n"}, "lefthook run pre-commit"),
        (
            {"package.json": package("a", **{"simple-git-hooks": {"pre-commit": "nano-staged"}})},
            "nano-staged",
        ),
        ({CONFIG: f"repos:\n{LOCAL}"}, "pre-commit run --show-diff-on-failure"),
    ],
)
def test_each_tools_hook_becomes_a_gate_that_sees_the_change_staged(files, command):
    found = proposed(files)
    assert [found.gates[name].endswith(command) for name in found.staged] == [True]
    assert set(files) <= set(found.review)
    assert (found.left_out, missed(files, *found.gates.values())) == ([], [])
    assert missed(files, "make test")


def test_a_hook_that_only_repeats_a_gate_adds_none():
    files = {"package.json": package("a", {"test": "jest"}), ".husky/pre-commit": "# Ours\nnpm test\n"}
    assert (list(proposed(files).gates), proposed(files).left_out) == (["test"], [])
    assert missed(files, "npm test:unit") == [".husky/pre-commit"]


def test_a_remote_hook_comes_from_pypi_at_its_rev_and_one_that_cannot_is_named():
    files = {CONFIG: f"repos:\n{LOCAL}{REMOTE}"}
    found = proposed(files)
    assert json.dumps(["mypy==1.10.0", "types-six"]) in found.setup_command
    assert "example.com" not in found.setup_command
    assert [line.partition(":")[0] for line in found.left_out] == ["pre-commit's ours"]
    newer = {CONFIG: files[CONFIG].replace("v1.10.0", "v1.11.0")}
    assert missed(newer, found.setup_command, *found.gates.values()) == [
        "pre-commit's mypy",
        "pre-commit's ours",
    ]


@pytest.mark.parametrize(
    ("gate", "count"),
    [("pre-commit run --all-files", 0), ("make lint", 0), ("pre-commit run guard", 2), ("make test", 3)],
)
def test_pre_commit_counts_as_run_directly_or_through_a_makefile(gate, count):
    makefile = "lint: hooks\nhooks:\n\tuv run pre-commit run -a\ntest:\n\tpytest\n"
    assert len(missed({CONFIG: f"repos:\n{LOCAL}{REMOTE}", "Makefile": makefile}, gate)) == count


def test_init_follows_hooks_path_and_names_what_cannot_be_a_gate(treeyard, tmp_path):
    make_repo(tmp_path, {"tools/git/pre-commit": GUARD, "tools/git/commit-msg": "#!/bin/sh\ngrep : $1\n"})
    git(tmp_path, "config", "core.hooksPath", "tools/git")
    said = treeyard("init", "--json").json
    gate = tomllib.loads(said["config"])["repos"][said["repo"]]["gates"]["pre-commit"]
    assert gate == {"command": "/bin/sh ./tools/git/pre-commit", "staged": True}
    assert [line.partition(":")[0] for line in said["left_out"]] == ["tools/git/commit-msg"]


def test_a_hook_that_is_not_committed_is_named_but_that_of_git_lfs_is_not(treeyard, tmp_path):
    make_repo(tmp_path)
    write(
        tmp_path,
        {".git/hooks/pre-commit": GUARD, ".git/hooks/pre-push": '#!/bin/sh\ngit lfs pre-push "$@"\n'},
    )
    (line,) = treeyard("init", "--json").json["left_out"]
    assert ".git/hooks/pre-commit: it is not committed" in line


@pytest.mark.slow
def test_a_staged_gate_sees_the_whole_change_and_lets_no_unformatted_file_land(make_inline_yard):
    hook = f"{GUARD}[ $? = 0 ] || exit 1\ngit diff --cached --name-only | xargs -r sed -i 's/ *$//'; git add -u\n"
    yard = make_inline_yard({"hook": hook}, gates={"hook": {"command": "./hook", "staged": True}})
    in_two_commits = "echo DO-NOT-COMMIT > a; git add a; git commit -qm a; echo fine > b"
    assert "+DO-NOT-COMMIT" in yard.run("refused", in_two_commits, max_rounds=1).reason.message
    assert "changed these files" in yard.run("untidy", "echo 'x  ' > a", max_rounds=1).reason.message
    assert yard.run("tidy", "echo x > a").state == "landed"
    assert yard.landed() == ["tidy"]


def test_a_config_in_which_no_hook_can_be_read_is_named():
    assert proposed({CONFIG: f"Repos:\n{LOCAL}"}).left_out == [f"{CONFIG}: no hook could be read from it"]
