"""The worker's side of a running command: its output, its time limits and its keeper's reports."""

import os
import selectors
import socket
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal

from treeyard.base import process
from treeyard.base.faults import Stopped, Transient
from treeyard.base.lease_guard import LeaseGuard, lease_clock
from treeyard.base.masking import Masker
from treeyard.sandbox.host.control_group import memory_limit
from treeyard.sandbox.keeper.plan import STARTED, Plan
from treeyard.sandbox.protocol import Exit, Job, Output
from treeyard.sandbox.traffic import Traffic
from treeyard.settings import Settings

LINGER = 5.0
"""How long a command may go on once it has said all that it has to say."""
_TICK = 0.05
_KEEPER_PATIENCE = 15.0
_BOOT = "import sys; sys.path.append(sys.argv[1]); from keeper.main import main; main(int(sys.argv[2]))"
# Up to here standard error is the sandbox's own, which tells its failures from the command's.
_PRELUDE = f'echo "{STARTED}" >&2; exec "$@"'


_START = f"{STARTED}\n".encode()
_MOST_COMPLAINTS = 1 << 16
_MOST_WAITING = 1 << 20
"""Past this much, standard error is passed on even in the middle of a line."""


class Streams:
    """Standard error is the sandbox's up to the start mark. After it, it is the command's if `apart`.

    Otherwise the command has one pipe for both, which keeps their order exact.
    """

    def __init__(self, output: Output, secrets: Sequence[str], *, apart: bool) -> None:
        self._output = output
        self._apart = apart
        self._out, self._err = Masker(secrets), Masker(secrets)
        self._in_a_line = False
        self._waiting = b""
        self.started = False
        self.complaints = b""

    def printed(self, chunk: bytes) -> None:
        data = self._out.feed(chunk)
        if self._waiting and (end := data.rfind(b"\n") + 1):
            self._pass_on(data[:end])
            self._pass_on_errors()
            data = data[end:]
        self._pass_on(data)

    def complained(self, chunk: bytes) -> None:
        if not self.started:
            before, mark, chunk = (self.complaints + chunk).partition(_START)
            self.complaints, self.started = before[-_MOST_COMPLAINTS:], bool(mark)
        if self.started and self._apart:
            self._waiting += self._err.feed(chunk)
            if not self._in_a_line:
                self._pass_on_errors()
            if len(self._waiting) > _MOST_WAITING:
                self._pass_on(self._waiting)
                self._waiting = b""

    def close(self) -> None:
        self._pass_on(self._out.flush())
        if rest := self._waiting + self._err.flush():
            self._pass_on(b"\n" * self._in_a_line + rest)

    def _pass_on_errors(self) -> None:
        end = self._waiting.rfind(b"\n") + 1
        lines, self._waiting = self._waiting[:end], self._waiting[end:]
        self._pass_on(lines)

    def _pass_on(self, data: bytes) -> None:
        if data:
            self._in_a_line = not data.endswith(b"\n")
            self._output(data)


def plan_for(job: Job, guard: LeaseGuard, settings: Settings) -> Plan:
    """The part of a plan that every kind of sandbox has."""
    if any("\0" in word for word in (*job.argv, *job.env, *job.env.values())):
        raise ValueError("a command and its environment cannot hold a NUL character")
    plan = Plan()
    prelude = _PRELUDE if job.finished or job.streams else f"{_PRELUDE} 2>&1"
    plan.argv = ("/bin/sh", "-c", prelude, "treeyard", *map(str, job.argv))
    plan.locks = tuple(guard.locks)
    plan.deadline_file = str(guard.deadline_file.absolute()) if guard.deadline_file else None
    plan.memory = int(settings.sandbox.memory or 0)
    plan.memory_group = memory_limit()
    plan.processes = settings.sandbox.processes
    return plan


