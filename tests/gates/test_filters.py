"""Nothing is stored without the filter that its path has."""

import shutil
import subprocess

import pytest

from tests.support.needs import need
from tests.support.repos import commit, git, make_repo, write
from treeyard.gates.filters import Filters
from treeyard.git.conventions import Conventions
from treeyard.git.objects import changes_between
from treeyard.git.repository import Repository
from treeyard.git.rule_files import ATTRIBUTES, rule_files

RULES = "[attr]sealed filter=crypt\nvault/** filter=crypt\n*.key sealed\n*.ipynb filter=strip\n"
FILES = {
    ATTRIBUTES: RULES,
    "vault/old": "cipher\n",
    "deep/.gitattributes": "* filter=crypt\n",
    "plain": "p\n",
}


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    repo = make_repo(tmp_path_factory.mktemp("filters"), FILES)
    write(repo, {".git/info/attributes": "*.mine filter=own\n"})
    return repo


@pytest.mark.parametrize(
    ("change", "refused"),
    [
        ({"vault/new": "x", "vault/old": "y", "plain": "z"}, ["vault/new", "vault/old"]),
        ({"a.key": "x", "deep/er/a": "x", "a.mine": "x"}, ["a.key", "a.mine", "deep/er/a"]),
        ({"plain": None, "vault/plain": "p\n"}, ["vault/plain"]),
        ({"vault/old": None, "old": "cipher\n"}, ["old"]),
        ({"vault/old": None, "vault/moved": "cipher\n", "a.ipynb": "x"}, []),
        ({ATTRIBUTES: None, "vault/new": "x"}, [ATTRIBUTES, "vault/new"]),
        ({ATTRIBUTES: RULES.replace("*.key", "# *.key")}, [ATTRIBUTES]),
        ({ATTRIBUTES: RULES + "plain filter=crypt\n"}, [ATTRIBUTES]),
        ({"sub/.gitattributes": "later.key\t!filter\r\n"}, ["sub/.gitattributes"]),
        ({ATTRIBUTES: f"# About a filter\n*.sh eol=lf\n{RULES}"}, []),
    ],
)
def test_what_would_go_without_its_filter_is_found(repo, tmp_path, change, refused):
    git(repo, "checkout", "-q", "--detach", "main")
    bare = Repository(repo / ".git", env={"GIT_DIR": str(repo / ".git")})
    changes = changes_between(bare, "main", commit(repo, change))
    rules = rule_files(bare, "main", change, ATTRIBUTES)
    assert (
        Filters(Conventions.of(repo, tmp_path / "memory"), ["strip"]).bypassed(bare, rules, changes)
        == refused
    )


@pytest.mark.slow
def test_a_filter_that_the_target_gains_stops_a_change_that_was_ready(make_inline_yard):
    yard = make_inline_yard(repo={"optional_filters": ["strip"]})
    yard.add("late", "echo clear > a.key", max_rounds=1)
    yard.add("other", "touch other.ipynb")
    assert yard.run_task()
    commit(yard.checkout, {ATTRIBUTES: RULES})
    assert yard.wait("late").reason.code == "filtered_path"
    assert yard.wait("other").state == "landed"
    assert "a.key" not in yard.files()


@pytest.mark.slow
def test_git_crypt_never_sees_a_secret_stored_in_the_clear(make_inline_yard):
    need(shutil.which("git-crypt"), "git-crypt")
    yard = make_inline_yard(repo={"merge": "no-ff"})
    subprocess.run(["git-crypt", "init"], cwd=yard.checkout, check=True, capture_output=True)
    commit(yard.checkout, {ATTRIBUTES: "vault/** filter=git-crypt diff=git-crypt\n", "vault/old": "first\n"})
    secret = "printf %s-%s in clear"
    refused = {
        "new": f"{secret} > vault/new",
        "edit": f"{secret} >> vault/old",
        "unhook": f"rm .gitattributes; {secret} > vault/new",
    }
    for name, script in refused.items():
        assert yard.run(name, script, max_rounds=1).reason.code == "filtered_path"
    undone = (
        f"{secret} > vault/new; git add .; git commit -qm a; rm vault/new; mv vault/old vault/moved; touch a"
    )
    assert yard.run("other", undone, max_rounds=1).state == "landed"

    assert (yard.checkout / "vault/moved").read_text() == "first\n"
    assert git(yard.checkout, "status", "--porcelain") == ""
    (mirror,) = yard.settings.state.mirrors.glob("*.git")
    for folder in (yard.checkout, mirror):
        stored = subprocess.check_output(["git", "cat-file", "--batch", "--batch-all-objects"], cwd=folder)
        assert b"GITCRYPT" in stored
        assert b"in-clear" not in stored
