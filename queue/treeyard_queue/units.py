"""Durations, times and sizes as people write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import BeforeValidator, ByteSize, Field

from treeyard_queue.errors import InvalidInput

Since = str | float | timedelta | datetime

_SECONDS = {
    name: seconds
    for seconds, names in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*")
_YEAR = 365 * 86400


def parse_duration(value: object) -> float:
    """Seconds in `90`, `"20m"` or `"1h 30m"`."""
    if isinstance(value, float):
        return value
    text = str(value).strip().lower()
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        return float(text)
    parts = _PART.findall(text) if len(text) < 100 else []
    if not parts or _PART.sub("", text) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f'{text[:40]!r} is not a duration; write one like "90s", "20m", "1h30m" or "7d"')
    return sum(float(amount) * _SECONDS[unit] for amount, unit in parts)


def parse_since(since: Since) -> datetime:
    """The moment that `"12h"` reaches back to, or that a date names. A time with no zone is local."""
    with suppress(ValueError, OverflowError):
        if isinstance(since, str) and re.match(r"\s*\d{4}-", since):
            since = datetime.fromisoformat(since.strip().upper())
        if isinstance(since, datetime):
            return since.astimezone(UTC)
        seconds = since.total_seconds() if isinstance(since, timedelta) else parse_duration(since)
        if seconds >= 0:
            return datetime.now(UTC) - timedelta(seconds=seconds)
    problem = f'{str(since)[:40]!r} is not a duration such as "12h", nor a time such as "2026-01-31 18:00"'
    raise InvalidInput("invalid_request", f"since: {problem}", field="since")


def format_duration(seconds: float) -> str:
    """A short form for people: `0.4s`, `12s`, `3m05s`, `2h10m`, `7d`."""
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    whole = round(seconds)
    for size, unit, part, part_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if whole >= size:
            rest = whole % size // part
            return f"{whole // size}{unit}" + (f"{rest:02}{part_unit}" if rest else "")
    return f"{whole}s"


def format_size(size: int) -> str:
    return ByteSize(size).human_readable(separator=" ")


def _one_size(value: object) -> object:
    # ByteSize ignores whatever follows, so it would read "10%" as ten bytes.
    if isinstance(value, str) and not re.fullmatch(r"\s*\d*\.?\d+\s*[A-Za-z]*\s*", value):
        raise ValueError(f'{value[:40]!r} is not a size; write one like "500 MB" or "1.5 GiB"')
    return value


Size = Annotated[ByteSize, Field(ge=0), BeforeValidator(_one_size)]
Duration = Annotated[float, Field(ge=0, le=10 * _YEAR), BeforeValidator(parse_duration)]
Timeout = Annotated[float, Field(gt=0, le=_YEAR), BeforeValidator(parse_duration)]
