"""Keeps what agents and users wrote from acting, once it is in a commit's message.

Git looks for trailers only in the last paragraph. But a forge that squashes a branch joins, indents and wraps
its messages, and acts on keywords anywhere. So each is spoilt wherever it stands, in a way that still reads well.
"""

import re

from treeyard.settings.commit import SKIPS_CI

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
# Some scripts, and emoji, need joiners, selectors and tags. Beside ASCII they only hide something.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff]"
    "|(?<![^\x00-\x7f])[\u034f\u061c\u180e\u200c\u200d\ufe00-\ufe0f\U000e0000-\U000e01ef]+(?!\u20e3)"
)
_KEY = r"(?:treeyard-\w+|[a-z-]{0,30}(?:ed|off)-by|on-behalf-of|change-id|skip-checks)(?=[ \t]*:)"
_TRAILER = re.compile(_KEY, re.IGNORECASE)
_TRAILER_LINE = re.compile(rf"^[^\w\n]{{0,20}}{_KEY}.*\n?", re.IGNORECASE | re.MULTILINE)
_VERB = r"(?<![a-z])(?:(?:clos|resolv)(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|(?:implement|reopen)(?:s|ed|ing)?)"
# GitLab also closes the issues of Jira, whose keys look like the names of some standards.
_ISSUE = (
    r"(?:issues?\s+)?(?:[\w./-]*[#!]\d+|G[HL]-\d+|\[issue:[\w./-]+\]"
    r"|https?://\S+?/(?:issues(?:/incident)?|pulls?|work_items|merge_requests)/\d+"
    r"|(?-i:(?!(?:UTF|SHA|ISO|RFC|CVE|PEP|AES)-)[A-Z][A-Z0-9_]+-\d+))"
)
_CLOSES = re.compile(rf"({_VERB}[\s:*]+)({_ISSUE})", re.IGNORECASE)
_CLOSES_ON_PURPOSE = rf"{_VERB}(?=[ \t:]+(?:[^\s{{]*\{{\s*labels\.|{_ISSUE}))"
_ON_PURPOSE = re.compile(f"{_KEY}|{SKIPS_CI.pattern}|{_CLOSES_ON_PURPOSE}", re.IGNORECASE)
# Below such a line, `git interpret-trailers` looks for no trailers, or `git am` takes the message to have ended.
ENDS_MESSAGE = re.compile(r"^(?=---|# -+ >8|diff -|Index: )", re.MULTILINE)
_SPARE = "\0"


def visible(text: str) -> str:
    """With no control characters, and no spaces at the ends of its lines."""
    text = _INVISIBLE.sub("", _ESCAPES.sub("", re.sub(r"\r\n?", "\n", text)))
    return "\n".join(line.rstrip() for line in text.split("\n")).strip("\n")


def inert(text: str) -> str:
    """For a whole message or body. A line that is a sign-off, a co-author or the like is left out."""
    return re.sub(r"\n{3,}", "\n\n", disarmed(_TRAILER_LINE.sub("", visible(text)))).strip("\n")


def disarmed(text: str) -> str:
    """`Signed-off-by:` becomes `Signed off by:`, `Fixes #1` becomes `Fixes (#1)`, and `[skip ci]` `(skip ci)`."""
    before = None
    while text != before:
        before, text = text, _TRAILER.sub(lambda found: found[0].replace("-", " "), text)
        text = _CLOSES.sub(r"\1(\2)", running_ci(text))
    return ENDS_MESSAGE.sub(" ", text).replace(_SPARE, "")


def running_ci(text: str) -> str:
    return SKIPS_CI.sub(r"(\1\2)", text)


def sparing_keywords(template: str) -> str:
    """Marks what the operator wrote on purpose, so that `disarmed` leaves it. No `visible` text has the mark."""

    def marked(found: re.Match[str]) -> str:
        keyword = found[0].replace("-", f"{_SPARE}-")
        return f"{keyword[0]}{_SPARE}{keyword[1:]}"

    return _ON_PURPOSE.sub(marked, template)
