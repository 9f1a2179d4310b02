"""The background maintenance process. It leaves when it has no worktrees left, or is turned off."""

import time
from contextlib import suppress

import psutil

from treeyard.disk.space import space_on
from treeyard.personal.config import load_user_settings
from treeyard.personal.registry import all_worktrees
from treeyard.personal.upkeep import run_upkeep
from treeyard_queue.errors import TreeyardError

_GLANCE = 30


def main() -> None:
    with suppress(AttributeError, psutil.Error):  # macOS has no I/O priority to set.
        psutil.Process().ionice(psutil.IOPRIO_CLASS_IDLE)
    user, due, said = load_user_settings(), 0.0, ""
    while user.background_maintenance and (worktrees := all_worktrees(user)):
        problems = []
        try:
            if time.monotonic() >= due or any(space_on(each.path, user.disk.floor).low for each in worktrees):
                due = time.monotonic() + user.maintenance_interval
                problems = run_upkeep(user).problems
        except (TreeyardError, OSError) as error:
            problems.append(str(error))
        time.sleep(min(_GLANCE, user.maintenance_interval))
        try:
            user = load_user_settings()
        except TreeyardError as error:
            problems.append(str(error))
        # A lasting problem is logged once, which keeps the log small.
        if problems and (text := "\n".join(problems)) != said:
            print(time.strftime("%F %T"), said := text, flush=True)


if __name__ == "__main__":
    main()
