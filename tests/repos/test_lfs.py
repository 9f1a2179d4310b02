"""Git LFS, with the real git-lfs."""

import hashlib
import os
import shutil

import pytest

from tests.support.lfs_server import lfs_server
from tests.support.repos import commit, git
from treeyard.gates import contents

RULE = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}
GATES = {"real": "! grep -r --include=*.bin 'oid sha256' . && grep -q picture art/a.bin"}
AGENT = {"script": {"command": 'sh -e "$TREEYARD_PROMPT_FILE"', "env": ["AGENT_KEY"]}}


def oid(text):
    return hashlib.sha256(text.encode()).hexdigest()


def pointer(text):
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid(text)}\nsize {len(text)}\n"


def stored_in(folder):
    return {file.read_text() for file in folder.glob("**/lfs/objects/*/*/*") if file.is_file()}


@pytest.fixture
def server():
    with lfs_server() as server:
        server.objects[oid("picture\n")] = b"picture\n"
        yield server


@pytest.fixture
def make_served(make_inline_yard, server):
    def make(files=None, **config):
        served = {".lfsconfig": f"[lfs]\nurl = {server.url}\n", "art/a.bin": pointer("picture\n")}
        how = {"bare": True, "gates": GATES, "agents": AGENT, "env": {"AGENT_KEY": "sk-very-secret"}}
        return make_inline_yard(RULE | served | (files or {}), **how | config)

    return make


@pytest.mark.slow
def test_real_content_is_worked_on_and_reaches_the_server_with_the_candidate(make_served, server, tmp_path):
    server.login = "ann:pass"
    (tmp_path / "config").write_text('[credential]\nhelper = "!echo username=ann; echo password=pass; :"\n')
    yard = make_served(env={"GIT_CONFIG_GLOBAL": str(tmp_path / "config"), "AGENT_KEY": "sk-very-secret"})
    yard.add("one", 'test -z "$(git status -s)"; git lfs pull; echo more >> art/a.bin; echo new > b.bin')
    yard.run_task()
    assert yard.client.get("one").state == "merging", yard.log("one")
    assert set(server.objects.values()) == {b"picture\n", b"picture\nmore\n", b"new\n"}
    del server.objects[oid("new\n")]
    assert yard.wait("one").state == "landed"
    assert yard.show("art/a.bin") + "\n" == pointer("picture\nmore\n")
    assert (server.objects[oid("new\n")], server.downloads) == (b"new\n", 1)


