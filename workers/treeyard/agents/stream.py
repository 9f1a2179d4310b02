"""Reading a CLI's stream of events as it comes, in bounded memory."""

import json
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress

from treeyard.agents.kinds.protocol import Event, Kind
from treeyard.agents.report import Report
from treeyard.agents.round import Transcript
from treeyard.base.masking import Masker

LONGEST = 2 << 20
"""Past this many bytes, a line's strings are shortened. If that is not enough, it is dropped."""
# A string's first characters, then the rest of it, then its end or the end of what has come so far.
_STRING = re.compile(rb'("(?:[^"\\]|\\u....|\\.){0,4000}+)(?:[^"\\]++|\\.)*+("|\\?\Z)', re.DOTALL)


class Lines:
    def __init__(self) -> None:
        self._held = bytearray()
        self._dropping = False

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        *whole, rest = chunk.split(b"\n")
        if whole:
            whole[0] = b"" if self._dropping else bytes(self._held) + whole[0]
            self._held, self._dropping = bytearray(), False
        if not self._dropping:
            self._hold(rest)
        return filter(None, whole)

    def _hold(self, part: bytes) -> None:
        self._held += part
        if len(self._held) <= LONGEST:
            return
        if self._held.startswith(b"{"):
            self._held = bytearray(_STRING.sub(rb"\1\2", self._held))
        if len(self._held) > LONGEST // 2:
            self._held, self._dropping = bytearray(), True


_MISSHAPEN = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class StreamReader:
    """`heard` is called after each piece of output, and ends the run by raising. `lock` guards the report."""

    def __init__(
        self,
        kind: Kind,
        transcript: Transcript,
        secrets: tuple[str, ...],
        heard: Callable[[Report], None],
        lock: AbstractContextManager[object],
    ) -> None:
        self._lock, self._closed = lock, False
        self.report = Report()
        self.finished = threading.Event()
        self._kind, self._transcript, self._heard = kind, transcript, heard
        self._lines = Lines()
        # The sandbox cannot see a secret that the CLI spreads over several events.
        self._masker = Masker(secrets)
        self._complaints: deque[str] = deque(maxlen=10)

    @property
    def complaint(self) -> str:
        """The last lines that were not events."""
        return "\n".join(self._complaints).strip()

    def __call__(self, chunk: bytes) -> None:
        with self._lock:
            self._transcript.raw(chunk)
            self._take(chunk)
            self._heard(self.report)
        if self.report.ended and not self.report.may_go_on:
            self.finished.set()

    def post(self, event: Event, then: Callable[[Report], None]) -> None:
        """Take in an event that came to the relay, in its thread."""
        with self._lock:
            if not self._closed:
                with suppress(*_MISSHAPEN):
                    self._kind.read(event, self.report)
                then(self.report)

    def take_rest(self) -> None:
        with self._lock:
            self._take(b"\n")
            self._closed = True

    def close(self, last_lines: Sequence[str] = ()) -> None:
        for line in last_lines:
            self.report.show(line)
        self.report.stop_speaking()
        self._pass_on()
        if rest := self._masker.flush():
            self._transcript.activity(rest)

    def _take(self, chunk: bytes) -> None:
        for line in self._lines.feed(chunk):
            text = line.decode(errors="replace")
            with suppress(*_MISSHAPEN):
                self._kind.read(json.loads(text) if text[0] == "{" else {"line": text}, self.report)
            if not text.startswith(("{", "    at ")):
                self._complaints.append(text[:300])
        self._pass_on()

    def _pass_on(self) -> None:
        if shown := self._masker.feed("".join(self.report.activity).encode(errors="replace")):
            self._transcript.activity(shown)
        self.report.activity.clear()
