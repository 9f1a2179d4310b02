"""Telling git that the files of a fresh checkout are unchanged, so that it need not read them to find out.

Git doubts a file that was written in the same second as the index, or whose times or owner have changed
since, and hashes it again in every command. No git command takes our word instead, so this edits the index.
"""

import hashlib
import os
import struct
import time
from collections.abc import Collection
from pathlib import Path

from treeyard.git.repository import join_nul, split_nul

BACKDATE_NS = 2 * 10**9
"""A file whose mtime is this far back is older than the index, in whole seconds."""
_HEADER = struct.Struct(">4sII")
_STAT = struct.Struct(">10I")
_WORD = 0xFFFFFFFF


def refresh_entries(
    index: Path,
    work: Path,
    commit: str,
    owner: tuple[int, int],
    only: Collection[str] | None = None,
    *,
    backdate: bool = False,
) -> list[str]:
    """`index` is as `read-tree` wrote it for `commit`. `owner` is the user and group that git will see.

    Returns the paths whose ctime is in the present second, or the one before.
    """
    size = len(commit) // 2
    data = index.read_bytes()
    _, version, count = _HEADER.unpack_from(data)
    if version != 2:
        return []
    edited = bytearray(data[:-size])
    earlier, lately = time.time_ns() - BACKDATE_NS, struct.pack(">I", (int(time.time()) - 1) & _WORD)
    chosen, recent = None if only is None else set(join_nul([*only]).split(b"\0")), []
    root, start, fixed = bytes(work) + b"/", _HEADER.size, _STAT.size + size + 2
    for _ in range(count):
        end = data.index(0, start + fixed)
        name = data[start + fixed : end]
        if chosen is None or name in chosen:
            if backdate:
                os.utime(root + name, ns=(earlier, earlier), follow_symlinks=False)
            seen = os.lstat(root + name)
            mode, length = _STAT.unpack_from(data, start)[6], seen.st_size & _WORD
            times = (*divmod(seen.st_ctime_ns, 10**9), *divmod(seen.st_mtime_ns, 10**9))
            identity = (seen.st_dev & _WORD, seen.st_ino & _WORD)
            _STAT.pack_into(edited, start, *times, *identity, mode, *owner, length)
        if edited[start : start + 4] >= lately:
            recent.append(name)
        start += (end - start + 8) & ~7
    # A new file: ext4 flushes at once one that is truncated and written again.
    index.unlink()
    index.write_bytes(edited + hashlib.new("sha1" if size == 20 else "sha256", edited).digest())
    return split_nul(b"\0".join([*recent, b""]))
