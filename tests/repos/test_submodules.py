"""Submodules: `app` holds `lib` at vendor/lib, which holds `inner`. Their URLs are relative."""

import shutil

import pytest

from tests.support.repos import commit, git, make_repo
from treeyard.git.submodules import resolve_url

slow = pytest.mark.slow
GATES = {"filled": "grep -q . vendor/lib/file vendor/lib/inner/deep"}


def submodule(folder, *args):
    return git(folder, "-c", "protocol.file.allow=always", "submodule", "-q", *args)


@pytest.fixture
def make_app(make_inline_yard, tmp_path):
    """With `bare`, the host has no checkout to take submodules from, and the operator allows local URLs."""

    def make(*, bare=False, gates=GATES, **config):
        (tmp_path / "config").write_text('[protocol "file"]\nallow = always\n' * bare)
        env = {"GIT_CONFIG_GLOBAL": str(tmp_path / "config")}
        yard = make_inline_yard({"note": "old\n"}, bare=bare, gates=gates, env=env, **config)
        yard.inner = make_repo(yard.folder / "inner", {"deep": "deep\n"})
        yard.lib = make_repo(yard.folder / "lib", {"file": "one\n", "dropped": "x\n", ".gitignore": "*.o\n"})
        submodule(yard.lib, "add", "../inner")
        yard.first = commit(yard.lib, {})
        git(yard.lib, "tag", "-a", "v1", "-m", "v1")
        submodule(yard.checkout, "add", "../lib", "vendor/lib")
        submodule(yard.checkout, "update", "--init", "--recursive")
        publish(yard, {})
        return yard

    return make


def publish(yard, files):
    commit(yard.checkout, files)
    if yard.target != yard.checkout:
        git(yard.checkout, "push", "-q", "origin", "main")


def pointer(yard, path="vendor/lib"):
    return git(yard.target, "rev-parse", f"main:{path}")


def bump_on_target(yard, files):
    second = commit(yard.lib, {"file": "two\n", "dropped": None})
    git(yard.checkout / "vendor/lib", "pull", "-q", "--no-recurse-submodules", "origin", "main")
    publish(yard, files)
    return second


@pytest.mark.slow
@pytest.mark.parametrize("bare", [False, pytest.param(True, marks=slow)])
def test_git_answers_in_them_as_in_a_clone_and_the_pointer_stays(make_app, bare):
    yard = make_app(bare=bare)
    expected = git(yard.checkout, "submodule", "status", "--recursive")
    if not bare:
        shutil.rmtree(yard.lib)
        shutil.rmtree(yard.inner)
    script = """
    git submodule update --init --recursive; test -z "$(git status -s)"; touch vendor/lib/ignored.o
    git submodule status --recursive > status; git -C vendor/lib describe > version
    """
    assert yard.run("one", script).state == "landed", yard.log("one")
    assert [row.split()[:2] for row in yard.show("status").splitlines()] == [
        row.split()[:2] for row in expected.splitlines()
    ]
    assert (yard.show("version"), pointer(yard)) == ("v1", yard.first)
    if bare:
        shutil.rmtree(yard.lib)
        assert yard.run("two", "touch two").state == "landed"


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("echo mine > vendor/lib/inner/deep", "vendor/lib/inner/deep is edited"),
        pytest.param("echo mine > vendor/lib/new", "vendor/lib/new is edited", marks=slow),
        pytest.param(
            "cd vendor/lib; git update-index --assume-unchanged file; echo mine > file",
            "lib/file is",
            marks=slow,
        ),
        pytest.param(
            "cd vendor/lib; echo mine > file; git commit -qam x", "remote does not have", marks=slow
        ),
        pytest.param(
            "cd vendor/lib; git switch -qc fix; echo mine > file; git commit -qam x; git checkout -q v1",
            "branch fix of vendor/lib",
            marks=slow,
        ),
        pytest.param(
            "cd vendor/lib/inner; git commit -qm x --allow-empty", "a change to vendor/lib", marks=slow
        ),
        pytest.param(f"git update-index --cacheinfo 160000,{'1' * 40},vendor/lib", "is at 1111", marks=slow),
    ],
)
def test_work_inside_one_is_refused_by_name(make_app, script, said):
    yard = make_app()
    task = yard.run("one", f"echo new > note; {script}", max_rounds=1)
    assert (task.state, task.reason.code) == ("failed", "submodule_edited")
    assert said in task.reason.message
    if "> vendor/lib/inner/deep" in script:
        assert (yard.home / "workspaces/one/work/vendor/lib/inner/deep").read_text() == "mine\n"


