"""Upkeep of what a mirror holds beside its own objects: its submodules, and Git LFS content."""

import time
from contextlib import suppress

from treeyard.base.faults import Fatal, Transient
from treeyard.base.locks import hold
from treeyard.git.lfs import STORE
from treeyard.git.mirror import TARGET_REF, Mirror
from treeyard.git.objects import list_files
from treeyard.git.repository import Repository
from treeyard.git.submodule_store import LISTED, STORES, USED
from treeyard.git.submodules import gitlinks, submodules_of
from treeyard.maintenance.duty import DutyContext

UNUSED_LIFE = 14 * 86400
"""All of it can be fetched again."""
REFRESH_EVERY = 3600
_MOST_PACKS = 20


def tidy_stores(duty: DutyContext, mirror: Mirror, oldest_borrower: float) -> None:
    """A checkout marks all that it borrows as used, so what is unused since before the oldest is nobody's."""
    cutoff = oldest_borrower - UNUSED_LIFE
    if (large := mirror.objects / STORE).exists():
        for file in (*large.glob("objects/*/*/*"), *large.glob("tmp/*"), *large.glob("incomplete/*")):
            with suppress(FileNotFoundError):
                if file.stat().st_mtime < cutoff:
                    duty.discard(file, "unused")
    stores = sorted(mirror.objects.glob(f"{STORES}/*.git"))
    if stores and not duty.dry_run:
        _refresh(mirror)
    for store in stores:
        with hold(store.with_suffix(".lock")):
            if (store / USED if (store / USED).exists() else store).stat().st_mtime < cutoff:
                duty.discard(store, "unused")
            elif not duty.dry_run and len(list(store.glob("objects/pack/*.pack"))) >= _MOST_PACKS:
                Repository(store, env={"GIT_DIR": str(store)})("repack", "-adnq", "--keep-unreachable")


def _refresh(mirror: Mirror) -> None:
    """So that an agent sees newer commits to move to. A submodule that is away is reported to tasks that need it."""
    with suppress(Transient, Fatal):
        for module in submodules_of(mirror, gitlinks(list_files(mirror.git, TARGET_REF)), TARGET_REF):
            store = module.store
            if (
                store
                and not store.clone
                and time.time() - (store.path / LISTED).stat().st_mtime > REFRESH_EVERY
            ):
                store.refresh()
