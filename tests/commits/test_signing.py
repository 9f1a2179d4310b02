"""Signatures, with real keys: what is gated is what is signed, and nothing lands unsigned."""

import shutil
import subprocess
import tempfile
import time

import pytest

from tests.support.repos import commit, git
from treeyard.git import signing
from treeyard.settings import Settings
from treeyard.settings.changes import sort_changes

slow = pytest.mark.slow
WHO = "Test <test@example.invalid>"


@pytest.fixture
def key(request, tmp_path, monkeypatch):
    """The git config that signs and verifies with a new key."""
    if getattr(request, "param", "ssh") == "ssh":
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
        (tmp_path / "signers").write_text(f"test@example.invalid {(tmp_path / 'key.pub').read_text()}")
        yield {
            "gpg.format": "ssh",
            "user.signingKey": tmp_path / "key",
            "gpg.ssh.allowedSignersFile": tmp_path / "signers",
        }
        return
    # The path of the agent's socket must be short.
    monkeypatch.setenv("GNUPGHOME", home := tempfile.mkdtemp())
    new = ["gpg", "--batch", "--passphrase", "", "--quick-generate-key", WHO, "ed25519"]
    subprocess.run(new, check=True, capture_output=True)
    yield {}
    subprocess.run(["gpgconf", "--kill", "all"], check=True)
    shutil.rmtree(home, ignore_errors=True)


@pytest.fixture
def make(key, make_inline_yard):
    def make(check="true", sign_off=False, **repo):
        yard = make_inline_yard(bare=True, repo={"commit": {"sign": True, "sign_off": sign_off}, **repo})
        yard.config["repos"]["app"]["gates"] = {"test": f"git rev-parse HEAD >> {yard.shared}/runs; {check}"}
        yard.save()
        for name, value in key.items():
            git(yard.target, "config", name, value)
        yard.base = git(yard.target, "rev-parse", "main")
        return yard

    return make


def gated(yard):
    return (yard.shared / "runs").read_text().split()


def signatures(yard):
    return git(yard.target, "log", "--format=%G?", "main", f"^{yard.base}").split()


@pytest.mark.parametrize("key", ["ssh", pytest.param("gpg", marks=slow)], indirect=True)
def test_a_lone_task_is_gated_once_as_the_signed_commit_and_no_sandbox_has_the_key(make, key, tmp_path):
    yard = make(f'test ! -e {tmp_path}/key && test -z "$GNUPGHOME$SSH_AUTH_SOCK"')
    yard.add("t", "touch a")
    yard.run_task()
    time.sleep(0 if key else 1.1)  # A GPG signature holds the second in which it was made.
    assert gated(yard) == [yard.wait("t").commit]
    assert signatures(yard) == ["G"]


@slow
@pytest.mark.parametrize("key", ["gpg"], indirect=True)
def test_every_commit_of_a_train_with_a_bad_task_is_signed_and_its_tip_was_gated(make):
    yard = make(sweep_gates={"late": "test ! -e c"})
    for name in "abcd":
        yard.add(name, f"touch {name}", max_rounds=1)
        yard.run_task()
    assert [yard.wait(name).state for name in "abdc"] == ["landed"] * 3 + ["failed"]
    assert signatures(yard) == ["G"] * 3
    assert git(yard.target, "rev-parse", "main") in gated(yard)


@slow
def test_under_no_ff_the_agents_commits_are_signed_and_signed_off_too(make):
    yard = make(merge="no-ff", sign_off=True)
    task = yard.run("t", "touch a; git add a; git commit -qm First; touch b")
    assert (signatures(yard), gated(yard)) == (["G"] * 3, [task.commit])
    shape = "--format=%an <%ae>|%(trailers:key=Signed-off-by,valueonly,separator=%x2C)"
    assert git(yard.target, "log", shape, "main", f"^{yard.base}").splitlines() == [f"{WHO}|{WHO}"] * 3


@slow
@pytest.mark.parametrize("fault", ["no key", "a prompt"])
def test_a_signing_failure_blocks_and_blames_no_task(make, tmp_path, monkeypatch, fault):
    yard = make()
    if fault == "no key":
        git(yard.target, "config", "user.signingKey", tmp_path / "missing")
    else:
        monkeypatch.setattr(signing, "TIMEOUT", 0.3)
        commit(yard.checkout, {"hang": "#!/bin/sh\nsleep 60\n"})
        git(yard.target, "config", "gpg.ssh.program", yard.checkout / "hang")
    yard.add("t", "touch a")
    assert yard.wait_for_reason("t", "signing_failed").state == "merging"
    assert signatures(yard) == []
    monkeypatch.setattr(signing, "TIMEOUT", 60)
    git(yard.target, "config", "user.signingKey", tmp_path / "key")
    git(yard.target, "config", "gpg.ssh.program", "ssh-keygen")
    assert (yard.wait("t").round, signatures(yard)) == (1, ["G"])


@slow
def test_nothing_is_signed_before_it_is_approved(make):
    yard = make(land="approve")
    yard.add("t", "touch a")
    yard.wait("t", "review")
    assert not list(yard.home.glob("mirrors/*/signed"))
    yard.client.approve("t")
    assert (yard.wait("t").state, signatures(yard)) == ("landed", ["G"])


@slow
def test_a_remote_that_wants_every_ref_signed_takes_the_candidate_too(make):
    yard = make(sign_off=True)
    hook = yard.target / "hooks" / "update"
    hook.parent.mkdir(exist_ok=True)
    rule = 'git verify-commit "$3" && git log -1 "$3" | grep -q Signed-off-by'
    hook.write_text(f'#!/bin/sh\ncase "$3" in *[!0]*) {rule} ;; esac\n')
    hook.chmod(0o755)
    assert (yard.run("t", "touch a").state, signatures(yard)) == ("landed", ["G"])


@pytest.mark.parametrize(
    ("before", "after", "held"),
    [
        ({}, {"sign": True}, True),
        ({}, {"sign_off": True}, True),
        ({"sign": True}, {}, False),
        ({}, {"template": "{id}"}, False),
    ],
)
def test_no_commit_key_changes_unasked_and_one_that_asks_for_more_holds_landings(before, after, held):
    old, new = (
        Settings.model_validate({"repos": {"app": {"gates": {}, "commit": c}}}) for c in (before, after)
    )
    changes = sort_changes(old, new)
    assert (changes.safe, len(changes.waiting), bool(changes.held)) == ((), 1, held)
