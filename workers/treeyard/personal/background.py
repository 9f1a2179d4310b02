"""Starting and stopping the user's one maintenance process. It runs for as long as it holds a lock."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from treeyard.base import process
from treeyard.base.locks import hold, is_held
from treeyard.personal.config import UserSettings, load_user_settings
from treeyard.personal.project import Project
from treeyard.personal.registry import all_worktrees
from treeyard_queue.errors import InvalidInput

_GRACE = 10


def pid_file(user: UserSettings) -> Path:
    return user.state / "maintenance.pid"


def running(user: UserSettings) -> int | None:
    """The process id of background maintenance, if it runs."""
    with suppress(FileNotFoundError), hold(user.state / "starting.lock"):
        return _holder(user)
    return None


def start_background_maintenance(user: UserSettings) -> None:
    if not user.background_maintenance or not user.state.is_dir():
        return
    with hold(user.state / "starting.lock"):
        if _holder(user):
            return
        with hold(pid_file(user)) as lock, (user.state / "maintenance.log").open("wb") as log:
            # Niced from its first instruction, since even its imports would compete with the agent's start.
            argv = ["nice", "-n", "19", sys.executable, "-P", "-m", "treeyard.personal.upkeep_process"]
            env = os.environ | {"TREEYARD_HOME": str(user.state.parent)}
            child = process.spawn(
                argv, cwd=Path("/"), env=env, stdout=log, stderr=log, pass_fds=[lock.fileno()]
            )
            lock.write(str(child.pid))


def is_needed_elsewhere(folder: Path) -> bool:
    """Whether it runs, `folder` is in a repo, and another repo has workspaces."""
    user = _settings_even_if_broken()
    here = running(user) and Project.around_if_any(folder)
    return bool(here and any(each.project.git_dir != here.git_dir for each in all_worktrees(user)))


def stop_background_maintenance() -> bool:
    """Stop it, and say whether it was running."""
    user = _settings_even_if_broken()
    if (pid := running(user)) is None:
        return False
    deadline = time.monotonic() + _GRACE
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)
        while running(user) == pid and time.monotonic() < deadline:
            time.sleep(0.02)
    return True


def _settings_even_if_broken() -> UserSettings:
    try:
        return load_user_settings()
    except InvalidInput:
        return UserSettings.model_validate({"home": os.environ.get("TREEYARD_HOME") or None})


def _holder(user: UserSettings) -> int | None:
    if not is_held(pid_file(user)):
        return None
    return int(pid_file(user).read_text() or 0) or None
