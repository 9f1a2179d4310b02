"""The private Redis of a home folder. It runs for as long as some command or worker uses it."""

import hashlib
import os
import shutil
import socket
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from treeyard.base import process
from treeyard.base.locks import hold, is_held, try_hold
from treeyard.settings import Settings
from treeyard_queue.errors import RedisUnreachable

_SOCKET = "redis.sock"
_LONGEST_SOCKET_PATH = 100
_PATIENCE = 120
_RESERVE, _RESERVE_BYTES = "reserve", 8 * 1024 * 1024
_OPTIONS = {
    "port": "0",
    "unixsocket": _SOCKET,
    "unixsocketperm": "600",
    "appendonly": "yes",
    # `always` makes Redis exit when the disk is full, but no accepted contract is lost to a power cut.
    "appendfsync": "always",
    "save": "",
    "maxmemory-policy": "noeviction",
    "loglevel": "warning",
}


@contextmanager
def redis_for(settings: Settings) -> Iterator[str]:
    """The URL of the fleet's Redis."""
    if settings.redis_url:
        yield settings.redis_url.get_secret_value().strip()
        return
    folder = settings.state.redis
    try:
        with hold(folder / "users.lock", shared=True):
            revive(settings)
            yield _url(folder)
    finally:
        stop_if_unused(folder)


@contextmanager
def redis_alone(settings: Settings) -> Iterator[str]:
    """The URL of the private Redis, for a caller that has locked all other users out. It is stopped afterwards."""
    folder = settings.state.redis
    try:
        revive(settings)
        yield _url(folder)
    finally:
        with hold(folder / "change.lock"):
            _stop(folder)


def revive(settings: Settings) -> None:
    """Start the private Redis, if there is to be one and it is not running, and wait until it answers."""
    if settings.redis_url:
        return
    folder = settings.state.redis
    with hold(folder / "change.lock"):
        deadline, started = time.monotonic() + _PATIENCE, False
        while _ask(folder, b"PING") != b"+PONG\r\n":
            # The server inherits this lock, so there is never a second one on the same data.
            if lock := try_hold(folder / "server.lock"):
                with lock:
                    if started:
                        raise _failure(folder, "did not start")
                    _start(folder, lock.fileno())
                    started = True
            if time.monotonic() > deadline:
                raise _failure(folder, "does not answer")
            time.sleep(0.005)


def keep_reserve(settings: Settings) -> None:
    """Hold room that the next start gives up, so that on a full disk the queue can still say so and evict."""
    if sys.platform == "linux" and not settings.redis_url:
        reserve = settings.state.redis / _RESERVE
        with suppress(OSError), reserve.open("ab") as file:
            if file.tell() < _RESERVE_BYTES:
                os.posix_fallocate(file.fileno(), 0, _RESERVE_BYTES)


def server_program() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


def _start(folder: Path, lock: int) -> None:
    program = server_program()
    if not program:
        raise RedisUnreachable(
            "redis_unreachable",
            "redis-server is not installed. Install it (`sudo apt install redis-server`), or set redis_url.",
        )
    (folder / _RESERVE).unlink(missing_ok=True)
    options = [word for name, value in _OPTIONS.items() for word in (f"--{name}", value)]
    with (folder / "redis.log").open("wb") as log:
        # Newer servers refuse to start under a locale that is not installed, as ssh often hands on.
        env = {**os.environ, "LC_ALL": "C"}
        process.spawn([program, *options], cwd=folder, env=env, stdout=log, stderr=log, pass_fds=[lock])


def stop_if_unused(folder: Path) -> None:
    with suppress(FileNotFoundError), hold(folder / "change.lock"):
        if not is_held(folder / "users.lock"):
            _stop(folder)


def _stop(folder: Path) -> None:
    if _ask(folder, b"SHUTDOWN NOSAVE") == b"":
        hold(folder / "server.lock").close()
        (folder / _RESERVE).unlink(missing_ok=True)


def remove_short_link(folder: Path) -> None:
    if (link := _socket_path(folder).parent) != folder:
        link.unlink()


def _url(folder: Path) -> str:
    return f"unix://{quote(str(_socket_path(folder)))}"


def _ask(folder: Path, command: bytes) -> bytes | None:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as server:
        server.settimeout(5)
        server.connect(str(_socket_path(folder)))
        server.sendall(command + b"\r\n")
        return server.recv(200)
    return None


def _socket_path(folder: Path) -> Path:
    """A socket's path has a length limit, so a deep home folder is reached through a short link."""
    if len(bytes(folder / _SOCKET)) <= _LONGEST_SOCKET_PATH:
        return folder / _SOCKET
    links = Path(f"/tmp/treeyard-{os.getuid()}")
    links.mkdir(mode=0o700, exist_ok=True)
    found = links.lstat()
    if found.st_uid != os.getuid() or found.st_mode != stat.S_IFDIR | 0o700:
        raise RedisUnreachable(
            "redis_unreachable",
            f"{links} is not a private folder of yours. Remove it, or set a shorter `home`.",
        )
    link = links / hashlib.sha256(bytes(folder)).hexdigest()[:20]
    with suppress(FileExistsError):
        link.symlink_to(folder)
    return link / _SOCKET


def _failure(folder: Path, what: str) -> RedisUnreachable:
    said = (folder / "redis.log").read_text(errors="replace").strip().splitlines()[-3:]
    return RedisUnreachable("redis_unreachable", " ".join([f"The private Redis in {folder} {what}.", *said]))
