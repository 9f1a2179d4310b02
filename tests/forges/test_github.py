"""What is particular to GitHub, against its stand-in."""

import pytest
from jsonschema import ValidationError

from tests.forges import openapi
from tests.forges.front import Response
from tests.forges.site import BOT, MAINTAINER, OUTSIDER
from tests.support.repos import git
from tests.support.waiting import until
from treeyard.forges.faults import Refused
from treeyard.pulls.reviews import verdicts

pytestmark = pytest.mark.forges("github")


def ready_pull(site):
    site.push("work", {"a.txt": "a\n"})
    number = site.forge().open_pull("work", "main", "Add a", "").number
    return until(lambda: (pull := site.forge().pull(number)).mergeability == "ready" and pull)


def test_the_description_refuses_what_github_would_not_take_or_send():
    merge = openapi.operation("PUT", "/repos/{owner}/{repo}/pulls/{pull_number}/merge")
    for query, body in (({}, {"merge_method": "fast"}), ({}, {"head": "a"}), ({"sha": "a"}, {})):
        with pytest.raises((ValidationError, openapi.Undescribed)):
            merge.check_request(query, body)
    for status, reply in ((200, {"merged": "yes"}), (200, {"commit": "a"}), (201, {})):
        with pytest.raises((ValidationError, openapi.Undescribed)):
            merge.reply(status, reply)
    assert merge.reply(200, {"merged": True}) == {"merged": True, "sha": "", "message": ""}


@pytest.mark.parametrize("token", ["classic", "fine-grained", "app"])
def test_each_kind_of_token_reads_checks_and_their_logs(site, token):
    site.token_kind, forge = token, site.forge()
    site.report(site.tip(), "build", "failed", "It broke.")
    site.statuses.append(
        {"id": 1, "context": "outside", "state": "error", "description": "Broke too.", "target_url": "u"}
    )
    assert [(check.name, check.state, forge.log(check)) for check in forge.checks(site.tip())] == [
        ("build", "failed", "It broke.\n##[error]Process completed with exit code 1."),
        ("outside", "failed", "Broke too.\nMore is at u"),
    ]
    account = forge.account()
    assert (account.user, account.lacks, bool(account.doubts)) == (BOT, (), token == "fine-grained")


def test_a_passing_refusal_does_not_hide_the_check_runs_of_other_apps(site, monkeypatch):
    forge, serve = site.forge(), site._serve
    with monkeypatch.context() as patch:
        refusal = Response(403, {"message": "Forbidden"})
        patch.setattr(site, "_serve", lambda asked: refusal if "check-runs" in asked.target else serve(asked))
        with pytest.raises(Refused):
            forge.checks(site.tip())


def test_a_log_that_cannot_be_had_gives_way_to_the_annotations(site):
    site.report(site.tip(), "build", "failed", "It broke.")
    site.log_store.answer = lambda _: None
    assert site.forge().log(*site.forge().checks(site.tip())).startswith("a.txt:2: Annotated.")


def test_a_merge_queue_is_joined_once_and_never_jumped(site):
    site.merge_queue, pull = [], ready_pull(site)
    for _ in range(2):
        assert "merge queue" in site.forge().merge(pull.number, pull.head, squash=True, message="m").why
    assert (site.merge_queue, site.pulls()[0].state) == ([(pull.number, pull.head)], "open")


def test_a_draft_review_is_left_out(site):
    pull = ready_pull(site)
    site.review(pull.number, "Hm.", verdict="draft", lines=[("a.txt", 1, "Not sure yet.")])
    assert site.forge().remarks(pull.number) == []


@pytest.mark.parametrize("earlier", ["changes_requested", "approved"])
def test_a_dismissed_review_does_not_bring_back_the_one_before(site, earlier):
    number = ready_pull(site).number
    site.review(number, verdict=earlier)
    site.review(number, verdict="changes_requested")
    site.dismiss_last_review(number)
    assert verdicts(site.forge().remarks(number)) == {}
    site.review(number, verdict="changes_requested")
    site.review(number, "Only a comment.")
    assert verdicts(site.forge().remarks(number)) == {MAINTAINER: "changes_requested"}


@pytest.mark.forges("github", "gitlab")
def test_a_forks_branch_of_the_same_name_is_not_ours(site):
    site.push("work", {"a.txt": "a\n"})
    site.add_item(OUTSIDER, "Mine", "", "work", "main", fork=True)
    assert (site.forge().open_pulls(), site.forge().find_pull("work", "main")) == ([], None)


def test_a_labelled_pull_request_is_no_issue(site):
    site.label(ready_pull(site).number, "treeyard")
    assert site.forge().labelled_issues("treeyard") == []


@pytest.mark.forges("github", "gitlab")
def test_two_hundred_pull_requests_are_listed_in_three_requests_that_cost_nothing_again(site):
    head, forge = site.push("work", {"a.txt": "a\n"}), site.forge()
    git(
        site.bare,
        "update-ref",
        "--stdin",
        stdin="".join(f"create refs/heads/b{n} {head}\n" for n in range(200)),
    )
    site.notice_pushes()
    for number in range(200):
        site.add_item(BOT, "Title", "", f"b{number}", "main")
    assert [len(forge.open_pulls()) for _ in range(2)] == [200, 200]
    assert [request.status for request in site.requests] == [200] * 3 + [304] * 3
