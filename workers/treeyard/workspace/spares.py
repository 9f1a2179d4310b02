"""Checkouts whose workspace is no longer needed, kept so that the next workspace writes only what differs.

A spare is a folder with `work`, and the inventory and the index from before any command ran there. A `used` one
is as its last command left it. A `clean` one holds only what that inventory proved to be untouched. Whoever
takes one renames it, so no two can, and one that a crash leaves half taken is discarded with its workspace.
"""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex

from treeyard.base.home import Home
from treeyard.base.locks import try_lock
from treeyard.base.tree import names_in
from treeyard.disk.inventory import Inventory
from treeyard.disk.processes import is_occupied
from treeyard.disk.transfer import throw_away

NOTES = "checkout"
"""The folder of a workspace that has these four files. With `work` moved into it, it is a spare."""
INVENTORY, INDEX, KIND, COMMIT = "inventory", "index", "kind", "commit"
NAME = re.compile(r"([0-9a-f]{16})-([0-9a-f]{16})-([0-9a-f]{16})\.(used|clean)")
MOST = 16
"""For each repo. Maintenance keeps fewer."""


@dataclass(frozen=True)
class Spare:
    folder: Path
    mirror: str
    recipe: str
    """A digest of all that decides, beside the commit, what a checkout holds."""
    since: float
    clean: bool

    def is_at(self, commit: str) -> bool:
        with suppress(OSError):
            return (self.folder / COMMIT).read_bytes() == commit.encode()
        return False


def spares_of(home: Home, mirror: str = "") -> list[Spare]:
    """Newest first, as that one is likely to be nearest to the target."""
    # Not by `home.spares`, which would make the folder: eviction must work on a full disk.
    names = filter(None, map(NAME.fullmatch, names_in(home.path, "spares")))
    found = [
        Spare(home.spares / name[0], name[1], name[2], int(name[3], 16) / 1e9, name[4] == "clean")
        for name in names
        if mirror in ("", name[1])
    ]
    return sorted(found, key=lambda spare: -spare.since)


def keep_as_spare(home: Home, root: Path) -> None:
    """Take the worktree out of a workspace that is about to be discarded. No command may be running there."""
    notes = root / NOTES
    with suppress(OSError):
        kind = (notes / KIND).read_text()
        room = len(spares_of(home, kind.partition("-")[0])) < MOST
        if room and (notes / INVENTORY).exists() and not is_occupied(root):
            (root / "work").rename(notes / "work")
            notes.rename(home.spares / f"{kind}-{time.time_ns():016x}.used")


def rule_out_reuse(root: Path) -> None:
    with suppress(OSError):
        (root / NOTES / KIND).unlink()


def take_spare(home: Home, kind: str, commit: str, place: Path) -> Spare | None:
    """Rename to `place` the one that is quickest to bring to `commit`. Those of another recipe are discarded."""
    mirror, _, recipe = kind.partition("-")

    def order(spare: Spare) -> tuple[bool, bool, bool]:
        return spare.recipe == recipe, not spare.clean, not spare.is_at(commit)

    for spare in sorted(spares_of(home, mirror), key=order):
        if spare.recipe != recipe:
            throw_away(home, spare.folder)
            continue
        with suppress(FileNotFoundError):
            spare.folder.rename(place)
            return spare
    return None


def clean_spares(home: Home) -> None:
    """Move what commands left in spares to the trash. The slow part, the survey, leaves each free to be taken."""
    for spare in spares_of(home):
        if spare.clean:
            continue
        try:
            inventory = Inventory.load(spare.folder / INVENTORY)
            _clean(home, spare, inventory, inventory.touched(spare.folder / "work"))
        except OSError:
            throw_away(home, spare.folder)


def _clean(home: Home, spare: Spare, inventory: Inventory, touched: set[str]) -> None:
    """In `scratch`, from which maintenance clears what a dead process leaves."""
    folder = home.scratch / f"scratch-{token_hex(8)}"
    lock = try_lock(home, folder)
    assert lock, "nobody else knows this name"
    with lock:
        spare.folder.rename(folder)
        try:
            used = (folder / "work").rename(folder / "used")
            (folder / "work").mkdir()
            inventory.move_rest(used, folder / "work", touched)
            inventory.save(folder / INVENTORY)
            throw_away(home, used)
            folder.rename(spare.folder.with_suffix(".clean"))
        finally:
            throw_away(home, folder)
