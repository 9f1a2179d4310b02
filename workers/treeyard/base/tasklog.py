"""A task's log: all of it in a file on this host, and its latest part in Redis for every host."""

import codecs
import fcntl
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from treeyard.base.home import Home
from treeyard.base.log_backlog import LogBacklog
from treeyard.base.tree import opened
from treeyard_queue.errors import RedisUnreachable
from treeyard_queue.store import LogPiece, Store
from treeyard_queue.streams import gap_note

MAX_FILE_BYTES = 64 * 1024 * 1024
_LONGEST_LINE = 1024 * 1024
_FLUSH_SECONDS = 0.2
_CHUNKS_PER_SCRIPT = 16
_GAP = b"[Output is left out here. It goes on in the file that ends in .2, and then in the one with no number.]\n"


class LogFile:
    """Keeps the start and the end of an endless output.

    The first half of its limit moves to `<name>.1`. After that each quarter moves to `<name>.2`, in place
    of the one before. So `<name>.2` and `<name>` together hold at least the last quarter.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def write(self, data: bytes) -> None:
        # A full disk must not end the command that is being logged.
        with suppress(OSError):
            self.path.parent.mkdir(exist_ok=True)
            with self.path.open("ab") as file:
                over = file.tell() - self._limit(file.tell())
                # A full file waits for the end of its last line, unless that line is endless too.
                end = data.find(b"\n") + 1 or len(data) * (over > _LONGEST_LINE)
                if over < 0 or not end:
                    file.write(data)
                    return
                file.write(data[:end])
            self._roll_over()
            with self.path.open("ab") as file:
                file.write(data[end:])

    def _limit(self, size: int) -> int:
        quarter = MAX_FILE_BYTES // 4
        return quarter if size < quarter or self._part(1).exists() else 2 * quarter

    def _part(self, number: int) -> Path:
        return self.path.with_name(f"{self.path.name}.{number}")

    def _roll_over(self) -> None:
        # Two writers that both rolled it over would put an almost empty file in place of the full one.
        with opened(self.path.parent, os.O_RDONLY) as folder:
            fcntl.flock(folder, fcntl.LOCK_EX)
            if (size := self.path.stat().st_size) >= self._limit(size):
                if self._part(2).exists():
                    _mark_gap(self._part(1))
                self.path.replace(self._part(2 if self._part(1).exists() else 1))


def _mark_gap(path: Path) -> None:
    with path.open("r+b") as file:
        file.seek(max(0, path.stat().st_size - len(_GAP)))
        if file.read() != _GAP:
            file.write(_GAP)


def set_aside_logs(home: Home, task_id: str) -> None:
    """For a new task whose id an earlier one had. They stay until `keep_logs`."""
    with suppress(OSError):
        (home.logs / task_id).rename(home.logs / f"{task_id}@{time.time_ns():x}")


class TaskLog:
    """Writers never wait for Redis. Where they outrun it, the part in Redis skips ahead, and says so."""

    def __init__(self, home: Home, store: Store, task_id: str, token: str | None = None) -> None:
        self.store = store
        self.task_id = task_id
        self.token = token
        self._folder = home.logs / task_id
        self._backlog = {raw: LogBacklog(gap_note(task_id)) for raw in (False, True)}
        self._adding = threading.Lock()
        self._sending = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_flushing, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self.flush()

    def file(self, *, raw: bool = False) -> Path:
        return self._folder / ("raw.log" if raw else "task.log")

    def writer(self, source: str, *, raw: bool = False, run: str = "") -> Callable[[bytes], None]:
        file = LogFile(self.file(raw=raw))
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

        def write(data: bytes) -> None:
            file.write(data)
            piece = LogPiece(source, decoder.decode(data), run)
            with self._adding:
                self._backlog[raw].add(piece)

        return write

    def note(self, text: str) -> None:
        """A line in Treeyard's own voice."""
        self.writer("treeyard")(f"{text}\n".encode(errors="replace"))

    def flush(self, *, everything: bool = True) -> None:
        """Call before a change of state, so that whoever sees the change finds the log that led to it."""
        with self._sending:
            for raw, backlog in self._backlog.items():
                with self._adding:
                    pieces = backlog.take(everything=everything)
                try:
                    for start in range(0, len(pieces), _CHUNKS_PER_SCRIPT):
                        some = pieces[start : start + _CHUNKS_PER_SCRIPT]
                        self.store.append_log(self.task_id, some, raw=raw, token=self.token)
                except RedisUnreachable:
                    backlog.skipped = True

    def _keep_flushing(self) -> None:
        while not self._closed.wait(_FLUSH_SECONDS):
            self.flush(everything=False)
