"""Making sure that nothing else uses the home folder while it is removed."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from treeyard.base.home import Home
from treeyard.base.locks import hold, is_held, try_hold
from treeyard.disk.processes import occupants
from treeyard.fleet import control
from treeyard.fleet.supervisor_files import SupervisorFiles
from treeyard.purge.files import own_entries
from treeyard.sandbox.unconfined.leftovers import end_abandoned
from treeyard.settings import Settings
from treeyard.settings.homes import configs_using, is_in_use
from treeyard.settings.loading import read_config
from treeyard_queue.errors import InvalidInput, TreeyardError

PATIENCE = 10.0
"""Seconds for a process that has been stopped to let go of its locks."""
_STOP_IT = "A `treeyard run`, `worker` or `serve` uses {}. Stop it, then purge again."


def is_up(settings: Settings) -> bool:
    """Whether `down` has something to stop. Raises `in_use` for what only the operator can stop."""
    files = SupervisorFiles(settings.state)
    up = bool(files.running() or files.listed_processes())
    if files.has_runs() or (not up and is_in_use(settings.state)):
        raise TreeyardError("in_use", _STOP_IT.format(settings.state.path))
    return up


def refuse_shared_home(settings: Settings) -> None:
    """Another checkout of this project may name the same home. Another project's tasks are not ours to remove."""
    for file in configs_using(settings.state):
        if file != settings.file and not _is_of_same_project(settings, file):
            raise TreeyardError(
                "home_shared",
                f"{settings.state.path} is also the home folder of {file}, whose tasks would be lost too. "
                "If you mean to purge both, move that file away first.",
            )


def _is_of_same_project(settings: Settings, file: Path) -> bool:
    try:
        other = read_config(Settings, file)
    except InvalidInput:
        return False
    return {repo.url for repo in other.repos.values()} <= {repo.url for repo in settings.repos.values()}


@contextmanager
def sole_use(settings: Settings) -> Iterator[None]:
    """Stop what `up` started, and keep workers and the users of the private Redis out until the block ends."""
    home = settings.state
    control.down(settings, drain=False)
    if (commands := home.run / "commands") in own_entries(home):
        end_abandoned(commands)
    deadline = time.monotonic() + PATIENCE
    while True:
        with ExitStack() as locks:
            if (user := _other_user(home, locks)) is None:
                yield
                return
        if time.monotonic() > deadline:
            raise TreeyardError("in_use", f"{user}\nTreeyard is down, and nothing was removed.")
        time.sleep(0.1)


def _other_user(home: Home, locks: ExitStack) -> str | None:
    for file, refusal in (
        (home.run / "in-use.lock", _STOP_IT.format(home.path)),
        (
            home.redis / "users.lock",
            "A command such as `treeyard logs -f` uses the private Redis. Stop it first.",
        ),
    ):
        with hold(home.run / "look.lock"):
            if (lock := try_hold(file)) is None:
                return refusal
        locks.enter_context(lock)
    if any(file.is_file() and is_held(file) for file in (*home.leases.iterdir(), *home.run.glob("locks/*"))):
        return (
            f"A job or a command, such as `treeyard gc`, is still at work in {home.path}. Let it end first."
        )
    for root, present in occupants([home.workspaces]).items():
        if present:
            return f"{present[0].name} ({present[0].pid}) is in {root}. Leave that folder, then purge again."
    return None