@slow
@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("rm -rf vendor/lib", "unsupported_change"),
        (
            "git config -f .gitmodules submodule.vendor/lib.url ../elsewhere; rm -rf vendor/lib/*",
            "submodule_edited",
        ),
        ("git config -f .gitmodules submodule.vendor/lib.url ../elsewhere", "protected_path"),
    ],
)
def test_removing_or_redirecting_one_is_refused(make_app, script, code):
    yard = make_app()
    assert yard.run("one", script, max_rounds=1).reason.code == code


@slow
@pytest.mark.parametrize("how", ["staged", "checked out"])
def test_a_task_moves_a_pointer_and_the_checkout_follows(make_app, tmp_path, how):
    yard = make_app(gates={"new": "grep -q two vendor/lib/file && ! test -e vendor/lib/dropped"})
    deeper = commit(yard.inner, {"deep": "deeper\n"})
    git(yard.lib / "inner", "pull", "-q", "origin", "main")
    second = commit(yard.lib, {"file": "two\n", "dropped": None})
    (tmp_path / "config").write_text('[protocol "file"]\nallow = always\n')
    script = f"git update-index --cacheinfo 160000,{second},vendor/lib"
    if how == "checked out":
        git(yard.checkout / "vendor/lib", "fetch", "-q", "--no-recurse-submodules")
        script = "git -C vendor/lib checkout -q origin/main"
    assert yard.run("one", script).state == "landed", yard.log("one")
    assert pointer(yard) == second
    assert git(yard.checkout / "vendor/lib/inner", "rev-parse", "HEAD") == deeper
    assert git(yard.checkout, "status", "--short") == ""


@slow
def test_a_pointer_waits_for_edits_that_git_was_told_not_to_show(make_app, tmp_path):
    yard = make_app(gates={})
    second = commit(yard.lib, {"file": "two\n"})
    (tmp_path / "config").write_text('[protocol "file"]\nallow = always\n')
    git(yard.checkout, "config", "submodule.vendor/lib.ignore", "dirty")
    (yard.checkout / "vendor/lib/file").write_text("mine\n")
    yard.add("one", f"git update-index --cacheinfo 160000,{second},vendor/lib")
    yard.run_task()
    yard.run_sweep()
    assert pointer(yard) == yard.first
    assert yard.client.get("one").reason.code == "checkout_blocked"


@slow
@pytest.mark.parametrize("change", ["bumps", "adds", "removes", "absorbs"])
def test_a_task_is_rebased_on_a_target_that_changes_them(make_app, change):
    yard = make_app(gates={})
    yard.add("one", "echo mine > note; cat vendor/*/file vendor/*/deep > seen 2>/dev/null || true")
    yard.run_task()
    if change == "bumps":
        bump_on_target(yard, {})
    elif change == "adds":
        submodule(yard.checkout, "add", "../inner", "vendor/more")
    else:
        git(yard.checkout, "rm", "-qf", "vendor/lib")
    publish(yard, {"note": "theirs\n"} | ({"vendor/lib/file": "plain\n"} if change == "absorbs" else {}))
    before = git(yard.target, "rev-parse", "main")
    assert yard.wait("one").state == "landed", yard.log("one")
    seen = {"bumps": ["two"], "adds": ["one", "deep"], "removes": [], "absorbs": ["plain"]}
    assert yard.show("seen").split() == seen[change]
    assert git(yard.target, "diff", "--name-only", before, "main").split() == ["note", "seen"]


