import pytest

from tests.support.simulated_fleet import SimulatedFleet
from tests.web.serving import serving


@pytest.fixture(scope="session")
def _shared_server(_shared_redis, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server"), _shared_redis.url) as server:
        yield server


@pytest.fixture
def server(_shared_server, redis_url):
    """A server with the repo `app` and the agent `script`, over an empty Redis."""
    return _shared_server


@pytest.fixture
def http(server):
    return server.http


@pytest.fixture
def fleet(client):
    return SimulatedFleet(client)
