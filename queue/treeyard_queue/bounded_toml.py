"""Reading TOML that someone else wrote."""

import re
import tomllib
from typing import Any

from treeyard_queue.limits import MAX_BATCH, MAX_NESTING

_USUAL_PARTS = 3
_PART = r"""(?:[\w-]++|"(?:[^"\\\n]++|\\.)*+"?|'[^'\n]*+'?)"""
# A string that never ends takes the rest, so that no text is scanned twice. The parser reports it.
_TOKEN = re.compile(
    rf"""\#.*
    |"{{3}}(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{{0,5}}
    |'{{3}}(?:[^']++|'(?!''))*+'{{0,5}}
    |{_PART}(?:[ \t]*+\.[ \t]*+{_PART}){{0,{_USUAL_PARTS - 1}}}+(?P<more>(?:[ \t]*+\.[ \t]*+{_PART})++)?""",
    re.VERBOSE,
)


def parse_toml(text: str) -> dict[str, Any]:
    """Raises `ValueError` or `RecursionError`.

    `tomllib` takes memory by the square of a dotted key's length: nearly 2 GB for one of 39 KiB.
    """
    extra = 0
    for token in _TOKEN.finditer(text):
        if token["more"]:
            parts = sum(1 for _ in re.finditer(_PART, token["more"]))
            extra += parts
            if _USUAL_PARTS + parts > MAX_NESTING or extra > MAX_BATCH:
                line = text.count("\n", 0, token.start()) + 1
                deep = f"a dotted key nests deeper than {MAX_NESTING} levels"
                problem = deep if _USUAL_PARTS + parts > MAX_NESTING else "it has too many long dotted keys"
                raise ValueError(f"{problem} (at line {line})")
    return tomllib.loads(text)
