"""What docs/deploy.md says that a container must allow, tried with the kernel's own means and no engine."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from tests.support.needs import need

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
_CHECK = """
import sys
from treeyard.sandbox import open_sandbox
from treeyard.settings import Settings
sandbox = open_sandbox(Settings(home=sys.argv[1]))
sandbox.check()
print("overlays", sandbox.overlays)
"""
_NO_RIGHTS = "setpriv --reuid=65534 --regid=65534 --clear-groups --bounding-set=-all --no-new-privs"
_NO_TUN = "mount -t tmpfs none /dev/net"


def check_after(preparation):
    """Check the sandbox as a user with no capabilities, in a mount namespace that is prepared so."""
    # Root's own Python and checkout may be in folders that are closed to that user.
    python = shutil.which("python{}.{}".format(*sys.version_info), path="/usr/bin:/usr/local/bin")
    need(os.geteuid() == 0 and shutil.which("setpriv") and python, "root, setpriv and the system's Python")
    sources = {
        "queue": ROOT / "queue",
        "workers": ROOT / "workers",
        "packages": sysconfig.get_path("purelib"),
    }
    binds = [f"mkdir {name} && mount --bind {shlex.quote(str(at))} {name}" for name, at in sources.items()]
    script = " && ".join([*binds, preparation, f'exec {_NO_RIGHTS} "$@"'])
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 65534, 65534)
        found = ":".join(f"{folder}/{name}" for name in sources)
        env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": folder, "PYTHONPATH": found}
        argv = ["unshare", "--mount", "sh", "-c", script, "sh", python, "-BP", "-c", _CHECK, f"{folder}/home"]
        done = subprocess.run(argv, env=env, cwd=folder, capture_output=True, text=True)
    return done.stdout + done.stderr


def test_the_sandbox_needs_no_capability_no_new_privileges_and_no_tun_device():
    assert check_after(_NO_TUN) == "overlays True\n"


def test_it_cannot_start_while_parts_of_proc_are_masked():
    assert "mount /proc" in check_after("mount --bind -o ro /proc/sys /proc/sys")
