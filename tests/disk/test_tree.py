import os
import stat

import pytest

from tests.support.needs import need
from tests.support.repos import write
from tests.support.volumes import mounted
from treeyard.base.process import spawn
from treeyard.base.tree import delete, size_of, walk
from treeyard.disk.processes import occupants


@pytest.fixture
def root(tmp_path):
    write(tmp_path, {"outside/precious": "x" * 100_000, "root/tree/file": "y"})
    (tmp_path / "root/tree/link").symlink_to(tmp_path / "outside")
    return tmp_path / "root"


def test_a_link_is_neither_walked_nor_measured_nor_deleted_through(root):
    assert sorted(path for path, _ in walk(root, "tree")) == ["tree", "tree/file", "tree/link"]
    assert list(walk(root, "tree/link/precious")) == []
    assert size_of(root) < 50_000
    with pytest.raises(NotADirectoryError):
        delete(root, "tree/link/precious")
    delete(root, "tree")
    assert os.listdir(root) == []
    assert (root.parent / "outside/precious").exists()


@pytest.mark.parametrize("path", ["", ".", "..", "../outside", "tree/../../outside"])
def test_a_path_cannot_name_its_root_or_leave_it(root, path):
    with pytest.raises(ValueError, match="root"):
        delete(root, path)


def test_a_tree_far_deeper_than_any_path_is_deleted(root):
    folder = os.open(root / "tree", os.O_RDONLY)
    for _ in range(1500):
        os.mkdir("deeper", dir_fd=folder)
        folder, parent = os.open("deeper", os.O_RDONLY, dir_fd=folder), folder
        os.close(parent)
    os.close(folder)
    assert size_of(root) > 0
    delete(root, "tree")
    assert os.listdir(root) == []


def test_its_owner_can_delete_read_only_folders_and_whiteouts(root):
    need(os.geteuid() == 0, "root")
    write(root, {"tree/read-only/shut/file": ""})
    os.mknod(root / "tree/whiteout", stat.S_IFCHR, 0)
    for path, _ in list(walk(root)):
        os.lchown(root / path, 65534, -1)
    (root / "tree/read-only/shut").chmod(0)
    (root / "tree/read-only").chmod(0o555)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        os.seteuid(65534)
        try:
            delete(type(root)(), "tree")
        finally:
            os.seteuid(0)
    assert os.listdir(root) == []


@pytest.mark.slow
def test_deleting_stops_at_a_mount(root):
    with mounted("ext4", 16) as volume:
        write(volume, {"data": "kept"})
        with pytest.raises(OSError, match="mounted"):
            delete(volume.parent.parent, volume.parent.name)
        assert (volume / "data").exists()


def test_hard_links_are_measured_once(root):
    write(root, {"a/big": "x" * 400_000})
    before = size_of(root, "a")
    (root / "a/again").hardlink_to(root / "a/big")
    assert size_of(root, "a") == before >= 400_000


def test_a_process_occupies_its_own_tree_and_not_one_with_a_like_name(tmp_path):
    write(tmp_path, {"app/x": "", "app2/deep/x": ""})
    with spawn(["cat"], cwd=tmp_path / "app2/deep", stdin=-1) as child:
        found = occupants([tmp_path / "app", tmp_path / "app2"])
    assert found[tmp_path / "app"] == []
    assert [(each.pid, each.name) for each in found[tmp_path / "app2"]] == [(child.pid, "cat")]
