"""Says why the sandbox cannot start here, and what would fix it."""

import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from treeyard.settings.schema import SandboxSettings
from treeyard_queue.errors import InvalidInput, TreeyardError

_LAST_RESORT = 'Or set sandbox.kind = "none", which gives agents all of this user\'s rights.'
_NO_WAY_OUT = 'Or set sandbox.network to "filtered", which does without.'
_TUN = "/dev/net/tun"
_UNREACHABLE_PATH = re.compile(
    r"bwrap: Can.t (find source|open source|mkdir|create file|make symlink|get type)"
)
_REFUSED = re.compile(r"namespace|mount|/proc/self/|[ug]id map|pivot_root|make / slave|make /dev read-only")


@dataclass(frozen=True)
class Machine:
    """The facts that tell one cause from another."""

    apparmor_restricts: bool = False
    namespaces_off: str | None = None
    """The setting that turns user namespaces off, with a value that would turn them on."""
    container: bool = False
    has_tun: bool = True
    may_open_tun: bool = True

    @classmethod
    def here(cls) -> "Machine":
        switches = {"user.max_user_namespaces": 15000, "kernel.unprivileged_userns_clone": 1}
        off = [f"{name}={value}" for name, value in switches.items() if _sysctl(name) == "0"]
        marks = ("/.dockerenv", "/run/.containerenv", "/run/secrets/kubernetes.io")
        return cls(
            apparmor_restricts=_sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1",
            namespaces_off=off[0] if off else None,
            container=any(map(os.path.exists, marks)),
            has_tun=os.path.exists(_TUN),
            may_open_tun=os.access(_TUN, os.R_OK | os.W_OK),
        )


def explain(failure: str, machine: Machine) -> TreeyardError:
    return TreeyardError("sandbox_unavailable", f"{failure} {_advice(failure, machine)} {_LAST_RESORT}")


def _advice(failure: str, machine: Machine) -> str:
    if re.search(r'File ".+", line \d+|Fatal Python error', failure):
        return (
            f"Treeyard's own code failed under {sys.executable} (Python {sys.version.split()[0]}). "
            "Install Treeyard with another Python, and report this message."
        )
    if "bwrap is not installed" in failure:
        return "Install the package bubblewrap, such as with `apt install bubblewrap`."
    if "slirp4netns is not installed" in failure:
        return f"Install it, such as with `apt install slirp4netns`. {_NO_WAY_OUT}"
    if "slirp4netns" in failure and not machine.has_tun:
        fix = f"start the container with `--device {_TUN}`" if machine.container else "run `modprobe tun`"
        return f"The private network needs {_TUN}, which is missing: {fix}. {_NO_WAY_OUT}"
    if "slirp4netns" in failure and (not machine.may_open_tun or _TUN in failure):
        fix = f"run `chmod 666 {_TUN}` as root, which is its usual mode"
        fix += f", or start the container with `--device {_TUN}`" * machine.container
        return f"This user may not open {_TUN}, which the private network needs: {fix}. {_NO_WAY_OUT}"
    if "bwrap: Unknown option" in failure:
        return "This bubblewrap is too old. Install 0.6 or later."
    if "cannot make the filter's sockets" in failure:
        return (
            "The filter needs raw sockets in a network namespace of its own, which a security profile here forbids. "
            'Allow them, or set sandbox.network = "private", which filters nothing.'
        )
    if _UNREACHABLE_PATH.search(failure):
        return "Check that this user can reach that path, or take it out of sandbox.readable or sandbox.writable."
    if _REFUSED.search(failure):
        return _allowing_namespaces(machine)
    return "Treeyard knows no fix for this. What the sandbox needs is in docs/isolation.md."


def _allowing_namespaces(machine: Machine) -> str:
    if machine.namespaces_off:
        return f"User namespaces are turned off. Turn them on with `sysctl -w {machine.namespaces_off}`."
    if machine.apparmor_restricts:
        return (
            "AppArmor restricts user namespaces, as Ubuntu does from 23.10. Give "
            f"{os.path.realpath(sys.executable)} a profile that allows `userns` (see docs/isolation.md), "
            "or lift the rule with `sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`."
        )
    if machine.container:
        return (
            "This is a container, and those forbid namespaces by default. Start it with `--security-opt "
            "seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
        )
    return (
        "It needs user namespaces. Under systemd, leave RestrictNamespaces, ProtectKernelTunables, "
        "ProtectProc and PrivateDevices off."
    )


def not_linux() -> TreeyardError:
    system = "macOS" if sys.platform == "darwin" else sys.platform
    return TreeyardError(
        "sandbox_unavailable",
        f"The sandbox needs Linux, and this is {system}. Run the workers in a Linux VM. {_LAST_RESORT}",
    )


def require_paths(sandbox: SandboxSettings) -> None:
    for key, paths in (("readable", sandbox.readable), ("writable", sandbox.writable)):
        for path in paths:
            if path == Path("/"):
                raise InvalidInput("bad_config", f"sandbox.{key} cannot be all of /. Name folders in it.")
            if not os.path.exists(path):
                raise InvalidInput(
                    "bad_config", f"sandbox.{key} names {path}, which does not exist. Make it, or remove it."
                )


def _sysctl(name: str) -> str | None:
    with suppress(OSError):
        return Path("/proc/sys", *name.split(".")).read_text().strip()
    return None
