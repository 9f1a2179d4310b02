import os
import time

import pytest

from tests.support.repos import write
from tests.support.volumes import cow_volume, mounted, used_bytes  # noqa: F401
from treeyard.base.tree import walk
from treeyard.disk.clone import ReflinkUnsupported, clone, supports_reflinks
from treeyard.disk.mtimes import align, read_mtimes


@pytest.fixture
def roots(cow_volume):  # noqa: F811
    write(cow_volume, {"a/deps/pkg/index.js": "one", "a/deps/pkg/cli": "#!/bin/sh", "b/README": ""})
    return cow_volume / "a", cow_volume / "b"


def looks(root):
    return {path: (s.st_mode, s.st_mtime_ns, s.st_nlink) for path, s in walk(root, "deps")}


def test_a_clone_is_the_same_tree_for_no_space_and_shares_no_writes(roots):
    source, target = roots
    write(source, {f"deps/many/{n}": str(n) for n in range(2100)} | {"deps/\udcff odd\n": ""})
    (source / "deps/big").write_bytes(os.urandom(30 << 20))
    (source / "deps/twin").hardlink_to(source / "deps/pkg/index.js")
    (source / "deps/bin").symlink_to("pkg/cli")
    (source / "deps/dangling").symlink_to("/nowhere")
    (source / "deps/absolute").symlink_to(source / "deps/pkg")
    (source / "deps/pkg").chmod(0o555)
    used = used_bytes(source)

    cloned = clone(source, target, ["deps"])

    assert looks(target) == looks(source)
    assert cloned.newest_ns == max(mtime for _, mtime, _ in looks(source).values())
    assert cloned.files == 2105
    assert used_bytes(source) - used < 6 << 20
    assert os.readlink(target / "deps/bin") == "pkg/cli"
    assert os.readlink(target / "deps/dangling") == "/nowhere"
    assert (target / "deps/absolute").resolve() == target / "deps/pkg"
    (target / "deps/twin").write_text("two")
    assert (target / "deps/pkg/index.js").read_text() == "two"
    assert (source / "deps/twin").read_text() == "one"


def test_a_clone_that_fails_leaves_nothing_and_spares_what_was_there(roots):
    source, target = roots
    write(source, {"README": "theirs", "linked/file": ""})
    (target / "linked").symlink_to(source / "deps")
    with pytest.raises(FileExistsError):
        clone(source, target, ["deps", "README"])
    with pytest.raises(NotADirectoryError):
        clone(source, target, ["deps", "linked/file"])
    write(source, {f"deps/pkg/{n}": "" for n in range(2100)})
    for path, _ in walk(source, "deps"):
        os.utime(source / path, (0, 0))
    write(source, {"deps/pkg/7": "being written"})
    with pytest.raises(BlockingIOError):
        clone(source, target, ["deps"], unwritten_since_ns=time.time_ns() - 60 * 10**9)
    assert sorted(os.listdir(target)) == ["README", "linked"]
    assert os.listdir(source / "deps") == ["pkg"]


@pytest.mark.slow
def test_without_reflinks_nothing_is_copied():
    with mounted("ext4", 16) as plain, mounted("xfs") as cow:
        write(plain, {"a/deps/file": "x", "b/README": ""})
        assert supports_reflinks(cow)
        assert not supports_reflinks(plain)
        for target in (plain / "b", cow):
            with pytest.raises(ReflinkUnsupported):
                clone(plain / "a", target, ["deps"])
            assert not (target / "deps").exists()


def test_a_copy_is_the_same_tree_less_what_is_left_out_and_leaves_nothing_if_it_fails(tmp_path):
    source, target = tmp_path / "a", tmp_path / "b"
    write(source, {f"deps/many/{n}": str(n) for n in range(2000)} | {"deps/needless/x": "", "deps/cli": "#!"})
    (source / "deps/big").write_bytes(big := os.urandom(9 << 20))
    target.mkdir()
    with pytest.raises(OSError, match="below its floor"):
        clone(source, target, ["deps"], copy=True, floor=1 << 60)
    assert os.listdir(target) == []
    clone(source, target, ["deps"], copy=True, leave_out=["deps/needless"])
    assert {path for path, _ in looks(source).items() ^ looks(target).items()} - {"deps"} == {
        "deps/needless",
        "deps/needless/x",
    }
    assert ((target / "deps/big").read_bytes(), (target / "deps/many/7").read_text()) == (big, "7")


def test_unchanged_files_take_the_sources_mtimes_and_changed_ones_outdate_every_output(tmp_path):
    files = {"same/a": "", "edited/b": "", "edited/c": "", "shrunk/d": ""}
    write(tmp_path / "source", files | {"shrunk/gone": ""})
    write(tmp_path / "new", files)
    for path, _ in walk(tmp_path / "source"):
        os.utime(tmp_path / "source" / path, ns=(5, 5))
    output_from_a_fast_clock = time.time_ns() + 10**12

    source = read_mtimes(tmp_path / "source", [*files, "shrunk/gone"])
    align(tmp_path / "new", source, ["edited/b", "shrunk/gone"], output_from_a_fast_clock)

    mtimes = {path: status.st_mtime_ns for path, status in walk(tmp_path / "new") if path}
    assert {p for p in mtimes if mtimes[p] == 5} == {"same", "same/a", "edited/c", "shrunk/d"}
    assert {p for p in mtimes if mtimes[p] > output_from_a_fast_clock} == {"edited", "edited/b", "shrunk"}
