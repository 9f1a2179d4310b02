import shutil
import subprocess
from pathlib import Path

import pytest

from tests.personal.conftest import NPM
from tests.personal.test_remove import unsaved
from tests.support.needs import need
from tests.support.repos import commit, git, make_repo, write

LOCAL = ("-c", "protocol.file.allow=always", "submodule")


@pytest.mark.parametrize(
    "patterns",
    [".env\n*.pem\nnotes\n", ".env\r*.pem\rnotes\r", "\ufeff.env  \r\n\r\n# keys\r\n*.pem\r\nnotes"],
)
def test_the_ignored_files_that_worktreeinclude_names_are_copied(cli, repo, patterns):
    commit(repo, {".worktreeinclude": patterns})
    write(
        repo, NPM | dict.fromkeys([".env", "dist/a b.pem", "dist/other", "notes", "node_modules/a/.env"], "x")
    )
    (repo / ".env").chmod(0o600)
    made = cli("create", "a", "--no-setup")
    path = Path(made["path"])
    assert made["copied"] == [".env", "dist/a b.pem"]
    assert ((path / ".env").read_text(), (path / ".env").stat().st_mode & 0o777) == ("x", 0o600)
    assert not {"notes", "node_modules"} & {each.name for each in path.iterdir()}
    cli("remove", path)


def test_a_copy_is_work_once_it_is_edited_or_the_original_is_gone(cli, repo):
    commit(repo, {".worktreeinclude": ".env\ndist\n"})
    write(repo, {".env": "A=1", "dist/key": "k"})
    path = cli.create()
    write(repo, {".env": "A=2"})
    assert cli("list")[0]["unsaved"] == []
    write(path, {".env": "A=3"})
    write(repo, {"dist/key": None})
    assert unsaved(cli, path) == {("ignored", ".env"), ("ignored", "dist/")}


def test_a_secret_is_not_copied_to_a_commit_that_would_not_ignore_it(cli, repo):
    old = commit(repo, {".gitignore": ""})
    commit(repo, {".gitignore": ".env\n", ".worktreeinclude": ".env\n", ".env": "secret"})
    assert not (cli.create("a", "--base", old) / ".env").exists()


def test_hooks_in_a_folder_that_git_ignores_still_run(cli, repo):
    write(
        repo, {".husky/_/.gitignore": "*", ".husky/_/pre-commit": "#!/bin/sh\necho refused by husky; exit 1"}
    )
    git(repo, "config", "core.hooksPath", ".husky/_")
    path = cli.create()
    with pytest.raises(AssertionError, match="refused by husky"):
        commit(path, {})
    cli("remove", path)
    git(repo, "config", "core.hooksPath", ".git/hooks")
    assert "No git hook will run" in cli.run("create", "b")[2]


def test_a_repo_that_git_crypt_has_unlocked_is_unlocked_in_the_workspace(cli, repo):
    need(shutil.which("git-crypt"), "git-crypt")
    subprocess.run(["git-crypt", "init"], check=True, capture_output=True)
    commit(repo, {".gitattributes": "vault/** filter=git-crypt\n", "vault/a": "plain"})
    path = cli.create()
    assert (path / "vault/a").read_text() == "plain"
    git(repo, "tag", "kept", commit(path, {"vault/a": "edited"}))
    assert b"GITCRYPT" in subprocess.check_output(["git", "cat-file", "blob", "kept:vault/a"])
    cli("remove", path)
    assert (repo / ".git/git-crypt/keys/default").exists()


def test_submodules_are_filled_from_the_main_checkout_with_no_remote_in_reach(cli, repo, tmp_path):
    inner, lib = make_repo(tmp_path / "inner"), make_repo(tmp_path / "lib")
    git(lib, *LOCAL, "add", "-q", inner, "inner")
    commit(lib, {})
    git(repo, *LOCAL, "add", "-q", lib, "deps/a lib")
    git(repo, *LOCAL, "update", "-q", "--init", "--recursive")
    commit(repo / "deps/a lib", {"unpushed": ""})
    commit(repo, {})
    shutil.rmtree(inner)
    shutil.rmtree(lib)
    made = cli("create", "a")
    path = Path(made["path"])
    assert made["submodules"] == ["deps/a lib", "deps/a lib/inner"]
    assert (path / "deps/a lib/unpushed").exists()
    assert (path / "deps/a lib/inner/README.md").exists()
    assert git(path / "deps/a lib", "remote", "get-url", "origin") == str(lib)
    assert git(path, "status", "--short") == ""
    cli("remove", path)
    assert git(repo, "status", "--short") == ""
    assert not list((cli.create("b", "--no-setup") / "deps/a lib").iterdir())


def test_a_submodule_that_the_main_checkout_lacks_is_fetched_or_reported(cli, repo, tmp_path, monkeypatch):
    for name in ("gone", "lib"):
        git(repo, *LOCAL, "add", "-q", make_repo(tmp_path / name), name)
    commit(repo, {})
    git(tmp_path, "clone", "-q", repo, "clone")
    shutil.rmtree(tmp_path / "gone")
    monkeypatch.chdir(tmp_path / "clone")
    write(tmp_path, {"gitconfig": '[protocol "file"]\nallow = always'})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    made = cli("create", "a")
    assert (made["submodules"], made["submodules_failed"]) == (["lib"], ["gone"])
