"""The only code that starts child processes."""

import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Protocol

import sh

from treeyard_queue.errors import TreeyardError

Argv = Sequence[str | Path]
Child = subprocess.Popen[bytes]
Stream = int | IO[bytes] | None
DEVNULL = subprocess.DEVNULL
PIPE = subprocess.PIPE
Watch = Callable[[int], bool]
"""Is given a command's process id a few times a second, in another thread, and says whether it may go on."""
_A_YEAR = 365 * 86400
_TICK = 0.2
_CLEANUP_SECONDS = 2
# The end of its input, with no line before it, means that we are dead.
_TETHER = f'read -r _ || {{ kill -s TERM -- "-$0"; sleep {_CLEANUP_SECONDS}; kill -s KILL -- "-$0"; }}'


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: bytes
    stderr: bytes
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def text(self) -> str:
        """Standard output less its last line end. Bytes that are not UTF-8 survive, as in file names."""
        return os.fsdecode(self.stdout).removesuffix("\n")

    @property
    def complaint(self) -> str:
        """The end of standard error, for a message to a person."""
        if self.timed_out:
            return "timed out"
        return self.stderr[-2000:].decode(errors="replace").strip() or f"exit status {self.status}"


def locate(program: str | Path, env: Mapping[str, str] | None = None) -> str:
    found = shutil.which(program, path=(env or os.environ).get("PATH"))
    if found is None:
        raise TreeyardError("missing_program", f"{program} is not installed, or is not on PATH.")
    return found


def run(
    argv: Argv,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    timeout: float | None = None,
    watch: Watch | None = None,
    tethered: bool = False,
    brief: bool = False,
) -> Finished:
    """Run a command to its end and keep its output. Any exit status is a result, not an error.

    Output goes to files, not pipes, so a daemon that the command leaves behind cannot hold us up.
    The command has a session of its own: it cannot prompt on our terminal, Ctrl-C does not cut it
    short, and a timeout reaches its children too. So does the end that `watch` asks for, and the end that
    a `tethered` command meets if this process is killed.

    A `brief` one, such as git's plumbing, takes less time than sh needs to fork us, so it is started without.
    """
    program = locate(Path(cwd or "", argv[0]).absolute() if "/" in str(argv[0]) else argv[0], env)
    unnamed = _file_in_memory if brief and hasattr(os, "memfd_create") else TemporaryFile
    with unnamed() as given, unnamed() as out, unnamed() as err:
        given.write(stdin)
        given.seek(0)
        child: _Started | None
        if brief:
            child = spawn([program, *argv[1:]], cwd=cwd, env=env, stdin=given, stdout=out, stderr=err)
        elif not (child := _start_with_sh([program, *argv[1:]], cwd, env, given, out, err)):
            return Finished(-signal.SIGKILL, b"", b"")
        # sh's own `_timeout` polls, which adds 100 ms to every call, and it spares grandchildren.
        over, timed_out = threading.Event(), threading.Event()
        tending = threading.Thread(
            target=_tend, args=[child.pid, timeout or _A_YEAR, watch, over, timed_out], daemon=True
        )
        tending.start()
        try:
            with _tether(child.pid) if tethered else nullcontext():
                status = child.wait()
        finally:
            over.set()
        tending.join()
        out.seek(0)
        err.seek(0)
        return Finished(status, out.read(), err.read(), timed_out.is_set())


class _Started(Protocol):
    pid: int

    def wait(self) -> int: ...


def _start_with_sh(
    argv: Argv, cwd: Path | None, env: Mapping[str, str] | None, *streams: IO[bytes]
) -> _Started | None:
    """None if it was killed at once."""
    try:
        running: Any = sh.Command(str(argv[0]))(
            *map(str, argv[1:]),
            _in=streams[0],
            _out=streams[1],
            _err=streams[2],
            _cwd=str(cwd) if cwd else None,
            _env=None if env is None else dict(env),
            _new_session=True,
            _tty_out=False,
            _return_cmd=True,
            _bg=True,
            _bg_exc=False,
        )
    except ValueError as error:
        # sh expects two numbers from its child, and gets none from one that was killed.
        if "unpack" not in str(error):
            raise
        return None
    started: _Started = running.process
    return started


def _file_in_memory() -> IO[bytes]:
    """On a busy disk, making a file waits for the journal."""
    return open(os.memfd_create("treeyard"), "w+b")


def _tend(
    group: int, timeout: float, watch: Watch | None, over: threading.Event, timed_out: threading.Event
) -> None:
    deadline = time.monotonic() + timeout
    with suppress(ProcessLookupError):
        while not over.wait(_TICK if watch else timeout):
            if not watch or time.monotonic() >= deadline:
                timed_out.set()
                os.killpg(group, signal.SIGKILL)
                return
            if not watch(group):
                _end(group)
                return


def _end(group: int) -> None:
    """TERM first, on which git removes its lock files. Raises `ProcessLookupError` once all are gone."""
    os.killpg(group, signal.SIGTERM)
    deadline = time.monotonic() + _CLEANUP_SECONDS
    while time.monotonic() < deadline:
        os.killpg(group, signal.SIGCONT)
        time.sleep(0.02)
    os.killpg(group, signal.SIGKILL)


@contextmanager
def _tether(group: int) -> Iterator[None]:
    """The kernel's parent-death signal would reach git, but not its ssh."""
    with spawn(["/bin/sh", "-c", _TETHER, str(group)], stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL) as tether:
        yield
        tether.communicate(b"\n")


def spawn(
    argv: Argv,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: Stream = DEVNULL,
    stdout: Stream = None,
    stderr: Stream = None,
    pass_fds: Sequence[int] = (),
) -> Child:
    """Start a long-lived process in a session of its own.

    Not through sh, which tends each child with threads that would keep us from exiting before it.
    """
    return subprocess.Popen(
        [locate(argv[0], env), *argv[1:]],
        cwd=cwd,
        env=env,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        pass_fds=pass_fds,
        start_new_session=True,
    )