@slow
def test_a_pointer_that_both_moved_is_a_conflict_for_the_agent(make_app):
    yard = make_app(bare=True)
    git(yard.lib, "switch", "-qc", "side")
    side = commit(yard.lib, {"file": "side\n"})
    git(yard.lib, "switch", "-q", "main")
    yard.add("one", "git -C vendor/lib checkout -q origin/side")
    yard.run_task()
    bump_on_target(yard, {})
    assert yard.wait("one").state == "landed", yard.log("one")
    assert "conflicts with main in vendor/lib" in yard.log("one")
    assert pointer(yard) == side


@slow
def test_what_setup_and_gates_leave_in_one_is_not_the_agents_work(make_app):
    yard = make_app(
        gates={
            "litter": "set -e; cd vendor/lib; cmp built file; touch litter; echo gate > dropped;"
            " cd ../..; test ! -e one -o -e two"
        },
        repo={"setup": "cp vendor/lib/file vendor/lib/built"},
    )
    assert yard.run("one", "if [ -e one ]; then touch two; fi; touch one").state == "landed", yard.log("one")
    bump_on_target(yard, {})
    yard.config["repos"]["app"]["gates"] = {"rebuilt": "grep two vendor/lib/built"}
    yard.save()
    assert yard.run("two", "touch three").state == "landed", yard.log("two")


@slow
def test_one_that_cannot_be_fetched_is_named_and_can_be_left_out(make_app, tmp_path):
    yard = make_app(bare=True, gates={})
    (tmp_path / "config").write_text("")
    yard.add("one", "ls -A vendor/lib > seen")
    message = yard.wait_for_reason("one", "submodule_unavailable").reason.message
    assert "vendor/lib" in message
    assert "transport 'file' not allowed" in message
    (tmp_path / "config").write_text('[submodule "vendor/lib"]\nupdate = none\n')
    assert (yard.wait("one").state, yard.show("seen")) == ("landed", "")
    assert yard.run("two", "touch vendor/lib/new", max_rounds=1).reason.code == "submodule_edited"


@slow
def test_a_wrecked_git_directory_loses_no_pointer(make_app):
    yard = make_app()
    assert yard.run("one", "echo new > note; rm -rf ../git/*").state == "landed", yard.log("one")
    assert (pointer(yard), yard.show("note")) == (yard.first, "new")


@slow
def test_they_come_along_when_the_repos_url_is_edited(make_app):
    yard = make_app(bare=True)
    script = "if [ -e once ]; then git -C vendor/lib checkout -q -- file; else touch once; echo x > vendor/lib/file; fi"
    assert yard.run("one", script, max_rounds=1).reason.code == "submodule_edited"
    yard.config["repos"]["app"]["url"] = f"file://{yard.target}"
    yard.save()
    yard.client.retry("one")
    assert yard.wait("one").state == "landed", yard.log("one")
    assert (pointer(yard), yard.show("once")) == (yard.first, "")


@slow
def test_a_name_that_leads_out_of_the_git_directory_is_refused(make_app):
    yard = make_app(bare=True)
    publish(yard, {".gitmodules": '[submodule "../../../out"]\npath = vendor/lib\nurl = ../lib\n'})
    assert yard.run("one", "touch new").reason.code == "unsupported_repo"


@slow
def test_large_files_in_one_are_real(make_app):
    yard = make_app(gates={"real": "grep -qx picture vendor/lib/a.bin"})
    own = yard.checkout / "vendor/lib"
    git(own, "lfs", "install", "--local")
    commit(own, {".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "picture\n"})
    publish(yard, {})
    assert yard.run("one", 'test -z "$(git status -s)"; touch new').state == "landed", yard.log("one")


@pytest.mark.parametrize(
    ("base", "url", "resolved"),
    [
        ("https://example.invalid/team/app.git/", "../lib.git", "https://example.invalid/team/lib.git"),
        ("git@example.invalid:team/app.git", "../../other/lib", "git@example.invalid:other/lib"),
        ("git@example.invalid:app.git", "../lib.git", "git@example.invalid:lib.git"),
        ("/srv/app", "./lib/", "/srv/app/lib"),
        ("/srv/app", "https://example.invalid/lib", "https://example.invalid/lib"),
    ],
)
def test_relative_urls(base, url, resolved):
    assert resolve_url(base, url) == resolved
