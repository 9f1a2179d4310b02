"""Deleting what was renamed away, off every task's path."""

from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path

from treeyard.base.locks import hold
from treeyard.base.tree import delete, size_of
from treeyard.disk.processes import occupants
from treeyard.maintenance.duty import DutyContext
from treeyard.workspace.spares import clean_spares

AT_ONCE = 8
"""Deleting mostly waits for the disk."""


def run(duty: DutyContext) -> None:
    with duty.noting_errors(duty.home.path / "spares"):
        if not duty.dry_run:
            clean_spares(duty.home)
    # Not an executor, whose threads would keep a supervisor that has given up on them from exiting.
    with hold(duty.home.run / "trash.lock"), ThreadPool(AT_ONCE) as pool:
        found = occupants(sorted(duty.home.trash.iterdir()))
        for path, present in found.items():
            if present:
                duty.note("in_use", f"{path} is kept while {present[0].name} ({present[0].pid}) is in it.")
        pool.map(partial(_remove, duty), [path for path, present in found.items() if not present], 1)


def _remove(duty: DutyContext, path: Path) -> None:
    with duty.noting_errors(path):
        size = size_of(path.parent, path.name)
        if not duty.dry_run:
            delete(path.parent, path.name)
        duty.did(path, "trash", size)
