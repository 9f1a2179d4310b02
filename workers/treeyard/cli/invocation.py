"""The config and the Redis that a command works with."""

import getpass
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from treeyard.cli.options import given
from treeyard.cli.render.output import note
from treeyard_queue.errors import InvalidInput

if TYPE_CHECKING:
    from treeyard.settings import Settings
    from treeyard_queue.client import Client


_WORKERS_NOTICE = 1


def settings(*, apply_all: bool = False) -> "Settings":
    """The saved config. `apply_all` is for the commands by which the operator puts all of it in force."""
    from treeyard.settings import load_settings
    from treeyard.settings.live import apply

    found, changed = apply(load_settings(given.config), asked=apply_all)
    if changed:
        # Workers look at the config each second. Until they have, a new agent's tasks would seem stuck.
        time.sleep(_WORKERS_NOTICE)
        note(f"Applied changes to the config: {', '.join(changed)}.")
    return found


def last_good_settings() -> "Settings":
    """For the commands that look or stop, which must work while the config is broken or gone."""
    from treeyard.settings.homes import is_in_use
    from treeyard.settings.live import last_good

    try:
        saved = settings()
    except InvalidInput as error:
        if not (found := last_good(given.config)):
            raise
        note(f"{error.message}\nGoing by the last good config.")
        return found
    # `TREEYARD_REDIS_URL` stands in for a file, but not for that of a fleet which is running.
    if saved.file is None and (found := last_good(given.config)) and is_in_use(found.state):
        note(f"{found.file} is gone. Going by the last good config.")
        return found
    return saved


@contextmanager
def connected(config: "Settings | None" = None, *, through: str = "cli") -> "Iterator[Client]":
    """A client. Where Redis is private, it runs for at least as long as the block."""
    from treeyard.fleet.redis.server import redis_for
    from treeyard_queue.client import Client

    with redis_for(config or last_good_settings()) as url, Client(url, name=f"{through}:{_user()}") as client:
        yield client


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # In a container, a user may have only a number.
        return str(os.getuid())
