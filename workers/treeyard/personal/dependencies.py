"""Giving a worktree its dependencies: another checkout's if that is right and quicker, else by `setup`."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from treeyard.base.stored import Stored
from treeyard.ecosystems.installs import SetupSteps, has_install_scripts, steps_of
from treeyard.ecosystems.known import (
    NODE,
    ecosystem_of,
    ecosystems_in,
    is_input,
    is_lockfile,
    lockfile_governs,
)
from treeyard.git.globs import Globs
from treeyard.personal.config import ProjectConfig
from treeyard.personal.provided import Stamps
from treeyard.personal.registry import SetupResult, read_record
from treeyard.personal.seed import Seeder
from treeyard.personal.siblings import Offer
from treeyard.settings import shown
from treeyard_queue.errors import TreeyardError

SetupOutcome = Literal["ran", "failed", "not_needed", "untrusted", "skipped"]
_SLOW_LINKING = 5
"""Seconds. An installer that links from its cache and still takes longer is raced against a copy."""
_ONE_INSTALL_NS = 2_000_000_000
"""An installer may write the lockfile this long after its last change to the folder."""


class Timings(Stored):
    """Seconds that each way last took for this repo, where nothing can be cloned."""

    expendable = True

    command: str
    by_copy: float | None = None
    by_setup: float | None = None

    def favour_copy(self, steps: SetupSteps) -> bool:
        if self.by_copy is not None and self.by_setup is not None:
            return self.by_copy < self.by_setup
        return not steps.links or (self.by_setup or 0) > _SLOW_LINKING


@dataclass
class Dependencies:
    """`borrow` runs while git checks the worktree out. `complete` runs once all else is there."""

    seeder: Seeder
    config: ProjectConfig
    say: Callable[[str], None]
    setup: SetupOutcome | None = None
    result: SetupResult | None = None
    outputs: list[str] = field(default_factory=list)
    files: Stamps = field(default_factory=dict)
    """With `outputs`, what `setup` made."""

    def borrow(self) -> None:
        if not self.config.setup:
            self.seeder.seed()
            self.setup = "untrusted" if "setup" in self.config.commands else None
            return
        if not (self.seeder.can_clone or self._timings.favour_copy(self._steps)):
            self.seeder.result.skipped = "reflink_unsupported"
            return
        began = time.monotonic()
        seeded = self.seeder.seed(accept=lambda offer: offer if self._stands_in_for_setup(offer) else None)
        if seeded.paths and not seeded.skipped:
            self.setup = "not_needed"
            self._took("by_copy", time.monotonic() - began - seeded.waited)
        else:
            # `setup` is written for a fresh checkout, and may refuse a folder that is there already.
            self.seeder.undo()
            self.result = None

    def complete(self, *, must_succeed: bool) -> None:
        if self.setup or not (command := self.config.setup):
            return
        from treeyard.personal.host_setup import run_setup  # Slow to import, and often not needed.

        seeder, began, waited = self.seeder, time.monotonic(), self.seeder.result.waited
        timeout, listed = self.config.declared.setup_timeout, self.config.listed
        try:
            made = run_setup(seeder.project, seeder.checkout, command, timeout, listed, self.say)
        except TreeyardError as error:
            if must_succeed:
                advice = "Nothing was made. Mend it, or pass --no-setup."
                raise TreeyardError(error.code, f"{error.message} {advice}") from error
            self.say(f"{error.message} The workspace may lack its dependencies.")
            self.setup = "failed"
            return
        self.setup, self.outputs, self.files = "ran", made.outputs, made.files
        if made.outputs and not made.files:
            self.result = SetupResult(command=self._command, outputs=tuple(made.outputs))
        self._borrow_the_rest()
        self._took("by_setup", time.monotonic() - began - (seeder.result.waited - waited))

    def _borrow_the_rest(self) -> None:
        """What `setup` does not make, such as Cargo's `target`."""
        filled = set(filter(None, map(ecosystem_of, self.outputs)))
        if self.config.listed or ecosystems_in(self.seeder.base.files) - filled:
            root = self.seeder.checkout.path
            self.seeder.seed(
                wanted=lambda path: ecosystem_of(path) not in filled and not os.path.lexists(root / path),
                accept=lambda offer: replace(offer, changed=offer.changed.union(self.files)),
            )

    def _stands_in_for_setup(self, offer: Offer) -> bool:
        steps, inputs = self._steps, Globs(self.config.declared.setup_inputs)
        if offer.left_out or any(is_input(path) or path in inputs for path in offer.differing):
            return False
        if offer.differing and (steps.reads_sources or offer.built_in_place):
            return False
        if any(self._is_behind_its_lockfile(offer.sibling.path, path) for path in offer.paths):
            return False
        earlier = getattr(read_record(offer.sibling), "setup", None)
        if earlier and earlier.command == self._command and set(earlier.outputs) <= set(offer.paths):
            self.result = earlier
            return True
        self.result = None
        return steps.usual and steps.installs <= {(os.path.dirname(p), ecosystem_of(p)) for p in offer.paths}

    def _is_behind_its_lockfile(self, source: Path, path: str) -> bool:
        """As after a pull that nobody followed with an install."""
        if not (ecosystem := ecosystem_of(path)) or not ecosystem.install_records:
            return False
        records = [
            found for each in ecosystem.install_records.split() for found in (source / path).glob(each)
        ]
        if not records:
            return False
        installed = max(each.lstat().st_mtime_ns for each in records) + _ONE_INSTALL_NS
        lockfiles = (source / each for each in self._lockfiles if lockfile_governs(each, path))
        return any(each.lstat().st_mtime_ns > installed for each in lockfiles)

    @cached_property
    def _lockfiles(self) -> list[str]:
        return list(filter(is_lockfile, self.seeder.base.files))

    @cached_property
    def _command(self) -> str:
        return shown(self.config.setup or "")

    @cached_property
    def _steps(self) -> SetupSteps:
        steps = steps_of(self._command)
        runs_scripts = (
            any(each is NODE for _, each in steps.installs) and "--ignore-scripts" not in self._command
        )
        if runs_scripts and has_install_scripts(self.seeder.project.main, self.seeder.base.files):
            return replace(steps, usual=False, reads_sources=True)
        return steps

    @cached_property
    def _timings(self) -> Timings:
        kept = Timings.load(self._timings_file)
        return kept if kept and kept.command == self._command else Timings(command=self._command)

    @property
    def _timings_file(self) -> Path:
        return self.seeder.project.git_dir / "treeyard-timings.json"

    def _took(self, way: str, seconds: float) -> None:
        if not self.seeder.can_clone:
            self._timings.but(**{way: seconds}).save(self._timings_file)
