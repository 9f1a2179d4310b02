"""Globs as contracts and the config mean them."""

import re
from collections.abc import Iterable
from functools import lru_cache

from wcmatch import glob
from wcmatch._wcparse import PatternLimitException

from treeyard.base.faults import Fatal

_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX | glob.BRACE


class Globs:
    """Anchored at the repo's root. `**` crosses folders, and a folder covers all beneath it.

    The last pattern that matches decides, so `!pattern` lifts an earlier one.
    """

    def __init__(self, patterns: Iterable[str], *, ignore_case: bool = False) -> None:
        flags = _FLAGS | (glob.IGNORECASE if ignore_case else glob.CASE)
        self._rules = [(not p.startswith("!"), _compile(p.removeprefix("!"), flags)) for p in patterns][::-1]

    def __contains__(self, path: str) -> bool:
        return next((verdict for verdict, rule in self._rules if rule.match(path)), False)


@lru_cache(maxsize=1024)
def _compile(pattern: str, flags: int) -> re.Pattern[str]:
    body = pattern.removeprefix("./").strip("/")
    body = "**" if body in ("", ".") else body
    # The library reads `**.py` as `*.py`.
    body = re.sub(r"(?<![^/])\*\*(?=[^/*])", "**/*", body)
    # Folders such as `app/[id]` are common, so a pattern also matches itself read literally.
    literal = glob.escape(body, unix=True).replace(r"\*", "*")
    forms = [form + tail for form in dict.fromkeys((body, literal)) for tail in ("", "/**")]
    try:
        return re.compile("|".join(glob.translate(forms, flags=flags)[0]))
    except PatternLimitException as error:
        message = f"The braces in the glob {pattern[:80]!r} stand for too many names. Use `*`, or split it."
        raise Fatal("bad_glob", message) from error
