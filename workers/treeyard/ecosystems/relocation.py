"""Making a copy of an install work where it now is. Left alone, a copied `.venv` runs the original's code."""

import os
import re
import shlex
import stat
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from treeyard.base.tree import delete, names_in, open_file, open_parent, opened
from treeyard.ecosystems.known import PYTHON, ecosystem_of

_MOST_BYTES = 1 << 20
"""A larger file is a compiled program, not a script."""
_MOST_SHEBANG = 127
_NEEDS_ESCAPING = re.compile(r"""['"`$\\\x00-\x1f]""")


def can_relocate(source: Path, root: Path, path: str) -> bool:
    """Whether `relocate` can make a copy of the source's `path` work in `root`."""
    if "pyvenv.cfg" not in names_in(source, path):
        return ecosystem_of(path) is not PYTHON
    folder, config = source / path, _read(source, f"{path}/pyvenv.cfg")
    # A venv that was itself moved names a third place, which we could not tell from any other path.
    at_home = bytes(folder) in _read(source, f"{path}/bin/activate") or b"relocatable = true" in config
    python = (folder / "bin/python").resolve()
    usable = python.is_file() and (python.is_relative_to(folder) or not python.is_relative_to(source))
    # A package of the repo's that was not installed as editable is a copy of the other checkout's code.
    origins = (_read(folder, str(f.relative_to(folder))) for f in folder.glob("lib/*/*/*/direct_url.json"))
    own = re.compile(re.escape(source.as_uri().encode()) + rb'[/"]')
    frozen = any(
        own.search(text) and re.search(rb'"dir_info": ?\{(?!"editable": ?true)', text) for text in origins
    )
    return at_home and usable and not frozen and not _NEEDS_ESCAPING.search(f"{source}{root}")


def relocate(source: Path, root: Path, path: str) -> None:
    """In the copy of `path` that `root` has, put `root` wherever the package manager wrote `source`."""
    ecosystem = ecosystem_of(path)
    for pattern in ecosystem.holds_path.split() if ecosystem else ():
        for file in (str(found.relative_to(root)) for found in (root / path).glob(pattern)):
            text = _read(root, file)
            if b"\0" not in text and (moved := _moved(text, file, source, root)) != text:
                _rewrite(root, file, moved)


def _moved(text: bytes, file: str, source: Path, root: Path) -> bytes:
    name = os.path.basename(file)
    spell = (lambda path: quote(bytes(path)).encode()) if name == "direct_url.json" else bytes
    old, new = spell(source), spell(root)
    if old not in text:
        return text

    def replacement(found: re.Match[bytes]) -> bytes:
        unquoted = name.startswith("activate") and not found[1].endswith((b"'", b'"'))
        return found[1] + (os.fsencode(shlex.quote(str(root))) if unquoted else new)

    text = re.sub(rb"(?m)(^|[^\w./-]|file://)" + re.escape(old) + rb"""(?=[/'"\s:]|$)""", replacement, text)
    first, _, rest = text.partition(b"\n")
    # The kernel cuts this line at a space, and after so many bytes. The longer form is both shell and Python.
    if first.startswith(b"#!" + new) and (b" " in new or len(first) > _MOST_SHEBANG):
        program, _, options = first[2 + len(new) :].partition(b" ")
        return b"#!/bin/sh\n'''exec' \"%s\" %s \"$0\" \"$@\"\n' '''\n%s" % (new + program, options, rest)
    return text


def _read(root: Path, path: str) -> bytes:
    with suppress(OSError), open_file(root, path) as file:
        return file.read() if os.fstat(file.fileno()).st_size <= _MOST_BYTES else b""
    return b""


def _rewrite(root: Path, path: str, text: bytes) -> None:
    with open_parent(root, path) as (folder, name):
        before = os.lstat(name, dir_fd=folder)
        os.chmod(name, 0o600, dir_fd=folder)
        with opened(name, os.O_WRONLY | os.O_TRUNC | os.O_NOFOLLOW, folder) as file:
            os.write(file, text)
            os.fchmod(file, stat.S_IMODE(before.st_mode))
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    if path.endswith(".py"):
        compiled = f"{os.path.dirname(path)}/__pycache__"
        for stale in (each for each in names_in(root, compiled) if each.startswith(name.removesuffix("py"))):
            delete(root, f"{compiled}/{stale}")