@pytest.mark.slow
@pytest.mark.parametrize("bare", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_repo_on_this_host_is_given_the_objects(make_inline_yard, bare):
    yard = make_inline_yard(RULE, gates=GATES, bare=bare)
    git(yard.checkout, "lfs", "install", "--local")
    commit(yard.checkout, {"art/a.bin": "picture\n"})
    if bare:
        git(yard.checkout, "push", "-q", f"file://{yard.target}", "main")
        yard.config["repos"]["app"]["url"] = f"file://{yard.target}"
        yard.save()
    assert yard.run("one", "echo more >> art/a.bin").state == "landed", yard.log("one")
    assert "picture\nmore\n" in stored_in(yard.target)
    if bare:
        git(yard.checkout, "pull", "-q", "origin", "main")
    assert (yard.checkout / "art/a.bin").read_text() == "picture\nmore\n"
    assert git(yard.checkout, "status", "--short") == ""


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("echo $AGENT_KEY > b.bin", "secret"),
        pytest.param("seq 1000 > b.bin", "file_too_large", marks=pytest.mark.slow),
        pytest.param(f"printf '{pointer('nowhere')}' > b.bin", "unsupported_change", marks=pytest.mark.slow),
        pytest.param("echo x > b.bin; echo '[lfs]' > .lfsconfig", "protected_path", marks=pytest.mark.slow),
        pytest.param(
            "echo x > b.bin; git add b.bin; for f in $(find ../git/lfs/objects -type f); do echo y > $f; done;"
            "touch -d 2020-01-01 b.bin; git update-index --refresh",
            "unsupported_change",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_refused_content_reaches_neither_the_store_nor_the_server(
    make_served, server, monkeypatch, script, code
):
    monkeypatch.setattr(contents, "MAX_LFS_BYTES", 1000)
    yard = make_served()
    task = yard.run("one", script, max_rounds=1)
    assert (task.state, task.reason.code) == ("failed", code)
    assert stored_in(yard.home / "mirrors") == {"picture\n"}
    assert list(server.objects.values()) == [b"picture\n"]


@pytest.mark.slow
@pytest.mark.parametrize("first", ["draft", "sk-very-secret"])
def test_kept_commits_bring_their_objects_if_those_pass(make_served, server, first):
    yard = make_served(repo={"merge": "no-ff"})
    script = f"echo {first} > b.bin; git add b.bin; git commit -qm first; echo final > b.bin"
    assert yard.run("one", script).state == "landed"
    assert set(server.objects.values()) == {b"picture\n", b"final\n", *[b"draft\n"] * (first == "draft")}


@pytest.mark.slow
def test_a_missing_object_a_full_server_and_a_missing_git_lfs_are_named(make_served, server, tmp_path):
    yard = make_served({"art/lost.bin": pointer("lost\n"), "sample.txt": pointer("only a sample")})
    yard.add("one", "echo new > b.bin")
    assert "art/lost.bin" in yard.wait_for_reason("one", "lfs_unavailable").reason.message

    (tmp_path / "bin").mkdir()
    for program in ("git", "sh", "sync"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    yard.env["PATH"] = str(tmp_path / "bin")
    assert "git-lfs is not installed" in yard.wait_for_reason("one", "missing_program").reason.message

    yard.env["PATH"], server.objects[oid("lost\n")], server.full = os.environ["PATH"], b"lost\n", True
    assert "over quota" in yard.wait_for_reason("one", "lfs_unavailable").reason.message
    assert git(yard.target, "for-each-ref", "refs/treeyard") == ""
    server.full = False
    assert yard.wait("one").state == "landed"


@pytest.mark.slow
def test_a_rebased_task_gets_the_content_that_the_target_gained(make_served, server):
    yard = make_served({"note": "old\n"})
    again = "if [ -e c.bin ]; then cat c.bin b.bin > note; else echo mine > note; echo new > b.bin; fi"
    yard.add("one", again)
    yard.run_task()
    server.objects[oid("theirs\n")] = b"theirs\n"
    commit(yard.checkout, {"note": "theirs\n", "c.bin": pointer("theirs\n")})
    git(yard.checkout, "push", "-q", "origin", "main")
    assert yard.wait("one").state == "landed", yard.log("one")
    assert yard.show("note").split() == ["theirs", "new"]


@pytest.mark.slow
def test_another_host_gates_and_lands_a_candidate_from_the_server_alone(make_served, server):
    yard = make_served(gates={"real": "grep -q new b.bin"})
    yard.add("one", "echo new > b.bin")
    yard.run_task()
    yard.config["home"] = yard.folder / "another-host"
    yard.save()
    assert yard.wait("one").state == "landed"
    assert "new\n" in stored_in(yard.folder / "another-host")


@pytest.mark.slow
def test_a_file_committed_whole_under_an_lfs_rule_is_no_change(make_served):
    yard = make_served({"whole.bin": "whole\n"})
    assert yard.run("one", "touch whole.bin; echo new > note", allow=["note"]).state == "landed"
    assert yard.show("whole.bin") == "whole"


@pytest.mark.parametrize(
    ("script", "stored"),
    [
        (
            "git mv art/a.bin a.txt; git mv plain b.bin",
            {"a.txt": "picture\n", "b.bin": pointer("plain\n")},
        ),
        pytest.param("git lfs track plain", {"plain": pointer("plain\n")}, marks=pytest.mark.slow),
        pytest.param("git lfs untrack '*.bin'", {"art/a.bin": "picture\n"}, marks=pytest.mark.slow),
    ],
    ids=["moved", "rule added", "rule removed"],
)
def test_a_file_that_enters_or_leaves_lfs_unedited_is_stored_by_its_new_rule(make_served, script, stored):
    yard = make_served({"plain": "plain\n", "legacy.bin": "whole\n"}, gates={})
    assert yard.run("one", script).state == "landed", yard.log("one")
    assert {path: yard.show(path) + "\n" for path in stored} == stored
    assert yard.show("legacy.bin") == "whole"
