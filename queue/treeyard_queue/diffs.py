"""A task's change as it is stored, which is git's patch with notes where it is cut, and as callers see it.

A note is a line in square brackets. No line of a patch starts with one, so no file's content can pass for a note.
"""

import codecs
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any, Literal

from treeyard_queue.task import Record

FILE_START = "diff --git "
_CUT_FILE = re.compile(r"\n\[Cut here\. The whole file has \+(\d+) -(\d+)\.\]$")
_LAST_NOTE = re.compile(r"\n\[(The diff is cut.*)\]$")
_ALL_LISTED = "Every file is listed"


class ChangedFile(Record):
    path: str
    old_path: str | None = None
    """If it was renamed."""
    status: Literal["added", "deleted", "renamed", "modified"]
    added: int
    removed: int
    """Lines, in the whole file's change, even where `diff` has only part of it."""
    binary: bool
    cut: bool
    """Whether `diff` lacks some of its lines."""
    lines: tuple[int, int]
    """Where it is in `diff`: its first line and the one after its last, counted from 0."""


class Diff(Record):
    diff: str
    change: str | None
    """What to approve, while the task is in review."""
    files: list[ChangedFile]
    all_listed: bool
    """Whether `files` has every file of the change."""
    current: bool
    """False if the task has begun a round since this was collected."""
    notices: list[str]
    """For people: what is left out or out of date."""


def cut_file_note(added: int, removed: int) -> str:
    return f"[Cut here. The whole file has +{added} -{removed}.]\n"


def cut_diff_note(task_id: str, cut: int, unlisted: int) -> str:
    listed = f"{unlisted:,} more files are not even listed" if unlisted else _ALL_LISTED
    return (
        f"[The diff is cut at 2 MiB, in {cut:,} of its files. {listed}. "
        f"`treeyard checkout {task_id}` brings you all of the change.]\n"
    )


def read_diff(reply: dict[str, Any]) -> Diff:
    text, now, collected = reply["diff"], reply["round"], reply["collected"]
    patch = text.removesuffix("\n")
    note = _LAST_NOTE.search(patch[-500:])
    files = list(_files(patch.removesuffix(note[0]) if note else patch))
    if note and files and not any(file.cut for file in files) and "of its files" not in note[1]:
        # The first release cut the patch as a whole, wherever the limit fell.
        files[-1] = files[-1].model_copy(update={"cut": True})
    notices = [note[1]] if note else []
    current = not text or now <= max(1, collected)
    if not current:
        when = f"is as round {collected} left it" if collected else "may be from an earlier round"
        notices.insert(0, f"This diff {when}. What round {now} has done to the files is not in it.")
    return Diff(
        diff=text,
        change=reply.get("change"),
        files=files,
        all_listed=not note or _ALL_LISTED in note[1],
        current=current,
        notices=notices,
    )


def _files(patch: str) -> Iterator[ChangedFile]:
    before, *sections = f"\n{patch}".split(f"\n{FILE_START}")
    start = before.count("\n")
    # A file that becomes a link has two sections: one deletes it, and one adds it.
    for names, same in groupby(sections, lambda section: section.partition("\n")[0]):
        parts = list(same)
        heads = "\n".join(part.partition("\n@@ ")[0] for part in parts)
        cuts = [_CUT_FILE.search(part[-100:]) for part in parts]
        counts = [(int(c[1]), int(c[2])) if c else _count(part) for part, c in zip(parts, cuts, strict=True)]
        renamed = [_unquoted(name) for name in re.findall(r"\nrename (?:from|to) ([^\n]*)", heads)]
        new, gone = "\nnew file " in heads, "\ndeleted file " in heads
        end = start + sum(part.count("\n") + 1 for part in parts)
        yield ChangedFile(
            path=renamed[-1] if renamed else _unquoted(names[: len(names) // 2]).removeprefix("a/"),
            old_path=renamed[0] if renamed else None,
            status="renamed" if renamed else "modified" if new == gone else "added" if new else "deleted",
            added=sum(added for added, _ in counts),
            removed=sum(removed for _, removed in counts),
            binary="\nBinary files " in heads,
            cut=any(cuts),
            lines=(start, end),
        )
        start = end


def _count(section: str) -> tuple[int, int]:
    hunks = section.partition("\n@@ ")[2]
    return hunks.count("\n+"), hunks.count("\n-")


def _unquoted(name: str) -> str:
    """Git puts an unusual name in quotes, with the escapes of C."""
    if not name.startswith('"'):
        return name
    return codecs.escape_decode(name[1:-1].encode())[0].decode(errors="backslashreplace")
