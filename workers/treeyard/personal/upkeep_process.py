"""The background maintenance process. It leaves when it has no worktrees left, or is turned off."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from treeyard.disk.space import space_on
from treeyard.personal.config import UserSettings, load_user_settings
from treeyard.personal.registry import all_worktrees, projects
from treeyard.personal.upkeep import run_upkeep
from treeyard_queue.errors import TreeyardError

_GLANCE = 30


@dataclass
class Schedule:
    """When a pass is due. Below the floor that is sooner, but ever less so while passes do not cure it."""

    last: float = -math.inf
    when_low: float = _GLANCE

    def is_due(self, now: float, interval: float, *, low: bool) -> bool:
        if not low:
            self.when_low = _GLANCE
        if now - self.last < (min(self.when_low, interval) if low else interval):
            return False
        self.last = now
        if low:
            self.when_low = min(self.when_low * 2, interval)
        return True


def _has_work(user: UserSettings) -> bool:
    return bool(all_worktrees(user)) or any(project.pending_releases() for project in projects(user))


def main() -> None:
    with suppress(AttributeError, psutil.Error):  # macOS has no I/O priority to set.
        psutil.Process().ionice(psutil.IOPRIO_CLASS_IDLE)
    user, schedule, said = load_user_settings(), Schedule(), ""
    while user.background_maintenance and _has_work(user):
        problems = []
        try:
            low = any(space_on(each.path, user.disk.floor).low for each in all_worktrees(user))
            if schedule.is_due(time.monotonic(), user.maintenance_interval, low=low):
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
