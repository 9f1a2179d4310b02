"""The built-in checks, on commits in a plain repo."""

from pathlib import Path

import pytest

from tests.support.repos import commit, git, make_repo
from treeyard.base.faults import WorkFailed
from treeyard.gates import contents
from treeyard.gates.checks import Rules, check_change, history_is_clean
from treeyard.gates.filters import Filters
from treeyard.git.conventions import Conventions
from treeyard.git.objects import changes_between
from treeyard.git.repository import Repository

SECRET = "sk-4f9a01c2d4e5"
FILTERS = Filters(Conventions(Path("/"), None, {"core.attributesfile": "/dev/null"}), optional=())
RULES = Rules(allow=(), protected=(), secrets=(SECRET,), installed=frozenset(), filters=FILTERS)


@pytest.fixture
def repo(tmp_path):
    make_repo(tmp_path)
    git(tmp_path, "switch", "-qc", "work")
    return tmp_path


def check(repo, files):
    repository, tip = Repository(repo), commit(repo, files)
    check_change(repository, "main", changes_between(repository, "main", tip), RULES)


def refusal(repo, files):
    with pytest.raises(WorkFailed) as caught:
        check(repo, files)
    return caught.value


def history_may_be_kept(repo):
    base, tip = git(repo, "rev-parse", "main", "HEAD").split()
    return history_is_clean(Repository(repo), base, tip, RULES)


def test_a_file_over_the_size_limit_is_refused(repo, monkeypatch):
    monkeypatch.setattr(contents, "MAX_FILE_BYTES", 100)
    check(repo, {"data": "x" * 100})
    assert refusal(repo, {"data": "x" * 101}).code == "file_too_large"


def test_an_lfs_pointer_is_refused_but_a_mention_of_one_is_not(repo):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
    check(repo, {"notes": f"A pointer looks like this:\n{pointer}"})
    assert refusal(repo, {"a.png": pointer}).code == "unsupported_change"


def test_a_secret_in_a_files_name_is_refused_and_not_repeated(repo):
    refused = refusal(repo, {f"cache/{SECRET}.json": "{}"})
    assert refused.code == "secret"
    assert "cache/***.json" in refused.message
    assert "cache/***.json" in refused.feedback


def test_the_agents_commits_are_not_kept_if_a_message_holds_a_secret(repo):
    commit(repo, {"a": ""}, "Add a")
    assert history_may_be_kept(repo)
    commit(repo, {"b": ""}, f"Add b, tried with {SECRET}")
    assert not history_may_be_kept(repo)
