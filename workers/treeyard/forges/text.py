"""Keeps what agents and users wrote from acting on a forge, and marks what Treeyard wrote."""

import re
from typing import Literal

_JOINER = "\u2060"
"""Invisible, and breaks any pattern that it is put into."""
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# These act even from a code block: a body may become a commit's message, where Markdown means nothing,
# and GitLab's idea of where a block ends has differed from Markdown's.
_ACTS_ANYWHERE = re.compile(
    r"[#!](?=\d)|\bGH(?=-\d)|/(?=(?:issues|pulls?|merge_requests|work_items)/\d)|<(?=!--)|^[ \t]*/(?=[a-z_]++(?!/))",
    re.IGNORECASE | re.MULTILINE,
)
_ACTS_IN_PROSE = re.compile(r"@|:(?=//)|\bwww(?=\.)", re.IGNORECASE)
_DRAFT = re.compile(r"^(\W*[wd])(?=(?:ip|raft)\b)", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~$#!]|^[-+=]|(?<=\d)[.)](?=\s)", re.MULTILINE)
_MARK = re.compile(r"<!-- treeyard ([\w.:/-]{1,300}) -->\s*", re.ASCII)


def as_text(text: str, form: Literal["quote", "code", "line", "title"] = "quote", limit: int = 10_000) -> str:
    """Markdown that shows `text` and does nothing: no mention, link, image, closing keyword, quick action or mark.

    `quote` is for prose and `code` for output; each is a block, to be set between blank lines. `line` goes within
    a sentence or a table's cell. `title` is for a title, which is not Markdown. Of more than `limit` characters,
    `code` keeps the end and the others the start.
    """
    text = _UNPRINTABLE.sub("", _ESCAPES.sub("", re.sub(r"\r\n?", "\n", text))).strip("\n")
    if form in ("line", "title"):
        text = " ".join(text.split())
    if len(text) > limit:
        text = f"…{text[1 - limit :]}" if form == "code" else f"{text[: limit - 1]}…"
    text = _ACTS_ANYWHERE.sub(rf"\g<0>{_JOINER}", text)
    if form == "code":
        text = re.sub(r"``(?=`)", f"``{_JOINER}", text)
        return f"```text\n{text}\n```"
    text = _ACTS_IN_PROSE.sub(rf"\g<0>{_JOINER}", text)
    if form == "title":
        return _DRAFT.sub(rf"\1{_JOINER}", text)
    lines = [_MARKUP.sub(r"\\\g<0>", line.strip()) for line in text.split("\n")]
    return lines[0] if form == "line" else "\n".join(f"> {line}".rstrip() for line in lines)


def marked(key: str, text: str) -> str:
    mark = f"<!-- treeyard {key} -->"
    if not _MARK.fullmatch(mark):
        raise ValueError(f"{key!r} cannot be a comment's key")
    return f"{mark}\n\n{text.strip()}"


def split_mark(body: str) -> tuple[str | None, str]:
    """A comment's key and the rest of it. Anyone can write a mark, so it counts only in the token's own comments."""
    found = _MARK.match(body)
    return (found[1], body[found.end() :].replace("\r\n", "\n").strip()) if found else (None, body)