class Runner:
    def __init__(self, plan: Plan, job: Job, guard: LeaseGuard, output: Output) -> None:
        self._plan, self._job, self._leash, self._output = plan, job, guard, output
        self._streams = Streams(output, job.secrets, apart=bool(job.finished or job.streams))
        self._traffic = Traffic(job)
        self._reports: dict[str, str] = {}
        self._unread = b""
        self._paused = 0.0
        self._suspended_at: float | None = None
        self._heard_at = self._began = lease_clock()
        self._finished_at: float | None = None
        self._ending_since: float | None = None
        self._cause: Literal["exited", "timeout", "stalled", "lingered", "stopped"] = "exited"

    @property
    def gone(self) -> bool:
        """Whether the keeper lived to see the last of the command."""
        return "gone" in self._reports

    @property
    def group(self) -> int | None:
        return int(self._reports["group"]) if "group" in self._reports else None

    def run(self) -> Exit:
        if self._leash.stop.is_set():
            raise Stopped
        with ExitStack() as stack:
            self._start(stack)
            stack.callback(self._dismiss)
            self._follow()
            # One read empties a pipe, and nothing that still holds it open is waited for.
            self._streams.printed(_read(self._printed))
            self._streams.complained(_read(self._complaints))
            self._streams.close()
            return self._traffic.added_to(self._exit())

    def _start(self, stack: ExitStack) -> None:
        try:
            with ExitStack() as theirs:
                self._channel, far = socket.socketpair()
                stack.enter_context(self._channel)
                theirs.enter_context(far)
                self._printed, stdout = _pipe(stack, theirs)
                self._complaints, stderr = _pipe(stack, theirs)
                given = theirs.enter_context(open(self._job.stdin or os.devnull, "rb"))
                stdin, stdout = self._job.streams or (given.fileno(), stdout)
                self._keeper = process.spawn(
                    [sys.executable, "-I", "-S", "-c", _BOOT, Path(__file__).parent, str(far.fileno())],
                    cwd=Path("/"),
                    env=_keeper_env(),
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    pass_fds=(
                        far.fileno(),
                        *self._plan.locks,
                        *self._traffic.open(self._plan, stack, theirs),
                    ),
                )
        except OSError as error:
            raise Transient("sandbox_failed", f"The sandbox did not start: {error}") from error

    def _follow(self) -> None:
        with suppress(ConnectionError):
            self._channel.sendall(self._plan.encode())
        readers = {self._printed: self._streams.printed, self._complaints: self._streams.complained}
        with selectors.PollSelector() as selector:
            for source in (*readers, self._channel.fileno()):
                selector.register(source, selectors.EVENT_READ)
            while True:
                # Read first: if we are frozen later in this turn, no unheard suspension lies before it.
                then = lease_clock()
                ready = {key.fd for key, _ in selector.select(self._check())}
                if self._channel.fileno() in ready and not self._hear():
                    return
                for pipe in ready & readers.keys():
                    if chunk := _read(pipe):
                        readers[pipe](chunk)
                        self._heard_at = self._running_time(lease_clock())
                    else:
                        selector.unregister(pipe)
                self._end_if_due(self._running_time(then))

    def _check(self) -> float:
        """Returns how long to wait for output."""
        return min(_TICK, self._job.check()) if self._job.check else _TICK

    def _hear(self, *, leaving: bool = False) -> bool:
        """Take in the keeper's reports, and say whether more will come."""
        try:
            data = self._channel.recv(65536)
        except ConnectionError:
            data = b""
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            word, _, detail = line.decode().partition(" ")
            self._reports[word] = detail
            if word == "suspended":
                self._suspended_at = float(detail)
            elif word == "resumed" and self._suspended_at is not None:
                self._paused += float(detail) - self._suspended_at
                self._suspended_at = None
            elif not leaving:
                self._traffic.hear(word, detail)
        return bool(data) and not self.gone

    def _running_time(self, moment: float) -> float:
        """On a clock that stands still while the command is suspended."""
        return min(self._suspended_at or moment, moment) - self._paused

    def _end_if_due(self, now: float) -> None:
        if self._ending_since is not None:
            if lease_clock() - self._ending_since > _KEEPER_PATIENCE:
                self._keeper.kill()
            return
        job = self._job
        if self._finished_at is None and job.finished and job.finished.is_set():
            self._finished_at = now
        if self._leash.stop.is_set():
            self._cause = "stopped"
        elif "cut_off" in self._reports:
            self._cause = "stalled"
        elif "status" in self._reports:
            pass
        elif self._finished_at is not None:
            if now - self._finished_at < LINGER:
                return
            self._cause = "lingered"
        elif now - self._began >= job.timeout:
            self._cause = "timeout"
        elif job.stall_timeout and now - self._heard_at >= job.stall_timeout:
            self._cause = "stalled"
        else:
            return
        self._ending_since = lease_clock()
        with suppress(ConnectionError):
            self._channel.send(b".")

    def _dismiss(self) -> None:
        """However we leave, see the command gone first."""
        if self.gone:
            # The keeper still has the network to take down, which nobody need wait for.
            threading.Thread(target=self._keeper.wait, daemon=True).start()
            return
        self._channel.settimeout(_KEEPER_PATIENCE)
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)
            while self._hear(leaving=True):
                pass
        self._keeper.kill()
        self._keeper.wait()

    def _exit(self) -> Exit:
        if self._cause == "stopped":
            raise Stopped
        if "cut_off" in self._reports:
            raise Transient("sandbox_failed", "The command was ended because its network filter died.")
        status = self._reports.get("status")
        if status is None or not self.gone or (self._cause == "exited" and not self._streams.started):
            raise Transient("sandbox_failed", _failure(self._streams))
        if limit := self._reports.get("limit"):
            self._output(f"\ntreeyard: the command was ended for using {limit}\n".encode())
            return Exit(int(status), "limit", limit)
        if "starved" in self._reports and self._cause == "exited":
            raise Transient(
                "host_fault", "The kernel killed the command, as others had used up the host's memory."
            )
        return Exit(int(status), self._cause)


def _failure(streams: Streams) -> str:
    if streams.started:
        return "The command was ended because the process that kept it was killed."
    lines = streams.complaints.decode(errors="replace").splitlines()
    chatter = ("sent tapfd", "received tapfd", "WARNING: Support for")
    said = "; ".join(line for line in lines if not line.startswith(chatter))
    return f"The sandbox did not start: {said[-1000:] or 'its keeper was killed'}."


def _keeper_env() -> dict[str, str]:
    """All that the keeper's interpreter needs, to start, to spell file names as we do, and to trust our proxy."""
    names = ("LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR")
    return {"PATH": os.defpath} | {name: os.environ[name] for name in names if name in os.environ}


def _pipe(ours: ExitStack, theirs: ExitStack) -> tuple[int, int]:
    read, write = os.pipe()
    ours.callback(os.close, read)
    theirs.callback(os.close, write)
    os.set_blocking(read, False)
    return read, write


def _read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 1 << 20)
    except BlockingIOError:
        return b""
