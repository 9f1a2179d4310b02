"""Real filesystems in loop-mounted images. Import `volume`, `cow_volume` or `mounted` into a test module."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.needs import need

# The images are sparse. XFS refuses to be smaller than 300 MB.
MEGABYTES = 320
_MKFS = {"ext4": ["-q", "-m", "0"], "xfs": ["-q", "-m", "reflink=1"], "btrfs": ["-q", "-m", "single"]}


@contextmanager
def mounted(kind, megabytes=MEGABYTES, inodes=None):
    """The root of a new, empty filesystem of this kind. Only ext4 takes a number of `inodes`."""
    need(os.geteuid() == 0 and shutil.which(f"mkfs.{kind}"), f"root and mkfs.{kind}")
    with tempfile.TemporaryDirectory(prefix=f"treeyard-{kind}-") as scratch:
        image, root = Path(scratch, "image"), Path(scratch, "volume")
        root.mkdir()
        image.touch()
        os.truncate(image, megabytes << 20)
        options = [*_MKFS[kind], *(["-N", str(inodes)] if inodes else [])]
        subprocess.run([f"mkfs.{kind}", *options, image], check=True, capture_output=True)
        mount = subprocess.run(["mount", "-o", "loop", image, root], capture_output=True, text=True)
        need(mount.returncode == 0, f"a loop mount of {kind} ({mount.stderr.strip()})")
        try:
            yield root
        finally:
            # Lazily, so that a process which a failed test left there cannot keep the mount.
            subprocess.run(["umount", "--lazy", root], check=True)


def free_bytes(path):
    """Free space once all writes and deletions have reached the volume."""
    subprocess.run(["sync", "--file-system", path], check=True)
    return shutil.disk_usage(path).free


def used_bytes(path):
    """Steadier than `free_bytes`, which drops whenever Btrfs sets space aside for metadata."""
    free_bytes(path)
    return shutil.disk_usage(path).used


def _slow(*kinds):
    return [pytest.param(kind, marks=pytest.mark.slow) for kind in kinds]


@pytest.fixture(params=_slow("ext4", "xfs", "btrfs"))
def volume(request):
    with mounted(request.param) as root:
        yield root


@pytest.fixture(params=_slow("xfs", "btrfs"))
def cow_volume(request):
    """A filesystem that has reflinks."""
    with mounted(request.param) as root:
        yield root
