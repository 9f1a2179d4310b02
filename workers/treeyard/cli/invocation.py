"""The options that every command takes, and the config and Redis that they lead to."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from treeyard.settings import Settings
    from treeyard_queue.client import Client


@dataclass
class Given:
    config: Path | None = None
    json: bool = False


given = Given()


def settings() -> "Settings":
    from treeyard.settings import load_settings

    return load_settings(given.config)


@contextmanager
def connected(config: "Settings | None" = None) -> "Iterator[Client]":
    """A client. Where Redis is private, it runs for at least as long as the block."""
    from treeyard.fleet.redis.server import redis_for
    from treeyard_queue.client import Client

    with redis_for(config or settings()) as url, Client(url) as client:
        yield client
