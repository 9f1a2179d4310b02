from contextlib import closing

import pytest

from tests.upgrade.installation import Installation

# Whatever these commits stored must open in today's code. Add a line for each release.
RELEASES = [
    "8584fbc",
]


@pytest.fixture(params=RELEASES)
def treeyard(request, tmp_path):
    """A release, until the test calls `treeyard.upgrade()`."""
    with closing(Installation(tmp_path)) as installation:
        installation.install(request.param)
        yield installation
