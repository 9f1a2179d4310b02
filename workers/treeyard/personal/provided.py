"""What `create` put in a worktree beside the checkout. While it stays as it was, it is nobody's work."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from treeyard.base.stored import Stored
from treeyard.personal.project import Checkout

Stamps = dict[str, str]
"""By path. Any write to a file changes its stamp."""


class Provided(Stored):
    expendable = True

    files: Stamps = {}
    copies: tuple[str, ...] = ()
    """Those that came from the main checkout. Once the original is gone, the copy may be the only one."""
    outputs: tuple[str, ...] = ()
    """Dependency folders that `setup` made, which git need not ignore."""
    commits: tuple[str, ...] = ()
    """What the submodules started with."""

    @classmethod
    def of(cls, checkout: Checkout) -> "Provided":
        return cls.load(_file(checkout)) or cls()

    def keep(self, checkout: Checkout) -> None:
        if self != Provided():
            self.save(_file(checkout))

    def intact(self, root: Path, main: Path) -> set[str]:
        orphans = {path for path in self.copies if not os.path.lexists(main / path)}
        return {path for path, _ in stamps_of(root, self.files).items() & self.files.items()} - orphans


def stamps_of(root: Path, paths: Iterable[str]) -> Stamps:
    stamps = {}
    for path in paths:
        with suppress(OSError):
            status = os.lstat(f"{root}/{path}")
            stamps[path] = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return stamps


def _file(checkout: Checkout) -> Path:
    return checkout.git_dir / "treeyard-provided.json"
