"""Hides secret values in text and in streams."""

import json
import re
from collections.abc import Iterable

MASK = "***"
SHORTEST = 6
"""Shorter values, such as `1` or `true`, are settings. Masking them would wreck the text around."""


def _spellings(secrets: Iterable[str]) -> list[str]:
    """Each secret as it is and as JSON quotes it, longest first."""
    values = {value for secret in secrets if len(value := secret.strip()) >= SHORTEST}
    quoted = {json.dumps(value, ensure_ascii=ascii)[1:-1] for value in values for ascii in (True, False)}
    return sorted(values | quoted, key=len, reverse=True)


def mask(text: str, secrets: Iterable[str]) -> str:
    spellings = _spellings(secrets)
    return re.sub("|".join(map(re.escape, spellings)), MASK, text) if spellings else text


class Masker:
    """Masks a stream. It holds back only an ending that could be the start of a secret."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = [spelling.encode(errors="surrogateescape") for spelling in _spellings(secrets)]
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)))
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        if not self._secrets:
            return chunk
        data = self._held + chunk
        parts, done = [], 0
        undecided = self._undecided(data, 0)
        # A plain search is many times faster than the pattern, and most chunks hold no secret.
        if any(secret in data for secret in self._secrets):
            for match in self._pattern.finditer(data):
                if match.start() >= undecided:
                    break
                parts += [data[done : match.start()], MASK.encode()]
                done = match.end()
                if done > undecided:
                    undecided = self._undecided(data, done)
        self._held = data[undecided:]
        return b"".join([*parts, data[done:undecided]])

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return self._pattern.sub(MASK.encode(), held) if held else b""

    def _undecided(self, data: bytes, start: int) -> int:
        """The first place from `start` where a secret may begin that the next chunk would finish."""
        first = len(data)
        for secret in self._secrets:
            at = max(start, len(data) - len(secret) + 1)
            while (at := data.find(secret[0], at, first)) >= 0 and not secret.startswith(data[at:]):
                at += 1
            if at >= 0:
                first = at
        return first
