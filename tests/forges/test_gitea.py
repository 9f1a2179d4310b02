"""What is particular to Gitea, against a real one."""

import secrets

import pytest

from tests.forges.site import BOT, MAINTAINER, OUTSIDER
from tests.support.waiting import until
from treeyard.pulls.reviews import unheard, verdicts

pytestmark = pytest.mark.forges("gitea")
WORKFLOW = """\
name: ci
on: push
jobs:
  lint: {runs-on: box, steps: [{run: x}]}
  build: {runs-on: box, steps: [{run: x}]}
"""


def test_the_gated_commit_itself_is_merged_where_the_repo_allows_it(site):
    site.call("PATCH", "", has_pull_requests=True, allow_fast_forward_only_merge=True)
    forge, head = site.forge(), site.push("work", {"a.txt": "a\n"})
    number = forge.open_pull("work", "main", "Add a", "").number
    until(lambda: forge.merge(number, head, squash=True, message="m").outcome == "merged")
    assert site.tip() == forge.pull(number).merge_commit == head


def test_an_administrators_token_does_not_skip_the_rules(site):
    site.call("PUT", f"/collaborators/{BOT}", permission="admin")
    site.protect(checks=["build"])
    forge, head = site.forge(), site.push("work", {"a.txt": "a\n"})
    number = forge.open_pull("work", "main", "Add a", "").number
    assert until(lambda: "status checks" in forge.merge(number, head, squash=True, message="m").why)
    assert site.pulls()[0].state == "open"


def test_a_team_that_only_reads_gives_no_write_access(site, gitea, monkeypatch):
    def team(code, *members):
        rights = {"repo.code": code, "repo.issues": "write", "repo.pulls": "read"}
        made = gitea.call(
            "POST", "/orgs/team/teams", name=f"t{secrets.token_hex(4)}", permission="read", units_map=rights
        )
        for path in (f"repos/{site.project}", *(f"members/{member}" for member in members)):
            gitea.call("PUT", f"/teams/{made['id']}/{path}")
        site.stack.callback(gitea.call, "DELETE", f"/teams/{made['id']}")

    def rights():
        return {remark.author: remark.can_write for remark in site.forge().remarks(number)}

    site.push("work", {"a.txt": "a\n"})
    number = site.forge().open_pull("work", "main", "Add a", "").number
    for user in (MAINTAINER, OUTSIDER):
        site.comment(number, "Hm.", by=user)
    team("read", OUTSIDER)
    assert (rights()[OUTSIDER], bool(site.forge().account().doubts)) == (False, True)

    team("write", MAINTAINER, BOT)
    site.call("DELETE", f"/collaborators/{MAINTAINER}")
    monkeypatch.setenv(
        site.variable, gitea.token(["write:repository", "write:issue", "read:user", "read:organization"])
    )
    assert rights() == {MAINTAINER: True, OUTSIDER: False}


def test_a_review_is_heard_though_its_author_has_given_another_unless_someone_dismissed_it(site):
    site.push("work", {"a.txt": "a\n"})
    number = site.forge().open_pull("work", "main", "Add a", "").number

    def standing():
        remarks = site.forge().remarks(number)
        return {remark.text for remark in unheard(remarks, ())}, verdicts(remarks)

    site.review(number, "Mistaken", verdict="changes_requested")
    [mistaken] = site.call("GET", f"/pulls/{number}/reviews")
    site.call("POST", f"/pulls/{number}/reviews/{mistaken['id']}/dismissals", by=MAINTAINER, message="No")
    site.review(number, "First", verdict="changes_requested", lines=[("a.txt", 1, "Line")])
    site.review(number, "Second", verdict="changes_requested")
    assert standing() == ({"First", "Line", "Second"}, {MAINTAINER: "changes_requested"})

    last = max(review["id"] for review in site.call("GET", f"/pulls/{number}/reviews"))
    site.call("POST", f"/pulls/{number}/reviews/{last}/dismissals", by=MAINTAINER, message="No", priors=True)
    assert standing() == (set(), {})


def test_a_long_history_is_read_to_its_end(site):
    number, forge = site.open_issue("Title", "Body"), site.forge()
    site.label(number, "treeyard")
    for count in range(51):
        site.comment(number, str(count), on="issue")
    forge.put_comment("issue", number, "key", "Last.")
    site.edit_issue(number, title="Another")
    assert forge.comment("issue", number, "key") == "Last."
    assert forge.labelling(*forge.labelled_issues("treeyard"), "treeyard").changed_since


def test_the_log_of_a_job_of_actions_is_read(site, gitea):
    """The test is the runner, in the protocol of Gitea's own."""

    def as_runner(call, body, headers=None):
        reply = gitea.http.post(f"/api/actions/runner.v1.RunnerService/{call}", json=body, headers=headers)
        assert reply.is_success, reply.text
        return reply.json()

    token = site.call("POST", "/actions/runners/registration-token")["token"]
    runner = as_runner("Register", {"name": "box", "token": token, "labels": ["box"]})["runner"]
    login = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
    forge, head = site.forge(), site.push("work", {".gitea/workflows/ci.yml": WORKFLOW})
    for _ in range(2):
        task = until(lambda: as_runner("FetchTask", {}, login).get("task"))
        job, at = task["context"]["job"], "2026-01-31T12:00:00Z"
        rows = [{"time": at, "content": f"Output of {job}"}]
        as_runner("UpdateLog", {"taskId": task["id"], "rows": rows, "noMore": True}, login)
        result = "RESULT_FAILURE" if job == "build" else "RESULT_CANCELLED"
        as_runner("UpdateTask", {"state": {"id": task["id"], "result": result, "stoppedAt": at}}, login)

    until(lambda: sum(check.state != "pending" for check in forge.checks(head)) == 2)
    build, lint = forge.checks(head)
    assert (build.name, build.state, lint.state) == ("ci / build (push)", "failed", "cancelled")
    assert forge.log(build).endswith(f"More is at {site.front.url}/{site.project}/actions/runs/1/jobs/1")
    assert "not its log" in forge.account().doubts[0]

    [owners] = [team["id"] for team in gitea.call("GET", "/orgs/team/teams") if team["name"] == "Owners"]
    gitea.call("PUT", f"/teams/{owners}/members/{BOT}")
    site.stack.callback(gitea.call, "DELETE", f"/teams/{owners}/members/{BOT}")
    assert forge.account().doubts == ()
    assert forge.log(build) == "Output of build\n"
