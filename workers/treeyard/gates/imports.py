"""Where a Python command looks for modules first. A new `json.py` there would stand in for the real one."""

import os
import re
from collections.abc import Sequence

from treeyard.git.objects import SYMLINK, PathChange

_FROM_HERE = re.compile(r"""python[\d.]*['"]?\s+(?:-\w+\s+)*-(?:\w*[mc]|\s|$)""")
_SCRIPT = re.compile(r"""python[\d.]*['"]?\s+(?:-\w+\s+)*['"]?([\w./][\w./-]*)|([\w./-]+\.py)\b""")
_SHELL_FOLDER = re.compile(r"""(?:\$\([^)]*\)|\$\{\w+\}|\$\w+|`[^`]*`)"?/""")
_CD = re.compile(r"""\bcd\s+['"]?([\w./-]+)""")
_SUFFIX = r"(?:\.pyc?|(?:\.[\w-]+)?\.so)"
_IMPORTABLE = (re.compile(rf"(?:(.*)/)?\w+{_SUFFIX}"), re.compile(rf"(?:(.*)/)?\w+/__init__{_SUFFIX}"))


def import_folders(command: str) -> set[str]:
    """As seen from the folder in which the command starts."""
    command = _SHELL_FOLDER.sub("", command)
    found = {os.path.dirname(run or named) for run, named in _SCRIPT.findall(command)}
    found |= {""} if _FROM_HERE.search(command) else set()
    starts = (".", *_CD.findall(command))
    return {os.path.normpath(os.path.join(start, folder)) for start in starts for folder in found}


def new_modules(changes: Sequence[PathChange]) -> list[tuple[str, str]]:
    """Each path that makes a new name importable, with the folder from which it is."""
    found = []
    for change in changes:
        if change.mode == SYMLINK:
            found.append((change.path, os.path.dirname(change.path) or "."))
        elif change.added:
            matches = (pattern.fullmatch(change.path) for pattern in _IMPORTABLE)
            found += [(change.path, match[1] or ".") for match in matches if match]
    return found
