"""Reading commits and trees, with no checkout."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from treeyard.git.repository import Repository, split_nul

GITLINK = "160000"
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
"""How a file starts that stands in for one in Git LFS."""


Listing = dict[str, str]
"""The files of a commit: each path with `<mode> <type> <object>`."""


@dataclass(frozen=True)
class PathChange:
    """One path in a diff. A rename is a deletion and an addition, so both of its ends are seen."""

    path: str
    old_mode: str
    mode: str
    old_blob: str
    blob: str

    @property
    def added(self) -> bool:
        return self.old_mode == "000000"

    @property
    def deleted(self) -> bool:
        return self.mode == "000000"


def list_files(git: Repository, commit: str) -> Listing:
    return parse_listing(git("ls-tree", "-r", "-z", commit).stdout)


def parse_listing(output: bytes) -> Listing:
    return {path: facts for facts, _, path in (row.partition("\t") for row in split_nul(output))}


def is_plain_file(facts: str) -> bool:
    return facts.startswith("100")


def changes_between(git: Repository, old: str, new: str) -> list[PathChange]:
    fields = split_nul(git("diff-tree", "-r", "-z", "--no-renames", old, new).stdout)
    return [
        PathChange(path, *facts.removeprefix(":").split()[:4])
        for facts, path in zip(fields[::2], fields[1::2], strict=True)
    ]


def read_objects(git: Repository, names: Sequence[str]) -> list[bytes | None]:
    """The content of each object, such as a blob id or `<commit>:<path>`. None where there is none."""
    if not names:
        return []
    output = git("cat-file", "--batch", stdin=b"".join(os.fsencode(name) + b"\n" for name in names)).stdout
    contents: list[bytes | None] = []
    start = 0
    for _ in names:
        body = output.index(b"\n", start) + 1
        size = output[start : body - 1].rpartition(b" ")[2]
        contents.append(output[body : body + int(size)] if size.isdigit() else None)
        start = body + int(size) + 1 if size.isdigit() else body
    return contents


def is_ancestor(git: Repository, commit: str, of: str) -> bool:
    """False also where `commit` is unknown here, which means that `of` cannot contain it."""
    return commit == of or git.attempt("merge-base", "--is-ancestor", commit, of).ok
