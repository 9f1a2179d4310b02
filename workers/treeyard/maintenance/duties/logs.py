"""The full logs of an ended task go after `keep_logs`."""

import stat

from treeyard.base.tree import delete, names_in, size_of, walk
from treeyard.maintenance.duties.expire import has_lapsed
from treeyard.maintenance.duty import DutyContext


def run(duty: DutyContext) -> None:
    logs, keep = duty.home.logs, duty.settings.keep_logs
    names = names_in(logs)
    tasks = duty.store.tasks(names)
    for name in names:
        with duty.noting_errors(logs / name):
            task = tasks.get(name)
            if not has_lapsed(task, 0, keep):
                continue
            entries = list(walk(logs, name))
            old = {path: status for path, status in entries if has_lapsed(task, status.st_mtime, keep)}
            # A folder that belongs to no task may be written to for ever, so its files go one by one.
            files = [path for path, status in old.items() if stat.S_ISREG(status.st_mode) and task is None]
            for path in [name] if len(old) == len(entries) else files:
                duty.did(logs / path, "keep_logs", size_of(logs, path))
                if not duty.dry_run:
                    delete(logs, path)
