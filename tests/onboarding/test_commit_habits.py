"""What `init` and `doctor` make of a repo's history."""

import subprocess

import pytest

from tests.support.repos import commit, git, make_repo
from treeyard.settings import load_settings
from treeyard.settings.commit import CommitSettings


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.chdir(made := make_repo(tmp_path / "app"))
    return made


def add_signed_commits(repo, count=3):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", repo.parent / "key"], check=True)
    git(repo, "config", "gpg.format", "ssh")
    for _ in range(count):
        git(repo, "commit", "-q", "--allow-empty", f"-S{repo.parent / 'key'}", "-m", "Signed")


def written(treeyard):
    treeyard("init")
    return load_settings().repos["app"].commit


def test_sign_offs_and_typed_subjects_are_followed(treeyard, repo):
    for subject in ("fix: one", "feat(cli)!: two", "docs: three"):
        commit(repo, {}, f"{subject}\n\nSigned-off-by: Test <test@example.invalid>")
    assert written(treeyard) == CommitSettings(template="{typed_title}\n\n{body}", sign_off=True)


def test_a_habit_of_a_few_is_not(treeyard, repo):
    for message in ("fix: one\n\nSigned-off-by: Test <test@example.invalid>", "Two", "Three"):
        commit(repo, {}, message)
    assert written(treeyard) == CommitSettings()


@pytest.mark.slow
def test_a_signed_history_turns_on_signing_only_with_a_key(treeyard, repo):
    add_signed_commits(repo)
    assert "no signing key" in treeyard("init", "--dry-run").err
    git(repo, "config", "user.signingKey", repo.parent / "key")
    assert written(treeyard).sign


@pytest.mark.slow
def test_doctor_tries_the_key(make_inline_yard):
    yard = make_inline_yard()
    add_signed_commits(yard.checkout)

    def said():
        return yard.cli("doctor", status=None).stdout

    assert "The history is signed, and Treeyard's commits will not be." in said()
    yard.config["repos"]["app"]["commit"] = {"sign": True}
    yard.save()
    assert "Git cannot sign as Test" in said()
    git(yard.checkout, "config", "user.signingKey", yard.checkout.parent / "key")
    assert "git can sign as Test" in said()
