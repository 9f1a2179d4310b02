"""A repo that a task cannot start from."""

import pytest

from tests.support.repos import git


@pytest.mark.slow
def test_an_unreachable_remote_makes_a_task_wait(make_inline_yard):
    yard = make_inline_yard(bare=True)
    away = yard.target.rename(yard.folder / "away")
    yard.add("a", "touch a")
    yard.wait_for_reason("a", "remote_unreachable")
    away.rename(yard.target)
    assert (yard.wait("a").state, yard.wait("a").round) == ("landed", 1)


def test_a_source_with_no_commits_is_waited_for_by_name(make_inline_yard):
    yard = make_inline_yard()
    git(yard.folder, "init", "-q", "empty")
    yard.config["repos"] = {"empty": {"url": "empty", "gates": {}}}
    yard.save()
    yard.add("a", "touch a", repo="empty")
    assert "Make a first commit" in yard.wait_for_reason("a", "unknown_branch").reason.message
