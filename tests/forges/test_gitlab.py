"""What is particular to GitLab, against its stand-in."""

import pytest

from tests.forges.site import BOT, MAINTAINER
from tests.forges.test_github import ready_pull
from tests.support.repos import git
from treeyard.pulls.reviews import verdicts

pytestmark = pytest.mark.forges("gitlab")


def trial_merge(site, pull):
    site.merge_pipelines[pull.number] = trial = git(
        site.bare, "commit-tree", "-m", "Trial", "-p", "main", "-p", pull.head, f"{pull.head}^{{tree}}"
    )
    return trial


def test_a_user_who_may_not_merge_is_not_taken_for_a_bad_token(site):
    site.may_merge, pull = False, ready_pull(site)
    answer = site.forge().merge(pull.number, pull.head, squash=True, message="m")
    assert (answer.outcome, answer.why) == ("refused", "bot may not merge into main.")


def test_a_merge_train_is_joined_once_and_never_jumped(site):
    site.settings, pull = {"merge_trains_enabled": True}, ready_pull(site)
    for _ in range(2):
        assert "merge train" in site.forge().merge(pull.number, pull.head, squash=True, message="m").why
    assert (site.train, site.pulls()[0].state) == ([(pull.number, pull.head)], "open")


def test_a_pipeline_on_a_trial_merge_counts_only_for_the_head_that_it_merged(site):
    site.settings, pull, forge = {"merge_pipelines_enabled": True}, ready_pull(site), site.forge()
    site.report(trial_merge(site, pull), "build", "failed", "It broke.")
    assert [forge.log(check) for check in forge.checks(pull.head)] == ["It broke.\n"]
    site.push("work", {"b.txt": "b\n"})
    assert forge.checks(forge.pull(pull.number).head) == []


def test_a_status_on_the_head_does_not_hide_the_pipeline_on_its_trial_merge(site):
    site.settings, pull = {"merge_pipelines_enabled": True}, ready_pull(site)
    site.report(trial_merge(site, pull), "build", "failed")
    site.report(pull.head, "outside", "passed")
    assert [(check.name, check.state) for check in site.forge().checks(pull.head)] == [
        ("build", "failed"),
        ("outside", "passed"),
    ]


def test_an_approval_that_is_withdrawn_counts_as_never_given(site):
    number = ready_pull(site).number
    site.review(number, verdict="approved", by=BOT)

    def after(*said):
        for verdict in said:
            site.review(number, verdict=verdict)
        standing = verdicts(site.forge().remarks(number))
        assert standing[BOT] == "approved"
        return standing.get(MAINTAINER)

    assert after("approved", "unapproved") is None
    assert after("approved", "changes_requested", "unapproved") == "changes_requested"
    assert after("approved", "approved", "unapproved") == "changes_requested"
    assert after("approved") == "approved"


def test_a_comment_shows_in_the_list_though_the_date_stays(site):
    before = ready_pull(site)
    site.comment(before.number, "Hm.")
    assert [(pull.updated, pull.comments) for pull in site.forge().open_pulls()] == [(before.updated, 1)]
