"""A worktree that has just been checked out, and in which no command has run."""

import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

from treeyard.disk.inventory import Inventory
from treeyard.disk.mtimes import Mtimes
from treeyard.git.index import BACKDATE_NS, refresh_entries
from treeyard.git.objects import Listing, list_files
from treeyard.workspace.context import RepoContext
from treeyard.workspace.spares import INDEX, INVENTORY, NOTES


@dataclass
class Pristine:
    context: RepoContext
    root: Path
    commit: str
    inventory: Inventory
    listing: Listing | None = None
    just_changed: list[str] = field(default_factory=list)
    """Files whose ctime is so recent that git, which counts whole seconds, could miss another change."""

    @property
    def files(self) -> Listing:
        """All that the worktree holds. It is listed only when it is asked for, as it can be long."""
        if self.listing is None:
            self.listing = list_files(self.context.mirror.git, self.commit)
        return self.listing

    def date(self, exceptions: Mtimes, not_before: int = 0) -> None:
        """Give all paths one mtime, which is `not_before` or later, but for the `exceptions`."""
        self.inventory.redate(self.root / "work", self.date_from(not_before), exceptions)
        self.record()

    def date_from(self, not_before: int) -> int:
        """The date that the files have, if that will do: to change it is to touch them all."""
        date, now = self.inventory.date, time.time_ns()
        return date if not_before <= date <= now else max(not_before, now - BACKDATE_NS)

    def record(self) -> None:
        """Tell git that the files are unchanged, and note them all for the day that this becomes a spare."""
        index, notes = self.root / "git" / "index", self.root / NOTES
        # The `acquire` hook may have used git since the first time, and no spare may start from what it did.
        apart = (notes / INDEX).exists() and (notes / INDEX).read_bytes() != index.read_bytes()
        (notes / INVENTORY).unlink(missing_ok=True)
        self.just_changed = self._refresh(index)
        if apart:
            self._refresh(notes / INDEX)
        elif notes.exists():
            (notes / INDEX).unlink(missing_ok=True)
            shutil.copyfile(index, notes / INDEX)
        self.inventory.restamped = set()
        if notes.exists():
            self.inventory.save(notes / INVENTORY)

    def _refresh(self, index: Path) -> list[str]:
        owner = self.context.sandbox.owner
        return refresh_entries(index, self.root / "work", self.commit, owner, self.inventory.restamped)
