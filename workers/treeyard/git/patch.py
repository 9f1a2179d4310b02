"""A change as a patch of bounded size, in which every file has its place and no file crowds out another."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from treeyard.git.repository import Repository
from treeyard_queue.diffs import FILE_START, cut_diff_note, cut_file_note
from treeyard_queue.limits import MAX_DIFF_BYTES, MAX_DIFF_HEADER_BYTES

_WORTH_READING = 16 * 1024
"""With very many files, it is better to show some whole than a scrap of each."""
_FILE_START = FILE_START.encode()


@dataclass
class _Section:
    header: bytearray = field(default_factory=bytearray)
    hunks: bytearray = field(default_factory=bytearray)
    """As much of them as is kept."""
    size: int = 0
    """Of all its hunks."""
    added: int = 0
    removed: int = 0

    @property
    def cut(self) -> bool:
        return len(self.hunks) < self.size

    def __str__(self) -> str:
        # Two bytes that are not UTF-8 would look alike as U+FFFD, and so hide a change from one to the other.
        text = (self.header + self.hunks).decode(errors="backslashreplace")
        return text + cut_file_note(self.added, self.removed) if self.cut else text


def bounded_patch(git: Repository, old: str, new: str, task_id: str) -> str:
    """In the form that `treeyard_queue.diffs` reads."""
    lines = git.lines("-c", "core.quotePath=false", "diff-tree", "-p", "-M", old, new, longest=MAX_DIFF_BYTES)
    sections: list[_Section] = []
    unlisted = headers = kept = 0
    for section in _sections(lines):
        headers += len(section.header)
        if headers > MAX_DIFF_HEADER_BYTES:
            unlisted += 1
            continue
        sections.append(section)
        kept += len(section.hunks)
        if kept > 8 * MAX_DIFF_BYTES:
            _share_out(sections)
            kept = MAX_DIFF_BYTES
    _share_out(sections)
    cut = sum(section.cut for section in sections)
    return "".join(map(str, sections)) + (cut_diff_note(task_id, cut, unlisted) if cut or unlisted else "")


def _sections(lines: Iterable[bytes]) -> Iterator[_Section]:
    """A very long line comes in pieces."""
    section, starts_line = _Section(), True
    for line in lines:
        if starts_line and line.startswith(_FILE_START) and section.header:
            yield section
            section = _Section()
        if not section.size and not line.startswith(b"@@ "):
            section.header += line
        else:
            if section.size < MAX_DIFF_BYTES:
                section.hunks += line
            section.size += len(line)
            section.added += starts_line and line.startswith(b"+")
            section.removed += starts_line and line.startswith(b"-")
        starts_line = line.endswith(b"\n")
    if section.header:
        yield section


def _share_out(sections: Sequence[_Section]) -> None:
    """Small files stay whole, and the large ones share what they leave."""
    left = MAX_DIFF_BYTES
    for served, section in enumerate(sorted(sections, key=lambda each: each.size)):
        share = max(left // (len(sections) - served), min(left, _WORTH_READING))
        del section.hunks[section.hunks.rfind(b"\n", 0, share) + 1 :]
        left -= len(section.hunks)
