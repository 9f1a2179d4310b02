"""Podman, as scripts/test-containers installs it, kept apart from the machine's own containers and networks."""

import json
import os
import resource
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.waiting import until

CACHE = Path(__file__).parents[2] / ".cache/containers"
TOOLS = CACHE / "tools"
_CGROUP = "treeyard-test-containers"
# Podman would otherwise ask for higher limits than a root that is itself confined may have.
_LIMITS = [
    f"{name}={most}:{most}"
    for name, kind in (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC))
    for most in [resource.getrlimit(kind)[1]]
]
_CONFIG = f"""\
[containers]
log_driver = "k8s-file"
default_ulimits = {json.dumps(_LIMITS)}
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
conmon_path = ["{TOOLS}/bin/conmon"]
helper_binaries_dir = ["{TOOLS}/lib/podman", "/usr/lib/podman"]
tmp_dir = "{CACHE}/run/libpod"
lock_type = "file"
[engine.runtimes]
runc = ["{TOOLS}/bin/runc"]
[network]
firewall_driver = "iptables"
network_config_dir = "{CACHE}/run/networks"
"""
# When the first process of these namespaces ends, so does every container, with its mounts and networks.
_APART = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
_OWN_FILES = f"""
mount -t tmpfs none /var/lib
mkdir -p "$HOME/.config/containers"
cp "{TOOLS}/etc/containers/policy.json" "$HOME/.config/containers"
"""
# The mode is the one that udev gives the device.
_OWN_NETWORK = """
mount -t tmpfs none /run
mount -t tmpfs none /dev/net
mknod -m 666 /dev/net/tun c 10 200
ip link set lo up
"""
ENV = {
    "PATH": f"{TOOLS}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": str(CACHE / "run/home"),
    "PODMAN_IGNORE_CGROUPSV1_WARNING": "1",
    "CONTAINERS_CONF": str(CACHE / "containers.conf"),
}
_PODMAN = ["podman", "--root", CACHE / "storage", "--runroot", CACHE / "run/storage"]


def output_of(*argv, env=ENV, **how):
    done = subprocess.run([*map(str, argv)], env=env, capture_output=True, text=True, **how)
    assert done.returncode == 0, f"{argv}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout.strip()


def _podman_after(preparation, *namespaces):
    """The shell stays as the first process, to reap the others."""
    (CACHE / "containers.conf").write_text(_CONFIG)
    return [*_APART, *namespaces, "sh", "-ec", f'{preparation}"$@"; exit', "sh", *_PODMAN]


def podman(*args, **how):
    """For work on images, while no engine runs."""
    return output_of(*_podman_after(_OWN_FILES), *args, **how)


def build(tag, context, dockerfile, **arguments):
    """On the machine's network, where the packages are. No network is made for it."""
    given = [f"--build-arg={name}={value}" for name, value in arguments.items()]
    options = ("--pull=never", "--network=host", "--format=docker", f"--cgroup-parent=/{_CGROUP}")
    podman("build", *options, *given, "--tag", tag, "--file", dockerfile, context)


@dataclass(frozen=True)
class Engine:
    """Podman's service, which speaks Docker's API."""

    url: str
    pid: int
    cgroup = f"/{_CGROUP}"

    def podman(self, *args):
        return output_of("podman-remote", "--url", self.url, *args)

    def on_its_host(self, *argv):
        """Run a command where the containers' ports are published."""
        return output_of("nsenter", f"--net=/proc/{self.pid}/ns/net", *argv)


@contextmanager
def engine():
    with tempfile.TemporaryDirectory() as folder, (CACHE / "engine.log").open("w") as log:
        url = f"unix://{folder}/podman.sock"
        argv = [*_podman_after(_OWN_FILES + _OWN_NETWORK, "--net"), "system", "service", "--time=0", url]
        service = subprocess.Popen(argv, env=ENV, stdout=log, stderr=log)
        try:
            until(lambda: service.poll() is not None or Path(folder, "podman.sock").exists(), what="Podman")
            assert service.poll() is None, (CACHE / "engine.log").read_text()
            yield Engine(url, service.pid)
        finally:
            service.kill()
            service.wait()


def clear_up():
    """All but the tagged images and their layers, which the next run builds on."""
    # Without this folder, Podman takes it that the machine has restarted, and that nothing runs.
    shutil.rmtree(CACHE / "run", ignore_errors=True)
    podman("system", "prune", "--force", "--volumes")
    for top in Path("/sys/fs/cgroup").glob(f"**/{_CGROUP}"):
        for folder, _, _ in os.walk(top, topdown=False):
            with suppress(OSError):
                os.rmdir(folder)
