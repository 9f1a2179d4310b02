"""A run as root repeats the tests of keys, budgets and the secrets of `setup` as an ordinary user."""

import pytest

from tests.support.ordinary_user import only_as_root, pass_as_ordinary_user


@pytest.mark.agents
@pytest.mark.timeout(600)
@only_as_root
def test_keys_stay_outside_and_budgets_hold_for_an_ordinary_user_too():
    pass_as_ordinary_user(
        *("-m", ""),
        "tests/agents/test_landing.py::test_a_gate_failure_is_mended_in_round_two",
        "tests/agents/test_spending.py",
        "tests/pipeline/test_setup_secrets.py",
    )
