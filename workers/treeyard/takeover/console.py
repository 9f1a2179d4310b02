"""Joining a sandboxed command to this process's input and output, without giving it either.

A command that held the person's terminal could type into it, and one that held a file could reopen it for
writing. So it gets a terminal or pipes of its own, and the bytes are copied.
"""

import fcntl
import os
import select
import signal
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from treeyard.sandbox import Output
from treeyard.takeover.escapes import EscapeFilter

_IN, _OUT, _ERR = 0, 1, 2
# Job control and Ctrl-C need a session whose controlling terminal this is.
_TAKE_TERMINAL = 'exec 2>&1; if command -v setsid >/dev/null; then exec setsid -c -w "$@"; fi; exec "$@"'
Translate = Callable[[bytes], bytes]


@dataclass(frozen=True)
class Console:
    streams: tuple[int, int]
    errors: Output
    prefix: tuple[str, ...] = ()
    """Goes before the command."""


@contextmanager
def console() -> Iterator[Console]:
    """A terminal if this process has one for both input and output. Otherwise pipes."""
    with ExitStack() as stack:
        yield _terminal(stack) if os.isatty(_IN) and os.isatty(_OUT) else _pipes(stack)


def errors() -> Output:
    """Passes a command's output on to standard error."""
    translate = EscapeFilter() if os.isatty(_ERR) else bytes

    def write(data: bytes) -> None:
        _write(_ERR, translate(data))

    return write


@contextmanager
def handling(number: int, action: Callable[[], object]) -> Iterator[None]:
    before = signal.signal(number, lambda *_: action())
    try:
        yield
    finally:
        signal.signal(number, before)


def _terminal(stack: ExitStack) -> Console:
    ours, theirs = os.openpty()
    stack.callback(os.close, ours)
    stack.callback(os.close, theirs)
    settings = termios.tcgetattr(_IN)
    termios.tcsetattr(theirs, termios.TCSANOW, settings)

    def resize() -> None:
        with suppress(OSError):
            fcntl.ioctl(ours, termios.TIOCSWINSZ, fcntl.ioctl(_OUT, termios.TIOCGWINSZ, bytes(8)))

    def restore() -> None:
        with suppress(termios.error):  # The terminal may have been closed.
            termios.tcsetattr(_IN, termios.TCSADRAIN, settings)
        errors()(bytes(said))

    said = bytearray()
    resize()
    stack.enter_context(handling(signal.SIGWINCH, resize))
    stack.callback(restore)
    tty.setraw(_IN, termios.TCSADRAIN)
    _relay(stack, os.dup(ours), os.dup(ours))
    return Console((theirs, theirs), said.extend, ("sh", "-c", _TAKE_TERMINAL, "treeyard"))


def _pipes(stack: ExitStack) -> Console:
    (stdin, typed), (printed, stdout) = os.pipe(), os.pipe()
    stack.callback(os.close, stdin)
    stack.callback(os.close, stdout)
    _relay(stack, typed, printed)
    return Console((stdin, stdout), errors())


def _relay(stack: ExitStack, typed: int, printed: int) -> None:
    """Copy both ways until the stack closes. Each thread closes its descriptor, which the command then notices."""
    over, end = os.pipe()
    stack.callback(os.close, over)
    escapes = EscapeFilter()
    stack.callback(lambda: _write(_OUT, escapes.undoing()))
    os.set_blocking(typed, False)
    translate = escapes if os.isatty(_OUT) else bytes
    for thread in (
        threading.Thread(target=_copy_input, args=[typed, over], daemon=True),
        threading.Thread(target=_copy_output, args=[printed, over, translate], daemon=True),
    ):
        thread.start()
        stack.callback(thread.join)
    stack.callback(os.close, end)


def _copy_input(typed: int, over: int) -> None:
    with suppress(OSError):
        while over not in select.select([_IN, over], [], [])[0] and (data := os.read(_IN, 65536)):
            while data and not select.select([over], [typed], [])[0]:
                with suppress(BlockingIOError):
                    data = data[os.write(typed, data) :]
    os.close(typed)


def _copy_output(printed: int, over: int, translate: Translate) -> None:
    with suppress(OSError):
        while printed in select.select([printed, over], [], [])[0]:
            with suppress(BlockingIOError):
                if not (data := os.read(printed, 65536)) or not _write(_OUT, translate(data)):
                    break
    os.close(printed)


def _write(descriptor: int, data: bytes) -> bool:
    """False if nobody is reading any more."""
    with suppress(OSError):
        while data:
            select.select([], [descriptor], [])
            data = data[os.write(descriptor, data) :]
    return not data
