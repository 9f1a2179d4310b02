"""Sharing identical data between the reconstructible files of templates and kept workspaces."""

import os
import time
from stat import S_ISDIR

from treeyard.base.home import Home
from treeyard.base.locks import hold
from treeyard.disk.clone import supports_reflinks
from treeyard.disk.dedup import Area, deduplicate
from treeyard.ecosystems.reconstructible import classify
from treeyard.maintenance.duty import DutyContext
from treeyard.maintenance.kept import kept_workspaces, reconstructible_in
from treeyard.templates.template import Template, shared_templates


def run(duty: DutyContext) -> None:
    home = duty.home
    if not supports_reflinks(home.run):
        duty.note("reflink_unsupported", f"The filesystem of {home.path} cannot share data between files.")
        return
    areas, throttle = [], Throttle(home)
    for template in shared_templates(home):
        with duty.noting_errors(template.folder):
            areas += [_area_of(duty, template)] if template.manifest.movable else []
    for root in kept_workspaces(duty):
        with duty.noting_errors(root):
            areas.append(Area(root, tuple(f"work/{path}" for path in reconstructible_in(duty, root))))
        # That started a sandbox and walked the worktree, which with many kept workspaces is most of a pass.
        throttle.rest()
    # No workspace is locked meanwhile: the kernel compares the bytes, so a task may come back and write.
    with hold(home.run / "dedup.lock"):
        done = deduplicate(
            [area for area in areas if area.paths],
            home.path / "dedup-ledger",
            duty.settings.disk.dedup_min_size,
            dry_run=duty.dry_run,
            rest=throttle.rest,
        )
    if done.bytes_shared:
        duty.did(home.path, "dedup", done.bytes_shared)
    duty.count("dedup_bytes", done.bytes_shared)


def _area_of(duty: DutyContext, template: Template) -> Area:
    made, repo = template.manifest, duty.settings.repos.get(template.manifest.repo)
    named = [path + "/" * S_ISDIR((template.tree / path).lstat().st_mode) for path in made.paths]
    paths = classify(template.tree, named, repo.reconstructible if repo else (), made.paths).outputs
    return Area(template.folder, tuple(f"tree/{path}" for path in paths))


_STINT = 0.02
_REST_PER_WORK = 9
_MOST_REST = 60
"""Seconds in one run. Other duties wait behind it."""


class Throttle:
    """Keeps dedup out of the way of tasks. A low priority does not reach the disk or file locks."""

    def __init__(self, home: Home) -> None:
        self._leases = home.leases
        self._since = time.monotonic()
        # `gc` runs at normal priority, with a person waiting for it.
        self._left: float = _MOST_REST if os.nice(0) == 19 else 0

    def rest(self) -> None:
        worked = time.monotonic() - self._since
        if worked < _STINT or self._left <= 0:
            return
        if any(self._leases.iterdir()):
            pause = min(worked * _REST_PER_WORK, self._left)
            self._left -= pause
            time.sleep(pause)
        self._since = time.monotonic()
