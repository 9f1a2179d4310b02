"""System calls that the standard library lacks, or offers only through a module that is slow to load."""

import ctypes
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal

__all__ = ["call", "memory_file", "prctl", "signal", "spawn"]

SET_PARENT_DEATH_SIGNAL = 1
SET_CHILD_SUBREAPER = 36
_IGNORABLE = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM)

_libc = ctypes.CDLL(None, use_errno=True)


def call(what: str, function: str, *arguments: int | str | None) -> int:
    """Call the C library. `what` names the step in the error."""
    converted = [os.fsencode(one) if isinstance(one, str) else ctypes.c_ulong(one or 0) for one in arguments]
    result: int = getattr(_libc, function)(*converted)
    if result == -1:
        raise OSError(f"cannot {what}: {os.strerror(ctypes.get_errno())}")
    return result


def memory_file() -> int:
    """An inheritable descriptor of an empty file in memory. conda's Pythons have no `os.memfd_create`."""
    return call("make a file in memory", "memfd_create", "treeyard", 0)


def prctl(option: int, value: int) -> None:
    call("set a process option", "prctl", option, value, 0, 0, 0)


def spawn(argv: list[str], env: dict[str, str]) -> int:
    """Start a program in a session of its own, with no signal ignored or blocked on our account.

    Not by `os.posix_spawn`, which in conda's Pythons cannot start a session.
    """
    failure, report = os.pipe()
    if not (pid := os.fork()):
        try:
            os.setsid()
            for number in _IGNORABLE:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            os.execve(argv[0], argv, env)
        except (OSError, ValueError) as error:
            os.write(report, os.fsencode(f"cannot start {argv[0]}: {error}"))
        finally:
            os._exit(127)
    os.close(report)
    # A successful exec closes the child's end, with nothing written.
    said = os.read(failure, 4096)
    os.close(failure)
    if said:
        os.waitpid(pid, 0)
        raise OSError(os.fsdecode(said))
    return pid
