"""Whose files a gate's output names. That is only a guess at who broke it."""

import re
from collections.abc import Iterable, Iterator, Mapping

_WORD = re.compile(r"[\w@+.~/-]+")
_FAILURE = re.compile(r"fail|error|✕|✗|×|panic|not ok", re.IGNORECASE)  # noqa: RUF001
_SUCCESS = re.compile(r"\bpass|^\s*(ok\b|✓|√)", re.IGNORECASE)


def mentioned(report: str, changed: Mapping[int, Iterable[str]]) -> frozenset[int]:
    """`changed` has the paths of each task.

    Many tools list every file that they look at, so the lines that speak of failure are heard first.
    """
    # The headline and the command are ours, and the same whoever is at fault.
    lines = [line for line in report.splitlines()[1:] if not line.startswith("$ ")]
    failures = [line for line in lines if _FAILURE.search(line)]
    rest = [line for line in lines if not _SUCCESS.search(line)]
    return _named_in(failures, changed) or _named_in(rest, changed)


def _named_in(lines: Iterable[str], changed: Mapping[int, Iterable[str]]) -> frozenset[int]:
    words = {word.rstrip(".").removeprefix("./") for line in lines for word in _WORD.findall(line)}
    # A path may be absolute, or else relative to the folder of one package.
    whole = {tail for word in words for tail in _tails(word)}
    partial = {word for word in words if "." in word}
    return frozenset(task for task, paths in changed.items() if not whole.isdisjoint(paths)) or frozenset(
        task for task, paths in changed.items() if any(not partial.isdisjoint(_tails(path)) for path in paths)
    )


def _tails(path: str) -> Iterator[str]:
    """`a/b/c`, `b/c` and `c`."""
    parts = path.split("/")[-50:]
    return ("/".join(parts[start:]) for start in range(len(parts)))
