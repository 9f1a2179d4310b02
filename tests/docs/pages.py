"""The README, the contributors' guide and the manual, taken apart."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def blocks(*languages, pages=PAGES):
    return [
        Block(page, page.read_text()[: found.start()].count("\n") + 1, found[1], textwrap.dedent(found[2]))
        for page in pages
        for found in _FENCE.finditer(page.read_text())
        if found[1] in languages
    ]


def prose(page):
    return _FENCE.sub("", page.read_text())
