"""All that the command line prints. Any text may come from an agent, so none reaches the terminal as it is."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from treeyard.cli.options import given

# C0 and C1 controls less tab and line feed, marks that reorder text, and bytes that were not UTF-8.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """Text with each control character spelled out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def cell(value: object, width: int = 200) -> str:
    """A value's first line, cut to `width`."""
    text = safe(str("" if value is None else value).strip().partition("\n")[0].rstrip().replace("\t", " "))
    return text if len(text) <= width else text[: width - 3] + "..."


def table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> list[str]:
    """Lines with the columns aligned."""
    cells = [[cell(value, 4096) for value in row] for row in ([header] if header else []) + [*rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def progress_stream() -> TextIO:
    return sys.stderr if given.json else sys.stdout


def say(text: str) -> None:
    """A line for a person: on standard output, or on standard error under `--json`."""
    print(safe(text), file=progress_stream(), flush=True)


def note(text: str) -> None:
    """A hint or a warning, always on standard error."""
    print(safe(text), file=sys.stderr, flush=True)


def report(document: Any, lines: str | Iterable[str] = ()) -> None:
    """A command's result, printed once: `document` under `--json`, else `lines`.

    The document may hold pydantic models, dataclasses, paths and dates.
    """
    if given.json:
        # ASCII only, so that no control character of any range is printed raw.
        print(json.dumps(document, indent=2 if sys.stdout.isatty() else None, default=_plain))
    else:
        for line in [lines] if isinstance(lines, str) else lines:
            print(safe(line))
    sys.stdout.flush()


def _plain(value: object) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)
