"""The keys of a `[repos.NAME.commit]` table. The docstrings are the config reference."""

import re

from pydantic import Field, field_validator

from treeyard_queue.model import Written, nearest

PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}\n]*)\}|[{}]")
"""It also finds doubled braces, which stand for one, and stray ones."""
SKIPS_CI = re.compile(
    r"\[((?:skip[ _-]+[\w-]+|[\w-]{1,30}[ _-]+skip|no[ _-]ci))\]|\*\*\*(NO_CI)\*\*\*", re.IGNORECASE
)
_NAMES = ("title", "typed_title", "body", "id", "agent", "model")


def placeholder_name(written: str) -> str:
    """A label's name keeps its case."""
    kind, dot, label = written.strip().partition(".")
    return f"{kind.lower()}{dot}{label}"


class CommitSettings(Written):
    template: str = Field("{title}\n\n{body}", min_length=1, max_length=4000)
    """The message above Treeyard's trailers. It may also use `{typed_title}`, `{id}`, `{agent}`, `{model}` and
    `{labels.NAME}`."""
    sign_off: bool = False
    """Add a `Signed-off-by` trailer with your git identity."""
    sign: bool = False
    """Sign with your git signing key, GPG or SSH. If that fails, nothing lands."""

    @field_validator("template")
    @classmethod
    def _can_be_filled(cls, template: str) -> str:
        template = re.sub(r"[ \t]*(\r\n?|\n)", "\n", template)
        if "\\n" in template:
            raise ValueError(
                "it has a backslash and an n; in TOML, \\n is a line break only in double quotes"
            )
        if re.search(r"[\x00-\x08\x0b-\x1f\x7f]", template):
            raise ValueError("it has a control character")
        if re.search(r"treeyard-\w+\s*:", template, re.IGNORECASE):
            raise ValueError("Treeyard adds its own trailers, so leave them out")
        for found in PLACEHOLDER.finditer(template):
            if found[0] in ("{", "}"):
                raise ValueError(f"it has a stray {found[0]}; for the character itself, write it twice")
            name = "title" if found[1] is None else placeholder_name(found[1])
            if name not in _NAMES and not re.fullmatch(r"labels\..+", name):
                raise ValueError(
                    f"{found[0][:80]} stands for nothing; {nearest(name[:80], [*_NAMES, 'labels.NAME'])}"
                )
        return template

    @property
    def placeholders(self) -> set[str]:
        return {placeholder_name(name) for name in PLACEHOLDER.findall(self.template) if name}
