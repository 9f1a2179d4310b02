"""Telling git that the files of a fresh checkout are unchanged, so that it need not read them to find out.

Git doubts a file that was written in the same second as the index, or whose times or owner have changed
since, and hashes it again in every command. No git command takes our word instead, so this edits the index.
"""

import hashlib
import os
import struct
import time
from pathlib import Path

_HEADER = struct.Struct(">4sII")
_STAT = struct.Struct(">10I")
_WORD = 0xFFFFFFFF
_BACKDATE_NS = 2 * 10**9


def refresh_unread(index: Path, work: Path, commit: str, owner: tuple[int, int], *, backdate: bool) -> None:
    """`index` is as `read-tree` wrote it for `commit`. `owner` is the user and group that git will see."""
    size = len(commit) // 2
    data = bytearray(index.read_bytes()[:-size])
    _, version, count = _HEADER.unpack_from(data)
    if version != 2:
        return
    earlier = time.time_ns() - _BACKDATE_NS
    root, start = bytes(work) + b"/", _HEADER.size
    for _ in range(count):
        name = start + _STAT.size + size + 2
        end = data.index(0, name)
        path = root + data[name:end]
        if backdate:
            os.utime(path, ns=(earlier, earlier), follow_symlinks=False)
        seen = os.lstat(path)
        mode, length = _STAT.unpack_from(data, start)[6], seen.st_size & _WORD
        times = (*divmod(seen.st_ctime_ns, 10**9), *divmod(seen.st_mtime_ns, 10**9))
        _STAT.pack_into(data, start, *times, seen.st_dev & _WORD, seen.st_ino & _WORD, mode, *owner, length)
        start += (end - start + 8) // 8 * 8
    index.write_bytes(data + hashlib.new("sha1" if size == 20 else "sha256", data).digest())
