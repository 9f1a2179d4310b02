"""Starting a worktree's reconstructible folders as clones of a sibling's, or else as copies."""

import errno
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from treeyard.base.locks import hold
from treeyard.base.tree import delete, walk
from treeyard.disk.clone import Cloned, ReflinkUnsupported, clone, supports_reflinks
from treeyard.disk.mtimes import align, with_parents
from treeyard.disk.reflinks import written_ns
from treeyard.disk.space import space_on
from treeyard.ecosystems import cargo
from treeyard.ecosystems.reconstructible import find_ignored
from treeyard.ecosystems.relocation import relocate
from treeyard.personal.config import UserSettings
from treeyard.personal.local_files import in_brief
from treeyard.personal.project import Checkout, Project
from treeyard.personal.siblings import Base, Offer, nearest_first, offer_of
from treeyard_queue.errors import TreeyardError
from treeyard_queue.units import format_size

QUIET_NS = 2_000_000_000
_POLL = 0.2
_PROGRESS = 5

WHY_SKIPPED = {
    "reflink_unsupported": "cloning needs both checkouts on one XFS, Btrfs or APFS volume",
    "no_source": "no other checkout has dependencies or build outputs",
    "lockfile_mismatch": "no other checkout has the same lockfiles",
    "not_relocatable": "the other checkout's virtual environment would not work at this path",
    "unsettled": "the other checkout's outputs were still being written",
    "not_ignored": "this commit does not ignore them",
    "disk_budget": "a copy would take the disk below its floor",
    "clone_failed": "the other checkout's files could not be read",
    "no_setup": "--no-setup was given",
}


@dataclass
class SeedReport:
    source: Path | None = None
    paths: list[str] = field(default_factory=list)
    method: Literal["reflink", "copy"] | None = None
    built_in_place: list[str] = field(default_factory=list)
    """Files of the source's that go with `paths`, and have yet to be copied."""
    waited: float = 0
    unsettled: bool = False
    skipped: str | None = None
    """Why something, or everything, was left out: a key of `WHY_SKIPPED`."""

    @property
    def summary(self) -> str:
        why = f"{WHY_SKIPPED[self.skipped]} ({self.skipped})" if self.skipped else ""
        if not self.paths:
            return f"No dependencies were brought: {why}."
        did = f"{'Copied' if self.method == 'copy' else 'Cloned'} {in_brief(self.paths)} from {self.source}."
        return did + (f" The rest was left out: {why}." if why else "")


