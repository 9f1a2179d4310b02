"""Joins what a command prints into one masked stream, and sets the sandbox's own complaints apart."""

from collections.abc import Sequence

from treeyard.base.masking import Masker
from treeyard.sandbox.keeper.plan import STARTED
from treeyard.sandbox.protocol import Output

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
