"""A run as root repeats the sandbox's tests as an ordinary user."""

import pytest

from tests.support.ordinary_user import only_as_root, pass_as_ordinary_user


@pytest.mark.slow
@pytest.mark.timeout(900)
@only_as_root
def test_the_sandbox_holds_for_an_ordinary_user_too():
    # Root's own toolchains and registry settings are not this user's.
    tests = ("tests/sandbox", "tests/pipeline/test_network.py", "tests/workspace/test_registries.py")
    pass_as_ordinary_user("-m", "not agents", "-k", "not cargo and not pnpm and not own_toolchains", *tests)
