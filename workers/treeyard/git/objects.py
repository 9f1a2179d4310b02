"""Reading commits and trees, with no checkout."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from treeyard.base.faults import Transient, transient
from treeyard.git.repository import Repository, split_nul

GITLINK = "160000"
SYMLINK = "120000"
_MOST_PATHSPECS = 50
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


def pathspecs(changes: Sequence[PathChange]) -> list[str] | None:
    """To confine git to these paths. None for many: git tries every pathspec on every file."""
    return [f":(literal){change.path}" for change in changes] if len(changes) <= _MOST_PATHSPECS else None


def read_objects(git: Repository, names: Sequence[str]) -> list[bytes | None]:
    """The content of each object, such as a blob id or `<commit>:<path>`. None where there is none."""
    if not names:
        return []
    read = git("cat-file", "--batch", stdin=b"".join(os.fsencode(name) + b"\n" for name in names))
    output = read.stdout
    contents: list[bytes | None] = []
    start = 0
    for _ in names:
        body = output.index(b"\n", start) + 1
        size = output[start : body - 1].rpartition(b" ")[2]
        contents.append(output[body : body + int(size)] if size.isdigit() else None)
        start = body + int(size) + 1 if size.isdigit() else body
    # Git also answers "missing" for an object that is there and cannot be read.
    if None in contents and b"error: " in read.stderr:
        raise transient("git_failed", f"git cat-file failed in {git.path}: {read.complaint}")
    return contents


def parents_of(git: Repository, commits: Sequence[str]) -> dict[str, list[str]]:
    """As each commit itself names them, whether or not the repo has them."""
    return {
        commit: [row[7:].decode() for row in text.partition(b"\n\n")[0].split(b"\n") if row[:7] == b"parent "]
        for commit, text in zip(commits, read_objects(git, commits), strict=True)
        if text
    }


def boundary_of(git_dir: Path) -> set[str]:
    """The commits at which a shallow repo's history is cut off. None in a whole one."""
    try:
        return set((git_dir / "shallow").read_text().split())
    except FileNotFoundError:
        return set()


class HistoryUnknown(Transient):
    """The answer lies in history that a shallow source does not have."""


def is_ancestor(git: Repository, commit: str, of: str, *, since: str = "") -> bool:
    """For a bare repo. False only where that is certain: otherwise it raises `HistoryUnknown` or `Transient`.

    `since` is an ancestor of `commit`. It bounds the search where the repo is shallow and lacks `commit`.
    """
    if commit == of:
        return True
    asked, boundary = git.attempt("merge-base", "--is-ancestor", commit, of), boundary_of(git.path)
    # Status 1 is "no", but git also gives it, with a complaint, when it could not read a commit on the way.
    answered = asked.status == 1 and b"error: " not in asked.stderr
    if asked.ok or (answered and not boundary):
        return asked.ok
    names = [name for name in (commit, since) if name]
    known = [name for name, text in zip(names, read_objects(git, names), strict=True) if text]
    if commit in known and not answered:
        raise transient("git_failed", f"git merge-base failed in {git.path}: {asked.complaint}")
    # `commit` is in none of the history that is here. It can only lie behind a cut that is not behind it.
    walked = git("rev-list", of, *(f"^{name}" for name in known), "--").text.split()
    if cuts := [cut for cut, parents in parents_of(git, sorted(boundary & set(walked))).items() if parents]:
        raise HistoryUnknown(
            "history_unknown",
            f"The repo is a shallow clone whose history ends at {cuts[0][:10]}, so it does not show whether "
            f"{of[:10]} contains {commit[:10]}. Run `git fetch --unshallow` in it.",
        )
    return False
