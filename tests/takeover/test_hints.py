"""What `shell` and `checkout` say to do next is not refused."""

import pytest

from tests.support.repos import git
from tests.takeover.conftest import failed
from treeyard_queue import Contract

pytestmark = pytest.mark.slow


def test_a_task_that_fell_with_another_is_not_to_be_retried(yard):
    failed(yard, script="exit 1")
    yard.client.enqueue(Contract(id="next", prompt="true", after=["t"]))
    for command in ("shell", "checkout"):
        said = yard.cli(command, "next", status=1).stderr
        assert "`treeyard show t`" in said
        assert "treeyard retry next" not in said
        assert "submit" not in said


def test_work_on_a_protected_path_is_for_the_person_to_push(yard):
    failed(yard, script="mkdir .husky; echo true > .husky/pre-commit")
    said = yard.cli("checkout", "t").stdout
    assert "`treeyard done t`" in said
    assert "once they change no protected path" in said


def test_the_work_of_a_settled_task_goes_back_as_a_new_one(yard):
    failed(yard)
    yard.client.done("t")
    said = yard.cli("checkout", "t").stdout
    assert "--id t" not in said
    assert "`treeyard submit`" in said
    git(yard.checkout, "switch", "-q", "treeyard/t")
    yard.cli("submit")


def test_a_question_is_not_to_be_gated_or_replaced(yard):
    failed(yard, script="exit 1", ask=True)
    assert "--no-agent" not in yard.cli("shell", "t", "--", "touch", "new").stderr
    assert "--id t" not in yard.cli("checkout", "t").stdout
