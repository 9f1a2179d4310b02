"""Starting a worktree's reconstructible folders as clones of a sibling's."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from treeyard.base.locks import hold
from treeyard.base.tree import delete, walk
from treeyard.disk.clone import ReflinkUnsupported, clone, supports_reflinks
from treeyard.disk.mtimes import align, with_parents
from treeyard.disk.reflinks import written_ns
from treeyard.ecosystems import cargo
from treeyard.ecosystems.reconstructible import find_ignored
from treeyard.personal.project import Checkout, Project
from treeyard.personal.siblings import Base, Offer, nearest_first, offer_of
from treeyard_queue.errors import TreeyardError

QUIET_NS = 2_000_000_000
_POLL = 0.2

WHY_SKIPPED = {
    "reflink_unsupported": "cloning needs both checkouts on one XFS, Btrfs or APFS volume",
    "no_source": "no other checkout has dependencies or build outputs",
    "lockfile_mismatch": "no other checkout has the same lockfiles",
    "unsettled": "the sibling's outputs were still being written",
    "not_ignored": "this commit does not ignore them",
    "clone_failed": "the sibling's files could not be cloned",
}


@dataclass
class SeedReport:
    source: Path | None = None
    paths: list[str] = field(default_factory=list)
    waited: float = 0
    unsettled: bool = False
    skipped: str | None = None
    """Why something, or everything, was left out: a key of `WHY_SKIPPED`."""

    @property
    def summary(self) -> str:
        why = f"{WHY_SKIPPED[self.skipped]} ({self.skipped})" if self.skipped else ""
        if not self.paths:
            return f"Nothing was cloned: {why}."
        what = ", ".join(self.paths) if len(self.paths) <= 5 else f"{len(self.paths)} paths"
        return f"Cloned {what} from {self.source}." + (f" The rest was left out: {why}." if why else "")


@dataclass
class Seeder:
    project: Project
    checkout: Checkout
    listed: Sequence[str]
    patience: float
    say: Callable[[str], None]
    behind_checkout: Executor
    """One thread, which is checking the worktree out. What it is given next waits for that."""
    result: SeedReport = field(default_factory=SeedReport)

    def seed(self, commit: str) -> SeedReport:
        if not supports_reflinks(self.checkout.path):
            return SeedReport(skipped="reflink_unsupported")
        base = Base.of(self.project, commit)
        partial: list[Offer] = []
        for sibling in nearest_first(self.project, base, self.checkout.path):
            offer = self._offer_of(sibling, base)
            if offer and offer.mismatched:
                partial.append(offer)
            elif offer and self._take(offer, base):
                return self.result
        for offer in partial:
            self.result.skipped = self.result.skipped or "lockfile_mismatch"
            if offer.paths and self._take(offer, base):
                return self.result
        self.result.skipped = self.result.skipped or "no_source"
        return self.result

    def _offer_of(self, sibling: Checkout, base: Base) -> Offer | None:
        try:
            return offer_of(sibling, base, self.listed)
        except (TreeyardError, OSError):
            return None  # It is broken, or was removed just now.

    def _take(self, offer: Offer, base: Base) -> bool:
        sibling = offer.sibling
        try:
            # The lock holds off eviction, which the main checkout never undergoes.
            with nullcontext() if sibling.path == self.project.main else hold(sibling.lock_file, shared=True):
                # No look before the first try: a sibling is usually quiet, and cloning shows whether it is.
                return self._clone(offer) or self._wait_and_clone(offer, base)
        except ReflinkUnsupported as error:
            self.result.skipped = error.code
        except OSError as error:
            self.say(f"Cannot clone from {sibling.path}: {error}")
            self.result.skipped = "clone_failed"
        return False

    def _wait_and_clone(self, offer: Offer, base: Base) -> bool:
        sibling, result = offer.sibling, self.result
        self.say(f"Waiting for the files in {sibling.path} to settle.")
        began = time.monotonic() - result.waited
        while True:
            # A folder that is still being written is left out whole: half of one would look installed.
            busy = {path for path in offer.paths if not _is_quiet(sibling.path, path)}
            result.waited = time.monotonic() - began
            last_try = result.waited >= self.patience
            if last_try or not busy:
                # What was being built or installed may have come with edits, or a new lockfile.
                if (again := self._offer_of(sibling, base)) is None:
                    return False
                offer = again
                paths = tuple(path for path in offer.paths if path not in busy)
                cloned = bool(paths) and self._clone(replace(offer, paths=paths))
                if not offer.paths:
                    result.skipped = "lockfile_mismatch"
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
                cloned = clone(source, root, offer.paths, unwritten_since_ns=offer.read_ns - QUIET_NS)
            except (FileNotFoundError, BlockingIOError):
                return False
        dated.result()
        self.result.source, self.result.paths = source, list(offer.paths)
        self.result.skipped = "lockfile_mismatch" if offer.mismatched else None
        if any(path.rpartition("/")[2] == ".gitignore" for path in offer.changed):
            self._drop_unignored()
        cargo.forget_units_tied_to(source, root, self.result.paths)
        if cloned.newest_ns > offer.read_ns:
            self._date(offer, cloned.newest_ns)
        # Making a clone in a folder moved that folder's mtime.
        parents = with_parents(offer.paths) - with_parents(offer.changed)
        align(root, {path: offer.mtimes[path] for path in parents & offer.mtimes.keys()}, ())
        return True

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
