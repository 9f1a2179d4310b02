from functools import partial

import pytest

from tests.sweep.harness import SweepHarness


@pytest.fixture
def make_harness(tmp_path, client):
    return partial(SweepHarness, tmp_path, client)


@pytest.fixture
def harness(make_harness):
    return make_harness()
