"""Lets a run as root repeat some tests as an ordinary user."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

USER = 54321
REPO = Path(__file__).resolve().parents[2]
only_as_root = pytest.mark.skipif(os.geteuid() != 0, reason="this run is an ordinary user's already")


def mounts_that_open(needed, scratch):
    """Stand a public folder in for each closed one on the way to these, with only what is needed in it."""
    ways = {folder for path in needed for folder in (path, *path.parents)}
    for number, folder in enumerate(sorted(ways)):
        if not folder.stat().st_mode & 0o001:
            stand_in = scratch / str(number)
            stand_in.mkdir()
            for child in folder.iterdir():
                if child in ways or folder in needed:
                    yield ["mkdir" if child.is_dir() else "touch", stand_in / child.name]
                    yield ["mount", "--rbind", child, stand_in / child.name]
            yield ["mount", "--rbind", stand_in, folder]


def pass_as_ordinary_user(*arguments):
    """The arguments are pytest's."""
    with tempfile.TemporaryDirectory() as name:
        scratch, home = Path(name), Path(name, "home")
        scratch.chmod(0o755)
        home.mkdir()
        os.chown(home, USER, USER)
        pytest_ = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
        # All in a mount namespace of the test's own: the host's folders and tun device stay as they are.
        steps = [
            *mounts_that_open({REPO, Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()}, scratch),
            ["mount", "-t", "tmpfs", "none", "/dev/net"],
            ["mknod", "-m", "666", "/dev/net/tun", "c", "10", "200"],
            ["cd", REPO],
            ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups", *pytest_, *arguments],
        ]
        env = {"CI": "true", "LANG": "C.UTF-8", "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin"}
        env |= {"HOME": str(home), "HYPOTHESIS_STORAGE_DIRECTORY": str(home / "hypothesis")}
        env["PYTEST_ADDOPTS"] = f"--basetemp={home}/tests"
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        done = subprocess.run(
            ["unshare", "--mount", "sh", "-c", script], env=env, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr
