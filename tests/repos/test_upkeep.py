"""What maintenance does with a host's copies of submodules and of Git LFS content."""

import os

import pytest

from tests.support.repos import commit, git, make_repo
from tests.workspace.harness import WorkspaceHarness, sh
from treeyard.maintenance import run_duty
from treeyard.maintenance.duties import mirror_stores

pytestmark = pytest.mark.slow


def tidy(host, client):
    report = run_duty("mirrors", host.settings, client.store, host.context.sandbox)
    assert report.notes == []


def test_large_files_go_once_no_workspace_could_need_them(tmp_path, client, monkeypatch):
    monkeypatch.setattr(mirror_stores, "UNUSED_LIFE", 60)
    host = WorkspaceHarness(tmp_path, {".gitattributes": "*.bin filter=lfs -text\n"})
    git(host.source, "lfs", "install", "--local")
    store = host.context.mirror.objects / "lfs"
    for name in ("old", "new"):
        for file in store.glob("objects/*/*/*"):
            os.utime(file, (0, 0))
        host.advance({"a.bin": name})
        with host.sweep(host.target) as workspace:
            assert sh(workspace, "cat a.bin") == name
    tidy(host, client)
    assert [file.read_text() for file in store.glob("objects/*/*/*")] == ["new"]


def test_a_submodule_is_kept_up_to_date_and_goes_when_the_target_drops_it(tmp_path, client, monkeypatch):
    (tmp_path / "config").write_text('[protocol "file"]\nallow = always\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    monkeypatch.setattr(mirror_stores, "REFRESH_EVERY", 0)
    host, lib = WorkspaceHarness(tmp_path), make_repo(tmp_path / "lib")
    (host.source / "lib").mkdir()
    git(host.source, "update-index", "--add", "--cacheinfo", f"160000,{git(lib, 'rev-parse', 'HEAD')},lib")
    with host.sweep(host.advance({".gitmodules": '[submodule "lib"]\npath = lib\nurl = ../lib\n'})):
        newer = commit(lib, {"more": "more\n"})
    tidy(host, client)
    with host.sweep(host.target) as workspace:
        assert sh(workspace, "git -C lib rev-parse origin/main") == newer

    (host.source / "lib").rmdir()
    host.advance({".gitmodules": None})
    (store,) = host.context.mirror.objects.glob("modules/*.git")
    tidy(host, client)
    assert store.exists()
    os.utime(store / "used", (0, 0))
    tidy(host, client)
    assert not store.exists()
