"""What changed files hold that must not enter history."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from treeyard.base.masking import SHORTEST
from treeyard.git.objects import GITLINK, LFS_POINTER, PathChange, read_objects
from treeyard.git.repository import Repository

MAX_FILE_BYTES = 100 * 1024 * 1024
_BATCH_BYTES = 16 * 1024 * 1024
_MARKER = re.compile(rb"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)


def secret_bytes(secrets: Sequence[str]) -> list[bytes]:
    return [
        secret.strip().encode(errors="surrogateescape")
        for secret in secrets
        if len(secret.strip()) >= SHORTEST
    ]


def content_faults(
    git: Repository, changes: Sequence[PathChange], secrets: Sequence[str]
) -> dict[str, list[str]]:
    """Paths by reason code. Only what a change adds counts, so a file that already had markers may be edited."""
    faults: dict[str, list[str]] = defaultdict(list)
    hidden = secret_bytes(secrets)
    moved = {change.old_blob for change in changes}
    faults["unsupported_change"] = [c.path for c in changes if c.mode == GITLINK]
    faults["secret"] = [c.path for c in changes if any(s in c.path.encode(errors="replace") for s in hidden)]
    written = [c for c in changes if not c.deleted and c.mode != GITLINK and c.blob not in moved]
    for change, new in _contents(git, written):
        if new is None:
            faults["file_too_large"].append(change.path)
            continue
        if new.startswith(LFS_POINTER):
            faults["unsupported_change"].append(change.path)
        held, markers = [secret for secret in hidden if secret in new], _markers(new)
        if held or markers:
            old = (not change.added and read_objects(git, [change.old_blob])[0]) or b""
            faults["secret"] += [change.path] * any(secret not in old for secret in held)
            faults["conflict_markers"] += [change.path] * (markers > _markers(old))
    return faults


def _markers(content: bytes) -> int:
    if b"<<<<<<<" not in content and b">>>>>>>" not in content:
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
