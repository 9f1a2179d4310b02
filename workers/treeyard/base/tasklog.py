"""A task's log: all of it in a file on this host, and its latest part in Redis for every host."""

import codecs
import fcntl
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from treeyard.base.home import Home
from treeyard.base.tree import opened
from treeyard_queue.errors import RedisUnreachable
from treeyard_queue.store import Store

MAX_FILE_BYTES = 64 * 1024 * 1024
_FLUSH_SECONDS = 0.2
_CHUNK = 16 * 1024
_BACKLOG_CHUNKS = 64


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
            with suppress(FileNotFoundError):
                if self.path.stat().st_size >= MAX_FILE_BYTES // 4:
                    self._roll_over()
            with self.path.open("ab") as file:
                file.write(data)

    def _roll_over(self) -> None:
        start, previous = (self.path.with_name(f"{self.path.name}.{number}") for number in (1, 2))
        # Two writers that both rolled it over would put an almost empty file in place of the full one.
        with opened(self.path.parent, os.O_RDONLY) as folder:
            fcntl.flock(folder, fcntl.LOCK_EX)
            older, share = (previous, 4) if start.exists() else (start, 2)
            if self.path.stat().st_size >= MAX_FILE_BYTES // share:
                self.path.replace(older)


def set_aside_logs(home: Home, task_id: str) -> None:
    """For a new task whose id an earlier one had. They stay until `keep_logs`."""
    with suppress(OSError):
        (home.logs / task_id).rename(home.logs / f"{task_id}@{time.time_ns():x}")


class TaskLog:
    """Writers never wait for Redis. Where they outrun it, the part in Redis skips ahead."""

    def __init__(self, home: Home, store: Store, task_id: str, token: str | None = None) -> None:
        self._folder = home.logs / task_id
        self._store = store
        self._task_id = task_id
        self._token = token
        self._backlog: dict[bool, deque[tuple[str, str]]] = {
            raw: deque(maxlen=_BACKLOG_CHUNKS) for raw in (False, True)
        }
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

    def writer(self, source: str, *, raw: bool = False) -> Callable[[bytes], None]:
        file = LogFile(self.file(raw=raw))
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

        def write(data: bytes) -> None:
            file.write(data)
            self._add(source, decoder.decode(data), raw)

        return write

    def note(self, text: str) -> None:
        """A line in Treeyard's own voice."""
        self.writer("treeyard")(f"{text}\n".encode(errors="replace"))

    def _add(self, source: str, text: str, raw: bool) -> None:
        backlog = self._backlog[raw]
        with self._adding:
            if backlog and backlog[-1][0] == source and len(backlog[-1][1]) < _CHUNK:
                text = backlog.pop()[1] + text
            backlog.extend((source, text[start : start + _CHUNK]) for start in range(0, len(text), _CHUNK))

    def flush(self) -> None:
        """Call before a change of state, so that whoever sees the change finds the log that led to it."""
        with self._sending:
            for raw, backlog in self._backlog.items():
                with self._adding:
                    chunks = list(backlog)
                    backlog.clear()
                if chunks:
                    with suppress(RedisUnreachable):
                        self._store.append_log(self._task_id, chunks, raw=raw, token=self._token)

    def _keep_flushing(self) -> None:
        while not self._closed.wait(_FLUSH_SECONDS):
            self.flush()
