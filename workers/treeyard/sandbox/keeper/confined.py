"""Keeps a command under bubblewrap.

keeper               new user, mount and network namespaces; holds the overlays and the locks
|- filter            on the host's network, if the command's is filtered
|- slirp4netns       on the host's network, if the command's is private
|- relay             on the host's network, if there are host ports
`- watchdog          process 1 of a new PID namespace: when it dies, the kernel ends all below
   `- bubblewrap     namespaces of its own again, in which the command has no rights over ours
"""

import os
import select
import stat

from . import kernel, mounts
from .kernel import signal
from .network import Network
from .plan import Plan
from .watchdog import ProcessTree, Watchdog

_NEW_MOUNT, _NEW_USER, _NEW_PID, _NEW_NET = 0x20000, 0x10000000, 0x20000000, 0x40000000
_KEYCTL = {"x86_64": 250, "aarch64": 219, "riscv64": 219}
_JOIN_SESSION_KEYRING = 1
_BUBBLEWRAPS = 2


class Namespace(ProcessTree):
    """Everything in the watchdog's PID namespace, which one `kill` reaches at once."""

    def __init__(self, plan: Plan, network: Network, gate: tuple[int, int]) -> None:
        self.plan = plan
        self.network = network
        self.gate = gate

    def start(self) -> int:
        held, release = self.gate
        os.set_inheritable(held, True)
        words = [_readable(word) if isinstance(word, bytes) else word for word in self.plan.options]
        # Not on the command line, which every user of the host can read: they hold the environment.
        options = _readable(b"".join(os.fsencode(word) + b"\0" for word in words))
        argv = [str(self.plan.bwrap), "--args", options, "--block-fd", str(held), "--", *self.plan.argv]
        pid = kernel.spawn(argv, {})
        self.network.wait_until_up()
        os.write(release, b".")
        return pid

    def members(self) -> list[int]:
        return sorted(int(name) for name in os.listdir("/proc") if name.isdecimal())[1 + _BUBBLEWRAPS :]

    def send(self, number: int) -> None:
        try:
            os.kill(-1, number)
        except ProcessLookupError:
            return


def keep(plan: Plan) -> None:
    network = Network(plan)
    _enter_namespaces(plan)
    network.configure()
    mounts.protect_devices()
    _detach_input()
    overlays = [mounts.Overlay(*folders) for folders in plan.overlays]
    # We keep both ends of the gate open, so that a dying watchdog does not open it.
    gate = os.pipe()
    orphaned, alive = os.pipe()
    if not (watchdog := os.fork()):
        kernel.prctl(kernel.SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        os.close(alive)
        died = select.poll()
        died.register(orphaned)
        if not died.poll(0):
            mounts.fresh_proc()
            Watchdog(plan, Namespace(plan, network, gate)).run()
        os._exit(0)
    os.close(orphaned)
    network.attend(alive)
    # Process 1 can be collected only once its namespace is empty.
    os.waitpid(watchdog, 0)
    network.stop()
    for overlay in overlays:
        overlay.unmount()
    for lock in plan.locks:
        os.close(lock)
    plan.report("gone")
    network.collect()


def _enter_namespaces(plan: Plan) -> None:
    user, group = os.geteuid(), os.getegid()
    kernel.call("create a user namespace", "unshare", _NEW_USER)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "wb", buffering=0) as file:
            file.write(text.encode())
    kernel.call("create namespaces", "unshare", _NEW_MOUNT | _NEW_PID | _NEW_NET * plan.own_network)
    # No namespace covers the session's kernel keyring, where Kerberos tickets and the like are kept.
    if keyctl := _KEYCTL.get(os.uname().machine):
        try:
            kernel.call("leave the keyring", "syscall", keyctl, _JOIN_SESSION_KEYRING, None)
        except OSError:
            return  # Keyrings are switched off or filtered out, for the command too.


def _detach_input() -> None:
    """Swap standard input for a copy: through /proc/self/fd a command could write to the host's file."""
    if stat.S_ISFIFO(os.fstat(0).st_mode) or os.isatty(0):
        return
    if not os.fstat(0).st_size:
        copy = os.open(os.devnull, os.O_RDONLY)
    else:
        copy = kernel.memory_file()
        while os.sendfile(copy, 0, None, 1 << 24):
            pass
        os.lseek(copy, 0, os.SEEK_SET)
    os.dup2(copy, 0)
    os.close(copy)


def _readable(content: bytes) -> str:
    """The number of an inheritable descriptor that reads as `content`."""
    descriptor = kernel.memory_file()
    os.pwrite(descriptor, content, 0)
    return str(descriptor)
