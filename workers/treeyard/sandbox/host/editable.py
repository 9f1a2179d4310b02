"""Points editable installs of a real checkout at the task's own worktree."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from treeyard.sandbox.host.toolchains import real, under


@dataclass(frozen=True)
class Editable:
    """A file among installed Python packages that names folders of a checkout."""

    file: Path
    text: bytes
    checkout: re.Pattern[bytes]

    def pointed_at(self, work: Path) -> bytes:
        return self.checkout.sub(lambda _: bytes(work), self.text)

    def import_folders(self, work: Path) -> Iterator[Path]:
        """What PYTHONPATH needs, to win over this file."""
        ours = re.escape(bytes(work))
        for line in self.pointed_at(work).splitlines():
            if re.match(ours, line):
                yield Path(os.fsdecode(line.strip()))
            elif line.startswith(b"MAPPING"):
                for package in re.findall(b"'(" + ours + b"/[^']*)'", line):
                    yield Path(os.fsdecode(package)).parent


def editables(prefixes: Iterable[Path], checkouts: Sequence[Path]) -> list[Editable]:
    found = []
    names = b"|".join(re.escape(bytes(path)) for path in sorted(checkouts, reverse=True))
    for prefix in sorted(prefixes) if names else ():
        for packages in prefix.glob("lib/python*/*-packages"):
            # A path into a virtual environment stays as it is, even where that lies in the checkout.
            kept = b"(?!%b/)" % re.escape(bytes(prefix)) if under(prefix, checkouts) else b""
            pattern = re.compile(rb"(?<![\w/.-])%b(?:%b)(?=[/'\"\r\n]|\Z)" % (kept, names))
            for file in (*packages.glob("*.pth"), *packages.glob("*editable*.py")):
                with suppress(OSError):
                    if real(file) == file and pattern.search(text := file.read_bytes()):
                        found.append(Editable(file, text, pattern))
    return found
