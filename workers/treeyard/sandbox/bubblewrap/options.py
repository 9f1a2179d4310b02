"""Spells a view of the host and a job's mounts as bubblewrap's options. None is newer than 0.6."""

import os
import re
import shutil
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from treeyard.sandbox.bubblewrap import seccomp
from treeyard.sandbox.bubblewrap.view import ViewEntry
from treeyard.sandbox.filtering import own_names
from treeyard.sandbox.host.shared_paths import Links, outermost
from treeyard.sandbox.host.survey import HostSurvey
from treeyard.sandbox.host.toolchains import under
from treeyard.sandbox.keeper.plan import Plan
from treeyard.sandbox.keeper.routes import NAMESERVER
from treeyard.sandbox.protocol import Mount

Option = str | bytes
ROOT = Path("/treeyard")
TMP = Path("/tmp")
_OWN_PLACES = (
    *(ROOT / name for name in ("work", "git", "home", "tmp", "objects", "inbox", "outbox")),
    *map(Path, ("/proc", "/dev", "/etc", "/tmp", "/var/tmp")),
)
_PUBLIC = ("--perms", "0644")
_SLIRP_RESOLVER = b"10.0.2.3"
_OUT_OF_REACH = (b"127.", b"0.", b"169.254.", b"10.0.2.")
_IN_PLACE_OF_ROOT = 1000
"""As user 0, tar and package managers would try to change owners, and PostgreSQL would not start."""
_NAME_SERVICES = b"passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n"


def identity(host: HostSurvey) -> tuple[str, int, int]:
    """The name, user and group that a command has."""
    if os.geteuid() == 0:
        return "treeyard", _IN_PLACE_OF_ROOT, _IN_PLACE_OF_ROOT
    return host.user, os.geteuid(), os.getegid()


def options(
    host: HostSurvey,
    view: Sequence[ViewEntry],
    mounts: Sequence[Mount],
    env: Mapping[str, str],
    plan: Plan,
) -> Iterator[Option]:
    name, user, group = identity(host)
    yield from ("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try")
    yield from ("--uid", str(user), "--gid", str(group), "--cap-drop", "ALL", "--new-session")
    yield from seccomp.OPTIONS
    sealed = ["/"]
    yield from ("--proc", "/proc", "--dev", "/dev")
    if os.geteuid() == 0:
        # The kernel's settings under /proc check only the owner, not capabilities.
        sealed.append("/proc")
    tmp = next((mount.source for mount in mounts if mount.name == "tmp"), None)
    for path in (TMP, Path("/var/tmp")):
        yield from ("--bind", str(tmp), str(path)) if tmp else ("--tmpfs", str(path))
    if tmp:
        yield from _footholds(view, tmp, sealed)
    yield from _shown(view, sealed)
    shown = [entry.path for entry in view if entry.access in ("read", "write")]
    files = {
        "/etc/passwd": _accounts(name, user, group),
        "/etc/group": f"root:x:0:\n{name}:x:{group}:\nnogroup:x:65534:\n".encode(),
        "/etc/nsswitch.conf": _NAME_SERVICES,
        "/etc/hosts": _hosts(plan),
        "/etc/resolv.conf": f"nameserver {NAMESERVER}\n".encode()
        if plan.filtered
        else _resolver(bool(plan.slirp)),
    }
    for file, content in files.items():
        yield from (*_PUBLIC, "--ro-bind-data" if under(Path(file), shown) else "--file", content, file)
    for file_path, content in _replacements(host):
        if under(file_path, shown) and os.path.isfile(file_path):
            yield from (*_PUBLIC, "--ro-bind-data", content, str(file_path))
    for mount in mounts:
        yield from ("--bind" if mount.writable else "--ro-bind", str(mount.source), str(ROOT / mount.name))
    for folder in sealed:
        yield from ("--remount-ro", folder)
    yield from ("--chdir", str(ROOT / "work") if any(mount.name == "work" for mount in mounts) else "/")
    for variable, value in {"USER": name, "LOGNAME": name, **env}.items():
        yield from ("--setenv", variable, value)


