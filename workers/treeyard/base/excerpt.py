"""The part of a command's output that is worth an agent's time."""

import re
from collections.abc import Callable

_ESCAPES = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[@-_])|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)


class Excerpt:
    """Keeps the start, where compilers put the first error, and the end, where test runners sum up."""

    def __init__(
        self, log: Callable[[bytes], None] = lambda _: None, head: int = 4096, tail: int = 20480
    ) -> None:
        """All of the output is passed on to `log`."""
        self._log, self._most_head, self._most_tail = log, head, tail
        self._head = bytearray()
        self._tail = bytearray()
        self._size = 0

    def __call__(self, data: bytes) -> None:
        self._log(data)
        self._size += len(data)
        room = self._most_head - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._most_tail]

    def __str__(self) -> str:
        omitted = self._size - len(self._head) - len(self._tail)
        gap = f"\n[... {omitted:,} bytes left out ...]\n".encode() if omitted and self._head else b""
        return _ESCAPES.sub("", (self._head + gap + self._tail).decode(errors="replace"))
