"""Finding a person's checkout, and what git runs there. A git that fails has not said "there is none"."""

import os
import shutil

import pytest

from tests.support.repos import git, write
from treeyard.base.faults import Transient
from treeyard.gates.scope import protected_patterns
from treeyard.git import file_moves
from treeyard.git.advance import Advance
from treeyard.git.user_checkout import UserCheckout
from treeyard.git.user_config import identity_env


@pytest.fixture
def fail_git(tmp_path, monkeypatch):
    """From then on, a git whose arguments match the pattern fails."""

    def fail(pattern):
        refusal = f'case "$*" in {pattern}) echo "fatal: out of memory" >&2; exit 128 ;; esac'
        write(tmp_path, {"bin/git": f'#!/bin/sh\n{refusal}\nexec {shutil.which("git")} "$@"\n'})
        monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    return fail


@pytest.mark.parametrize(
    ("pattern", "ask"),
    [
        ("worktree*", lambda context: UserCheckout.of_target(context.mirror)),
        ("*--git-path*", lambda context: protected_patterns(context.settings, context.repo)),
        ("*--get-regexp*", lambda context: identity_env(context.mirror)),
    ],
    ids=["the checkout", "what it runs", "the operator's name"],
)
def test_a_git_that_fails_gives_no_answer(make_harness, fail_git, pattern, ask):
    context = make_harness(bare=False).context
    fail_git(pattern)
    with pytest.raises(Transient, match="out of memory"):
        ask(context)


def test_a_half_moved_checkout_is_not_forgotten_while_git_fails(
    make_harness, fail_git, monkeypatch, tmp_path
):
    harness = make_harness({"a": "old\n"}, bare=False)
    harness.ready("one", {"a": "new\n"})
    program = (
        f"import runpy, sys\nrunpy.run_path({file_moves.__file__!r})['apply'](*sys.argv[1:])\nsys.exit(1)"
    )
    write(tmp_path, {"dies.py": program})
    with monkeypatch.context() as patch:
        patch.setattr(file_moves, "__file__", str(tmp_path / "dies.py"))
        patch.setattr(Advance, "_conclude", lambda _: None)
        harness.sweep()
    checkout, path = UserCheckout.of_target(harness.context.mirror), os.environ["PATH"]
    assert (harness.origin / "a").read_text() == "new\n"

    fail_git("rev-parse*HEAD")
    with pytest.raises(Transient, match="out of memory"):
        checkout.recover()
    monkeypatch.setenv("PATH", path)
    checkout.recover()
    assert (harness.origin / "a").read_text() == "old\n"


def test_an_agents_hook_is_not_run_in_a_worktree_of_a_bare_repo(harness, tmp_path):
    git(harness.origin, "worktree", "add", "-q", tmp_path / "mine", "main")
    git(harness.origin, "config", "core.hooksPath", ".githooks")
    harness.ready("one", {".githooks/reference-transaction": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
    harness.sweep()
    assert not (tmp_path / "ran").exists()
    assert harness.state("one")[1] == "protected_path"


def test_a_bare_repo_has_no_checkout_where_git_will_not_look_for_one_unasked(harness, monkeypatch, tmp_path):
    write(tmp_path, {"config": "[safe]\nbareRepository = explicit\n"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    assert UserCheckout.of_target(harness.context.mirror) is None
    git(harness.origin, "worktree", "add", "-q", tmp_path / "mine", "main")
    assert UserCheckout.of_target(harness.context.mirror).path == tmp_path / "mine"