def neighbours(links: Links, view: Sequence[ViewEntry]) -> list[ViewEntry]:
    """Links beside the worktree, where nothing else is. They are on the read-only root, out of a command's reach."""
    if not links:
        return []
    taken = [*_OWN_PLACES, *(entry.path for entry in view)]
    ways = {folder for path in taken for folder in (path, *path.parents)}
    places = {Path(os.path.normpath(ROOT / "work" / place)): target for place, target in links.items()}
    free = {
        place: target for place, target in places.items() if place not in ways and not under(place, taken)
    }
    return [ViewEntry(place, "link", str(target)) for place, target in outermost(free).items()]


def _shown(view: Sequence[ViewEntry], sealed: list[str]) -> Iterator[Option]:
    for entry in view:
        path = str(entry.path)
        if entry.access == "link":
            yield from ("--symlink", entry.target, path)
        elif entry.access == "blank":
            if os.path.isfile(path):
                yield from (*_PUBLIC, "--ro-bind-data", _without_credentials(entry.path), path)
        elif entry.access != "hidden":
            device = entry.access == "write" and under(entry.path, [Path("/dev")])
            bind = "--dev-bind" if device else "--bind" if entry.access == "write" else "--ro-bind"
            yield from (f"{bind}-try", path, path)
        elif os.path.isdir(path):
            yield from ("--tmpfs", path)
            sealed.append(path)
        elif os.path.exists(path):
            yield from ("--ro-bind", os.devnull, path)


def _without_credentials(file: Path) -> bytes:
    """Maven will not start on empty settings. Other tools get theirs from the private HOME."""
    if file.name == "settings.xml":
        with suppress(OSError):
            return re.sub(rb"(?s)<!--.*?-->|<(servers|proxies)\b[^>/]*>.*?</\1>", b"", file.read_bytes())
    return b""


def _footholds(view: Sequence[ViewEntry], tmp: Path, sealed: list[str]) -> Iterator[Option]:
    """Make room for what is shown under /tmp, which is the agent's to fill with links.

    bubblewrap would follow those while it makes mount points, so it gets ground of its own there.
    """
    taken = {entry.path for entry in view}
    for base in (TMP, Path("/var/tmp")):
        inside = [path for path in taken if str(path).startswith(f"{base}/")]
        for name in {path.relative_to(base).parts[0] for path in inside} if base not in taken else ():
            spot = tmp / name
            if spot.is_symlink() or not spot.is_dir():
                spot.unlink(missing_ok=True)
            elif not os.path.isdir(base / name) or (base / name).is_symlink():
                shutil.rmtree(spot, ignore_errors=True)
            if base / name not in taken:
                yield from ("--tmpfs", str(base / name))
                sealed.append(str(base / name))


def _replacements(host: HostSurvey) -> Iterator[tuple[Path, bytes]]:
    for editable in host.editables:
        yield editable.file, editable.pointed_at(ROOT / "work")
    # After each `pip install` this hook rewrites pyenv's shims, and fails the command if it cannot.
    if pyenv := host.tools.env.get("PYENV_ROOT"):
        yield Path(os.path.realpath(pyenv), "pyenv.d/exec/pip-rehash.bash"), b""


def _accounts(name: str, user: int, group: int) -> bytes:
    # Codex runs commands in the account's shell, and models write bash.
    shell = shutil.which("bash", path="/bin:/usr/bin:/usr/local/bin") or "/bin/sh"
    ours = f"{name}:x:{user}:{group}::{ROOT / 'home'}:{shell}\n"
    return f"root:x:0:0::/root:/bin/sh\n{ours}nobody:x:65534:65534::/:/bin/false\n".encode()


def _hosts(plan: Plan) -> bytes:
    known = b""
    with suppress(OSError):
        known = Path("/etc/hosts").read_bytes()
    return f"127.0.0.1 localhost {socket.gethostname()}\n".encode() + (
        own_names(known, plan) if plan.filtered else known
    )


def _resolver(slirp: bool) -> bytes:
    lines = []
    with suppress(OSError):
        lines = Path("/etc/resolv.conf").read_bytes().splitlines()
    if slirp:
        # slirp4netns asks only the host's first IPv4 server, so commands ask the others themselves.
        servers = [found[1] for line in lines if (found := re.match(rb"nameserver\s+(\d+\.[\d.]+)", line))]
        spares = [server for server in servers[1:] if not server.startswith(_OUT_OF_REACH)]
        kept = [line for line in lines if line.startswith((b"search", b"domain", b"options"))]
        lines = [*(b"nameserver " + server for server in (_SLIRP_RESOLVER, *spares)), *kept]
    return b"\n".join([*lines, b""])