@dataclass
class Seeder:
    project: Project
    checkout: Checkout
    commit: str
    listed: Sequence[str]
    user: UserSettings
    say: Callable[[str], None]
    behind_checkout: Executor
    """One thread, which is checking the worktree out. What it is given next waits for that."""
    result: SeedReport = field(default_factory=SeedReport)

    @cached_property
    def base(self) -> Base:
        return Base.of(self.project, self.commit)

    @cached_property
    def can_clone(self) -> bool:
        return supports_reflinks(self.checkout.path)

    def seed(
        self,
        wanted: Callable[[str], bool] = lambda _: True,
        accept: Callable[[Offer], Offer | None] = lambda offer: offer,
    ) -> SeedReport:
        """Take the `wanted` paths of the nearest sibling whose offer `accept` lets through."""

        def offer_from(sibling: Checkout) -> Offer | None:
            try:
                offer = offer_of(sibling, self.base, self.checkout.path, self.listed, wanted)
                return offer and accept(offer)
            except (TreeyardError, OSError):
                return None  # It is broken, or was removed just now.

        self.result.skipped = None
        partial: list[Offer] = []
        for offer in filter(
            None, map(offer_from, nearest_first(self.project, self.base, self.checkout.path))
        ):
            if offer.left_out:
                partial.append(offer)
            elif self._take(offer, offer_from):
                return self.result
        for offer in partial:
            self.result.skipped = self.result.skipped or offer.left_out
            if offer.paths and self._take(offer, offer_from):
                return self.result
        self.result.skipped = self.result.skipped or "no_source"
        return self.result

    def undo(self) -> None:
        for path in self.result.paths:
            delete(self.checkout.path, path)
        self.result = replace(self.result, source=None, paths=[], method=None, built_in_place=[])

    def _take(self, offer: Offer, renew: Callable[[Checkout], Offer | None]) -> bool:
        if self.result.skipped == "disk_budget":
            return False
        sibling = offer.sibling
        try:
            # The lock holds off eviction, which the main checkout never undergoes.
            with nullcontext() if sibling.path == self.project.main else hold(sibling.lock_file, shared=True):
                # No look before the first try: a sibling is usually quiet, and cloning shows whether it is.
                return self._clone(offer) or self._wait_and_clone(offer, renew)
        except OSError as error:
            self.say(f"Cannot bring files from {sibling.path}: {error}")
            self.result.skipped = "disk_budget" if error.errno == errno.ENOSPC else "clone_failed"
        return False

    def _wait_and_clone(self, offer: Offer, renew: Callable[[Checkout], Offer | None]) -> bool:
        sibling, result = offer.sibling, self.result
        self.say(f"Waiting for the files in {sibling.path} to settle.")
        began = time.monotonic() - result.waited
        while True:
            # A folder that is still being written is left out whole: half of one would look installed.
            busy = {path for path in offer.paths if not _is_quiet(sibling.path, path)}
            result.waited = time.monotonic() - began
            last_try = result.waited >= self.user.seed_wait
            if last_try or not busy:
                # What was being built or installed may have come with edits, or a new lockfile.
                if (again := renew(sibling)) is None:
                    return False
                offer = again
                paths = tuple(path for path in offer.paths if path not in busy)
                cloned = bool(paths) and self._clone(replace(offer, paths=paths))
                if not offer.paths:
                    result.skipped = offer.left_out
                elif last_try and (busy or not cloned):
                    result.unsettled, result.skipped = True, "unsettled"
                if cloned or last_try or not offer.paths:
                    return cloned
            time.sleep(_POLL)

    def _clone(self, offer: Offer) -> bool:
        """False, with nothing left behind, if the sibling's files were being written."""
        source, root = offer.sibling.path, self.checkout.path
        with cargo.builds_held_off(source, offer.paths) as idle:
            if not idle:
                return False
            dated = self.behind_checkout.submit(self._date, offer, 0)
            try:
                cloned = self._bring(offer)
            except (FileNotFoundError, BlockingIOError):
                return False
        dated.result()
        self.result.source, self.result.paths = source, list(offer.paths)
        self.result.skipped, self.result.built_in_place = offer.left_out, list(offer.built_in_place)
        if any(path.rpartition("/")[2] == ".gitignore" for path in offer.changed):
            self._drop_unignored()
        try:
            cargo.forget_units_tied_to(source, root, self.result.paths)
            for path in self.result.paths:
                relocate(source, root, path)
        except OSError:
            self.undo()
            raise
        if cloned.newest_ns > offer.read_ns:
            self._date(offer, cloned.newest_ns)
        # Making a clone in a folder moved that folder's mtime.
        parents = with_parents(offer.paths) - with_parents(offer.changed)
        align(root, {path: offer.mtimes[path] for path in parents & offer.mtimes.keys()}, ())
        return True

    def _bring(self, offer: Offer) -> Cloned:
        source, root, since = offer.sibling.path, self.checkout.path, offer.read_ns - QUIET_NS
        with suppress(ReflinkUnsupported):
            if self.can_clone:
                cloned = clone(source, root, offer.paths, unwritten_since_ns=since)
                self.result.method = "reflink"
                return cloned
        self.say(f"Copying {in_brief(list(offer.paths))} from {source}.")
        floor, needless = (
            space_on(root, self.user.disk.floor).floor,
            cargo.incremental_caches(source, offer.paths),
        )
        with self._reporting_progress():
            cloned = clone(
                source,
                root,
                offer.paths,
                unwritten_since_ns=since,
                copy=True,
                floor=floor,
                leave_out=needless,
            )
        self.result.method = "copy"
        return cloned

    @contextmanager
    def _reporting_progress(self) -> Iterator[None]:
        """Other processes do the copying, so the volume's free space is the cheapest measure of it."""
        over, before = threading.Event(), space_on(self.checkout.path, 0).free

        def tell() -> None:
            while not over.wait(_PROGRESS):
                self.say(
                    f"  about {format_size(max(0, before - space_on(self.checkout.path, 0).free))} so far"
                )

        threading.Thread(target=tell, daemon=True).start()
        try:
            yield
        finally:
            over.set()

    def _date(self, offer: Offer, newest_output_ns: int) -> None:
        align(self.checkout.path, offer.mtimes, offer.changed, newest_output_ns)
        self.checkout.git.attempt("update-index", "-q", "--refresh")

    def _drop_unignored(self) -> None:
        """Clones that show as untracked would be committed by the next `git add -A`."""
        ignored = find_ignored(self.checkout.git, self.listed).outputs
        for path in set(self.result.paths).difference(ignored):
            delete(self.checkout.path, path)
            self.result.paths.remove(path)
            self.result.skipped = "not_ignored"


def _is_quiet(source: Path, path: str) -> bool:
    with cargo.builds_held_off(source, [path]) as idle:
        since = time.time_ns() - QUIET_NS
    return idle and all(written_ns(status) <= since for _, status in walk(source, path))
