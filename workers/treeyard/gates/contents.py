"""What changed files hold that must not enter history."""

import mmap
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from treeyard.base.masking import SHORTEST
from treeyard.git.lfs_pointers import Pointer
from treeyard.git.objects import GITLINK, LFS_POINTER, PathChange, read_objects
from treeyard.git.repository import Repository

MAX_FILE_BYTES = 100 * 1024 * 1024
MAX_LFS_BYTES = 2 * 1024**3
_BATCH_BYTES = 16 * 1024 * 1024
_MARKER = re.compile(rb"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)

Content = bytes | mmap.mmap


@dataclass(frozen=True)
class Referents:
    """What a commit only points to."""

    large_file: Callable[[Pointer], Path | None] = lambda _: None
    """The content of a file in Git LFS, if it is to be had."""
    is_published: Callable[[str, str], bool] = lambda _path, _commit: False
    """Whether the remote of the submodule at a path has a commit."""


def secret_bytes(secrets: Sequence[str]) -> list[bytes]:
    return [
        secret.strip().encode(errors="surrogateescape")
        for secret in secrets
        if len(secret.strip()) >= SHORTEST
    ]


def content_faults(
    git: Repository, changes: Sequence[PathChange], secrets: Sequence[str], referents: Referents
) -> dict[str, list[str]]:
    """Paths by reason code. Only what a change adds counts, so a file that already had markers may be edited."""
    faults: dict[str, list[str]] = defaultdict(list)
    hidden = secret_bytes(secrets)
    moved = {change.old_blob for change in changes}
    faults["unsupported_change"] = [
        c.path
        for c in changes
        if GITLINK in (c.old_mode, c.mode)
        and not (c.old_mode == c.mode and referents.is_published(c.path, c.blob))
    ]
    faults["secret"] = [c.path for c in changes if any(s in c.path.encode(errors="replace") for s in hidden)]
    written = [c for c in changes if not c.deleted and c.mode != GITLINK and c.blob not in moved]
    for change, blob in _contents(git, written):
        if blob is None or ((pointer := Pointer.parse(blob)) and pointer.size > MAX_LFS_BYTES):
            faults["file_too_large"].append(change.path)
            continue
        with ExitStack() as stack:
            if (new := _real(blob, referents, stack)) is None:
                faults["unsupported_change"].append(change.path)
                new = blob
            held, markers = [secret for secret in hidden if new.find(secret) >= 0], _markers(new)
            if held or markers:
                before = (not change.added and read_objects(git, [change.old_blob])[0]) or b""
                old = _real(before, referents, stack) or b""
                faults["secret"] += [change.path] * any(old.find(secret) < 0 for secret in held)
                faults["conflict_markers"] += [change.path] * (markers > _markers(old))
    return faults


def _real(blob: bytes, referents: Referents, stack: ExitStack) -> Content | None:
    """What a checkout would hold. None for an LFS pointer that leads nowhere."""
    if not (pointer := Pointer.parse(blob)):
        return None if blob.startswith(LFS_POINTER) else blob
    if not (pointer.size and (path := referents.large_file(pointer))):
        return None
    with path.open("rb") as file:
        return stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _markers(content: Content) -> int:
    if content.find(b"<<<<<<<") < 0 and content.find(b">>>>>>>") < 0:
        return 0
    return len(_MARKER.findall(content))


def _contents(git: Repository, changes: Sequence[PathChange]) -> Iterator[tuple[PathChange, bytes | None]]:
    """Each new content, or None where it is too large, read a few megabytes at a time."""
    if not changes:
        return
    names = "".join(f"{change.blob}\n" for change in changes).encode()
    sizes = map(int, git("cat-file", "--batch-check=%(objectsize)", stdin=names).stdout.split())
    batches: list[list[PathChange]] = [[]]
    room = _BATCH_BYTES
    for change, size in zip(changes, sizes, strict=True):
        if size > MAX_FILE_BYTES:
            yield change, None
            continue
        if size > room:
            batches.append([])
            room = _BATCH_BYTES
        batches[-1].append(change)
        room -= size
    for batch in batches:
        yield from zip(batch, read_objects(git, [change.blob for change in batch]), strict=True)
