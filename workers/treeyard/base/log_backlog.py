"""Output on its way to a task's log in Redis, cut only at the ends of lines."""

from collections import deque
from collections.abc import Iterator

from treeyard_queue.limits import MAX_LOG_BYTES
from treeyard_queue.store import LogPiece

_CHUNK = 16 * 1024


class LogBacklog:
    """It holds as much as Redis would keep. Past that the oldest lines go, and `gap` takes their place."""

    def __init__(self, gap: str) -> None:
        self._gap = gap
        self._pieces: deque[LogPiece] = deque()
        self._size = 0
        self.skipped = False

    def add(self, piece: LogPiece) -> None:
        self._size += len(piece.text)
        last = self._pieces[-1] if self._pieces else None
        if last and (last.source, last.run) == (piece.source, piece.run):
            piece = piece._replace(text=self._pieces.pop().text + piece.text)
        self._pieces.extend(piece._replace(text=text) for text in _chunks(piece.text))
        while self._size > MAX_LOG_BYTES:
            self._size -= len(self._pieces.popleft().text)
            self.skipped = True

    def take(self, *, everything: bool) -> list[LogPiece]:
        """Short of `everything`, a line that is still being written waits once for its end."""
        pieces = [LogPiece("treeyard", self._gap)] * self.skipped + list(self._pieces)
        self._pieces.clear()
        self._size, self.skipped = 0, False
        if pieces and not everything:
            lines, end, rest = pieces[-1].text.rpartition("\n")
            if end and rest:
                self.add(pieces[-1]._replace(text=rest))
                pieces[-1] = pieces[-1]._replace(text=lines + end)
        return pieces


def _chunks(text: str) -> Iterator[str]:
    """Whole lines, unless one line is longer than a chunk."""
    start = 0
    while start < len(text):
        end = start + _CHUNK
        if end < len(text):
            end = text.rfind("\n", start, end) + 1 or end
        yield text[start:end]
        start = end
