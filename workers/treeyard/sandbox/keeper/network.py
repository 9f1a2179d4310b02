"""A command's own network: its localhost, its routes, its way out and the host's ports."""

import _socket
import fcntl
import os
import resource
import select
import struct

from . import kernel, routes
from .kernel import signal
from .plan import Plan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_PATIENCE_MS = 20_000


class Network:
    """Made while still on the host's network, where the processes that it forks must stay."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.outside: list[int] = []
        if plan.host_ports:
            from . import relay

            self.relay = relay.Relay(plan.host_ports)
            self._fork(self.relay.serve)
        if plan.filtered:
            from . import way_out

            self.way_out = way_out.WayOut(plan)
            self._fork(self.way_out.serve, reports=True)
            self.way_out.outside.close()
            self.up, self.announce_up = os.pipe()
        if plan.slirp:
            self.entered, self.announce = os.pipe()
            self.up, self.announce_up = os.pipe()
            self._fork(self._become_slirp)
            os.close(self.announce_up)

    def configure(self) -> None:
        """Call from inside the new namespace."""
        if self.plan.slirp:
            os.write(self.announce, b".")
        if self.plan.own_network:
            control = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
            fcntl.ioctl(control.fileno(), _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        if self.plan.slirp:
            for address, prefix in routes.CLOSED:
                routes.close(address, prefix)
        if self.plan.host_ports:
            self.relay.listen()

    def wait_until_up(self) -> None:
        if self.plan.slirp or self.plan.filtered:
            answer = select.poll()
            answer.register(self.up)
            if not (answer.poll(_PATIENCE_MS) and os.read(self.up, 1)):
                raise OSError(f"{'slirp4netns' if self.plan.slirp else 'the filter'} did not start")

    def attend(self, pipe: int) -> None:
        """Do what the filter needs done in the namespace, for as long as anyone can read from `pipe`."""
        if self.plan.filtered:
            # Only now, so that bubblewrap starts meanwhile.
            self.way_out.open()
            os.write(self.announce_up, b".")
            self.way_out.make_listeners(pipe)

    def stop(self) -> None:
        for pid in self.outside:
            os.kill(pid, signal.SIGKILL)

    def collect(self) -> None:
        """Apart from `stop`, since the kernel takes a while to close a tun device."""
        for pid in self.outside:
            os.waitpid(pid, 0)

    def _fork(self, work: "Callable[[], None]", *, reports: bool = False) -> None:
        keeper = os.getpid()
        if pid := os.fork():
            self.outside.append(pid)
            return
        kernel.prctl(kernel.SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        for descriptor in self.plan.locks if reports else (self.plan.channel, *self.plan.locks):
            os.close(descriptor)
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if os.getppid() == keeper:
            work()
        os._exit(0)

    def _become_slirp(self) -> None:
        os.read(self.entered, 1)
        os.set_inheritable(self.announce_up, True)
        options = ["--configure", "--mtu=65520", "--disable-host-loopback", "--enable-seccomp"]
        argv = ["slirp4netns", *options, f"--ready-fd={self.announce_up}", str(os.getppid()), "tap0"]
        os.execv(str(self.plan.slirp), argv)
