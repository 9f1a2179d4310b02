import os

import pytest

from tests.support.volumes import cow_volume, mounted, used_bytes  # noqa: F401
from treeyard.disk import extents
from treeyard.disk.clone import clone
from treeyard.disk.dedup import Area, deduplicate, read_cache

KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture
def disk(cow_volume, tmp_path):  # noqa: F811
    class Disk:
        root, ledger = cow_volume, tmp_path / "ledger"

        def put(self, content, *paths):
            for path in paths:
                (self.root / path).parent.mkdir(parents=True, exist_ok=True)
                (self.root / path).write_bytes(content)

        def run(self, source_only="", **options):
            areas = [Area(self.root / name, ("deps",), name in source_only) for name in "abc"]
            return deduplicate(areas, self.ledger, 64 * KIB, **options)

        def layout(self, path):
            with (self.root / path).open("rb") as file:
                return extents.layout(file.fileno())

    return Disk()


def test_equal_files_come_to_share_data_and_are_otherwise_untouched(disk):
    content = os.urandom(20 * MIB + 13)
    disk.put(content, "a/deps/x", "b/deps/deep/y", "c/deps/z", "c/durable")
    disk.put(content[:-1] + bytes([content[-1] ^ 1]), "b/deps/almost")
    disk.put(content[: 63 * KIB], "a/deps/small", "b/deps/small")
    (disk.root / "a/deps/link").symlink_to(disk.root / "c/durable")
    (disk.root / "c/deps/z").chmod(0o555)
    paths = [path for path in disk.root.rglob("*") if path.is_file()]
    before = [(path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns) for path in paths]
    used = used_bytes(disk.root)

    assert disk.run(dry_run=True).bytes_shared == 2 * len(content)
    assert disk.layout("a/deps/x") != disk.layout("c/deps/z")
    done = disk.run()

    assert (done.files, done.bytes_shared) == (2, 2 * len(content))
    assert 39 * MIB < used - used_bytes(disk.root) < 41 * MIB
    assert before == [(path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns) for path in paths]


def test_a_later_pass_reads_only_what_changed_and_forgets_what_went(disk):
    content = os.urandom(MIB)
    disk.put(content, "a/deps/x", "b/deps/x")
    disk.put(content[:-2] + b"no", "c/deps/x")
    assert disk.run().files == 1
    again = disk.run()
    assert (again.bytes_read, again.bytes_shared) == (0, 0)

    disk.put(content, "c/deps/x")
    changed = disk.run()
    assert (changed.files, changed.bytes_read) == (1, MIB + 4 * KIB)
    assert len(read_cache(disk.ledger)) == 3

    disk.ledger.write_text("damaged")
    (disk.root / "c/deps/x").unlink()
    assert disk.run().bytes_shared == 0
    assert len(read_cache(disk.ledger)) == 2


def test_clones_are_neither_read_nor_counted_and_a_source_is_never_moved(disk):
    content = os.urandom(MIB)
    disk.put(content, "a/deps/x")
    (disk.root / "b").mkdir()
    clone(disk.root / "a", disk.root / "b", ["deps"])
    cloned = disk.run()
    assert (cloned.bytes_read, cloned.bytes_shared) == (0, 0)

    disk.put(content, "c/deps/x")
    lay = disk.layout("c/deps/x")
    assert disk.run(source_only="c").bytes_shared == MIB
    assert {disk.layout(f"{name}/deps/x") for name in "abc"} == {lay}


def test_a_write_after_hashing_is_kept(disk, monkeypatch):
    disk.put(b"1" * MIB, "a/deps/x", "b/deps/x")
    share = extents.share

    def write_first(*arguments):
        disk.put(b"2" * MIB, "b/deps/x")
        return share(*arguments)

    monkeypatch.setattr(extents, "share", write_first)
    assert disk.run().bytes_shared == 0
    assert [(disk.root / name / "deps/x").read_bytes() for name in "ab"] == [b"1" * MIB, b"2" * MIB]


@pytest.mark.slow
def test_ext4_is_reported_and_not_read(tmp_path):
    with mounted("ext4", 16) as root:
        for name in "ab":
            (root / name).write_bytes(b"x" * MIB)
        done = deduplicate([Area(root, ("a", "b"))], tmp_path / "ledger", 1)
    assert (done.unsupported, done.bytes_read) == ([root], 0)
