"""A contract written as Markdown: its fields are the front matter, and the rest is its prompt."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from treeyard_queue.contract import Contract

_OPENING = re.compile(r"\s*(---|\+\+\+)[ \t]*\n")
_CLOSING = {"---": re.compile(r"^(---|\.\.\.)[ \t]*$", re.M), "+++": re.compile(r"^\+\+\+[ \t]*$", re.M)}
_HEADING = re.compile(r"#{1,6}[^\S\n]+(\S.{0,999})")
_CLOSING_MARKS = re.compile(r"\s#+$")
# A contract's field at the top and a fence below it, though what is above the field is no opening fence.
_BROKEN_OPENING = re.compile(
    rf"(<!--.*?-->\s*)?([-+\u2013\u2014]+\w*\s+)?({'|'.join(Contract.model_fields)})[ \t]*[:=].*^[-+]{{3,}}\s*$",
    re.M | re.S,
)


def looks_like_markdown(text: str) -> bool:
    """Front matter with no prompt. Read as YAML, where `---` also starts a document, it would be no contract."""
    try:
        _, front, _ = _split(text)
    except ValueError:
        return False
    has_field = re.search(r"^\w[\w-]*[ \t]*[:=]", front, re.M)
    return bool(has_field) and not re.search(r"""\b(prompt|contracts)["']?[ \t]*:""", front, re.I)


def parse_markdown(text: str, parsers: Mapping[str, Callable[[str], list[Any]]]) -> dict[Any, Any]:
    """`parsers` has one for each fence: `---` is around YAML, and `+++` around TOML."""
    fence, front, body = _split(text)
    # As a prompt, it would run without its `allow` or its `approve`.
    if not fence and _BROKEN_OPENING.match(body[:4096]):
        raise ValueError("it must start with a line of only --- or +++, if its first lines are front matter")
    fields = next(iter(parsers[fence](front) if fence else ()), None) or {}
    if not isinstance(fields, dict):
        raise ValueError("its front matter must be fields, such as `id: fix-login`")
    given = {str(key).strip().lower() for key, value in fields.items() if value is not None}
    if "prompt" in given:
        if body:
            raise ValueError("it has a `prompt` field as well as text after the front matter; keep one")
        return fields
    heading = _HEADING.match(body)
    title = (
        {"title": _CLOSING_MARKS.sub("", heading[1].strip()).strip()}
        if heading and "title" not in given
        else {}
    )
    return (
        {key: value for key, value in fields.items() if value is not None} | title | {"prompt": body or None}
    )


def _split(text: str) -> tuple[str, str, str]:
    """The fence, the front matter and the body. The front matter keeps its line numbers, for errors."""
    text = re.sub(r"\r\n?", "\n", text)
    if not (opening := _OPENING.match(text)):
        return "", "", text.strip()
    fence = opening[1]
    if not (closing := _CLOSING[fence].search(text, opening.end())):
        raise ValueError(f"its front matter has no closing {fence}")
    front = "\n" * opening[0].count("\n") + text[opening.end() : closing.start()]
    return fence, front, text[closing.end() :].strip()
