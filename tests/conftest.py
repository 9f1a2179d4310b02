import gc
import os
import secrets
import time
from contextlib import ExitStack, closing

import pytest
import redis
from hypothesis import settings

from tests.support.inline_yard import InlineYard
from tests.support.redis_server import RedisServer
from tests.support.yard import Yard
from treeyard_queue import Client

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    # The garbage collector would otherwise go through every imported module, again and again.
    gc.freeze()


def pytest_collection_modifyitems(items):
    """The timeout only bounds a failing test, and a slow one takes several times as long beside others."""
    for item in items:
        if any(map(item.get_closest_marker, ("slow", "agents"))) and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(600))


@pytest.hookimpl(optionalhook=True, wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, because many tests spend part of their time waiting."""
    return (yield) + 1


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory):
    """No test sees the developer's Treeyard settings or state."""
    for name in [name for name in os.environ if name.startswith("TREEYARD_")]:
        monkeypatch.delenv(name)
    own = tmp_path_factory.mktemp(f"xdg-{secrets.token_hex(4)}", numbered=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(own / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(own / "config"))


@pytest.fixture
def within_one_day():
    """A daily budget starts afresh at 00:00 UTC, so a test of one does not begin just before."""
    if (left := -time.time() % 86400) < 90:
        time.sleep(left)


@pytest.fixture(scope="session")
def _shared_redis():
    with RedisServer("--appendonly", "no") as server:
        yield server


@pytest.fixture
def redis_url(_shared_redis):
    """An empty Redis."""
    with redis.Redis.from_url(_shared_redis.url) as connection:
        connection.flushall()
    return _shared_redis.url


@pytest.fixture
def client(redis_url):
    with Client(redis_url) as client:
        yield client


@pytest.fixture
def make_yard(tmp_path):
    """Makes a `Yard`, which is stopped when the test ends. Its workers start with `yard.up()`."""
    with ExitStack() as stack:

        def make(files=None, name="yard", **config):
            return stack.enter_context(closing(Yard(tmp_path / name, files, **config)))

        yield make


@pytest.fixture
def make_inline_yard(tmp_path, redis_url):
    """Makes an `InlineYard`, with the arguments of `make_yard`. Those of one test are hosts of one fleet."""
    with ExitStack() as stack:

        def make(files=None, name="yard", **config):
            return stack.enter_context(closing(InlineYard(tmp_path / name, redis_url, files, **config)))

        yield make
