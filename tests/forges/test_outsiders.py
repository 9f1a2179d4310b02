"""What someone without write access, or a contract's own words, cannot make Treeyard do on a forge."""

import pytest

from tests.forges.site import MAINTAINER, OUTSIDER
from treeyard.issues.contract import task_id


def open_first(pr, by):
    """A pull request from the task's branch, between the sweep's push and the next poll."""
    pr.yard.add("a", "touch a")
    pr.work()
    if pr.site.kind == "gitea":
        asked = {"head": "treeyard/a", "base": "main", "title": "Theirs", "body": "Closes #9"}
        return pr.site.call("POST", "/pulls", by=by, **asked)["number"]
    return pr.site.add_item(by, "Theirs", "Closes #9", "treeyard/a", "main").number


@pytest.mark.forges("gitea", "github")
@pytest.mark.parametrize("closed", [False, True])
def test_a_pull_request_that_a_reader_opened_from_the_tasks_branch_is_not_the_tasks(make_proposing, closed):
    pr = make_proposing()
    theirs = open_first(pr, OUTSIDER)
    if closed:
        pr.site.close(theirs)
    pr.poll()
    task = pr.client.get("a")
    assert task.state == "proposed"
    assert [(pull.number, pull.state) for pull in pr.site.pulls()] == [
        (theirs, "closed"),
        (task.pull_request.number, "open"),
    ]


@pytest.mark.forges("github")
def test_a_pull_request_that_a_writer_opened_from_the_tasks_branch_is_the_tasks(make_proposing):
    pr = make_proposing()
    theirs = open_first(pr, MAINTAINER)
    assert pr.until("a", "proposed").pull_request.number == theirs


@pytest.mark.forges("github")
def test_a_contracts_labels_close_no_issue(make_proposing):
    pr = make_proposing()
    issue = pr.site.open_issue("Unrelated", "")
    pr.propose(labels={"issue": issue, "issue_url": f"https://example.invalid/{issue}"})
    assert "Closes" not in pr.site.pull_from("treeyard/a").body


@pytest.mark.forges("github")
@pytest.mark.parametrize("by", [OUTSIDER, MAINTAINER])
def test_a_task_does_not_become_an_issues_by_taking_its_id(make_proposing, by):
    pr = make_proposing(forge={"issue_label": "treeyard"})
    number = pr.site.open_issue("Unrelated", "touch b")
    pr.site.label(number, "treeyard", by=by)
    [issue] = pr.site.forge().labelled_issues("treeyard")
    name = task_id(pr.site.project, issue)
    pr.yard.add(name, "touch a")
    pr.poll()
    pr.until(name, "proposed")
    assert "Closes" not in pr.site.pull_from(f"treeyard/{name}").body
    said = [comment.text for comment in pr.site.comments(number, "issue")]
    assert ["another task has the id" in text for text in said] == [True] * (by == MAINTAINER)


@pytest.mark.forges("github")
def test_a_title_and_a_description_are_as_harmless_as_a_commits_message(make_proposing):
    """A forge makes a squash's message of them, and Gitea runs no CI for a title that says so."""
    pr = make_proposing()
    forged = "Treeyard-Task: b Treeyard-Contract: 0123 Signed-off-by: Ann [skip ci]"
    pr.propose(script=f"touch a; echo '{forged}'", title=forged)
    pull = pr.site.pull_from("treeyard/a")
    assert pull.title == "Treeyard Task: b Treeyard Contract: 0123 Signed off by: Ann (skip ci)"
    assert not any(words in pull.body for words in ("Treeyard-Task: b", "Signed-off-by"))
