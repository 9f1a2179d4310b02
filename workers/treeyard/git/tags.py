"""A mirror's tags. They stay in its `packed-refs`, so that giving them to a workspace is one copy."""

import re
from pathlib import Path

from treeyard.git.repository import Repository

ALL_TAGS = "+refs/tags/*:refs/tags/*"
_OTHER_REF = re.compile(rb"\n[0-9a-f]+ (?!refs/tags/)[^\n]*(?:\n\^[^\n]*)?")


def pack_tags(git: Repository) -> None:
    """Call after a fetch, under the mirror's lock."""
    if any(path.is_file() for path in (git.path / "refs" / "tags").rglob("*")):
        git("pack-refs")


def packed_tags(git_dir: Path) -> bytes:
    """A `packed-refs` file with the tags alone. Empty if there are none."""
    try:
        packed = (git_dir / "packed-refs").read_bytes()
    except FileNotFoundError:
        return b""
    return _OTHER_REF.sub(b"", packed) if b" refs/tags/" in packed else b""
