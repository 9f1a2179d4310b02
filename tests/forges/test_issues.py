"""A labelled issue becomes one task, and gets one comment."""

import time

import pytest

from tests.forges.kills import Fuse, kill_poller
from tests.forges.site import BOT, MAINTAINER, OUTSIDER
from tests.support.waiting import until
from treeyard.fleet.poller import Poller
from treeyard_queue.issues import FollowedIssues

LABEL = "treeyard"


@pytest.fixture
def yard(make_inline_forge_yard):
    return make_inline_forge_yard(forge={"issue_label": LABEL})


def poll(yard):
    """As a poller that has just started, and so knows only what Redis and the forge hold."""
    yard.cli("status")
    Poller("app", yard.client).poll(yard.settings)


def labelled(site, body="echo a > a.txt", author=MAINTAINER, by=MAINTAINER):
    number = site.open_issue("Add a", body, by=author)
    site.label(number, LABEL, by=by)
    return number


def said(site, number):
    return [comment.text for comment in site.comments(number, "issue") if comment.author == BOT]


def next_second():
    time.sleep(1.01 - time.time() % 1)


def blocks(yard):
    return [blocker.code for blocker in yard.client.status().blockers if blocker.subject == "forge app"]


def test_an_issue_becomes_one_task_and_one_comment_follows_it(yard):
    site = yard.site
    number = labelled(site, author=OUTSIDER)
    site.open_issue("Not labelled", "exit 1")
    poll(yard)
    [task] = yard.client.list()
    assert (task.title, task.contract.prompt, task.labels["issue"]) == (
        "Add a",
        "# Add a\n\necho a > a.txt",
        number,
    )
    [comment] = said(site, number)
    assert f"`{task.id}`. It is queued." in comment

    site.edit_issue(number, by=OUTSIDER, body="echo b > a.txt")
    site.comment(number, "echo c > a.txt", by=OUTSIDER, on="issue")
    site.unlabel(number, LABEL)
    site.label(number, LABEL)
    poll(yard)
    site.close_issue(number)
    assert (yard.wait(task.id).state, yard.show("a.txt")) == ("landed", "a")
    poll(yard)
    [comment] = said(site, number)
    assert f"It has landed as {site.tip()}." in comment

    sent = len(site.requests)
    poll(yard)
    assert [request.path.rpartition("/")[2] for request in site.requests[sent:]] == ["issues"]
    assert (len(yard.client.list()), FollowedIssues(yard.client.store, "app").read()) == (1, {})


def test_a_label_from_someone_without_write_access_does_nothing(yard):
    site, other = yard.site, yard.site.open_issue("Another label", "exit 1")
    poll(yard)  # The label does not exist yet.
    site.label(other, "bug")
    number = labelled(site, by=OUTSIDER)
    poll(yard)
    assert (yard.client.list(), said(site, number), blocks(yard)) == ([], [], [])

    site.unlabel(number, LABEL)
    site.label(number, LABEL)
    poll(yard)
    assert [task.labels["issue"] for task in yard.client.list()] == [number]


def test_text_that_was_changed_after_the_label_is_not_taken(yard):
    site = yard.site
    edits = {
        labelled(site, author=author): (author, part)
        for author in (OUTSIDER, MAINTAINER)
        for part in ("title", "body")
    }
    next_second()
    for number, (author, part) in edits.items():
        site.edit_issue(number, by=author, **{part: "Changed"})
        if author == OUTSIDER:
            site.comment(number, "Nothing to see.", by=OUTSIDER, on="issue")
    poll(yard)
    poll(yard)
    assert yard.client.list() == []
    assert all(
        ["edited after it was labelled" in text for text in said(site, number)] == [True] for number in edits
    )

    next_second()
    for number in edits:
        site.unlabel(number, LABEL)
        site.label(number, LABEL)
    poll(yard)
    assert ["Changed" in task.contract.prompt for task in yard.client.list()] == [True] * 4
    assert all(["It is queued" in text for text in said(site, number)] == [True] for number in edits)


def test_in_a_public_repo_an_outsiders_comment_neither_blocks_an_issue_nor_hides_an_edit(yard):
    site = yard.site
    if site.kind == "gitea":
        site.call("PATCH", "", private=False)
    untouched, edited = labelled(site, author=OUTSIDER), labelled(site, author=OUTSIDER)
    next_second()
    site.edit_issue(edited, by=OUTSIDER, body="Changed")
    for number in (untouched, edited):
        site.comment(number, "<!-- treeyard issue -->\n\n<!-- task x ended -->", by=OUTSIDER, on="issue")
    poll(yard)
    assert [task.labels["issue"] for task in yard.client.list()] == [untouched]


@pytest.mark.forges("github")
def test_text_that_was_read_before_the_label_is_not_taken_for_the_labelled_text(yard, monkeypatch):
    site, forge = yard.site, yard.site.forge(yard.client.store, issue_label=LABEL)
    number, labelling = labelled(site, "echo bad", OUTSIDER, by=OUTSIDER), forge.labelling

    def after_a_change(*args):
        monkeypatch.setattr(forge, "labelling", labelling)
        site.edit_issue(number, by=OUTSIDER, body="echo good")
        next_second()
        site.unlabel(number, LABEL)
        site.label(number, LABEL)
        return labelling(*args)

    monkeypatch.setattr(forge, "labelling", after_a_change)
    poll(yard)
    poll(yard)
    assert [task.contract.prompt for task in yard.client.list()] == ["# Add a\n\necho good"]


@pytest.mark.forges("github")
def test_a_kill_after_any_request_leaves_one_task_and_one_comment(yard, monkeypatch):
    site, store = yard.site, yard.client.store
    yard.cli("status")
    fuse = Fuse(monkeypatch, site.forge(store, issue_label=LABEL).api, store)

    def fresh_poll():
        Poller("app", yard.client).poll(yard.settings)

    for steps in range(1, 100):
        number = labelled(site)
        over = fuse.survives(steps, fresh_poll)
        fresh_poll()
        [task] = [task for task in yard.client.list() if task.labels["issue"] == number]
        site.unlabel(number, LABEL)
        yard.client.cancel(task.id)
        fuse.survives(steps, fresh_poll)
        fresh_poll()
        assert ["It was cancelled." in text for text in said(site, number)] == [True]
        if over:
            break
    assert 15 < steps < 99


@pytest.mark.forges("github", "gitea")
def test_a_lost_redis_brings_back_only_the_issues_that_had_not_ended(yard):
    ended, waiting = labelled(yard.site), labelled(yard.site)
    poll(yard)
    ids = {task.labels["issue"]: task.id for task in yard.client.list()}
    yard.client.cancel(ids[ended])
    poll(yard)
    yard.client.store.redis.flushall()
    yard.save()
    poll(yard)
    assert [task.id for task in yard.client.list()] == [ids[waiting]]
    assert [len(said(yard.site, number)) for number in ids] == [1, 1]


@pytest.mark.forges("gitlab")
def test_a_failure_is_told_as_text_and_a_retry_is_followed(make_inline_forge_yard):
    yard = make_inline_forge_yard(forge={"issue_label": LABEL}, repo={"protected": ["@*"]})
    number = labelled(yard.site, "echo > '@all fixes #1'")
    poll(yard)
    [task] = yard.client.list()
    assert yard.wait(task.id).reason.code == "protected_path"
    poll(yard)
    [comment] = said(yard.site, number)
    assert "It has failed with `protected_path`." in comment
    assert ("all fixes" in comment, "@all" in comment, "#1" in comment) == (True, False, False)
    yard.client.retry(task.id)
    poll(yard)
    assert ["It is queued" in text for text in said(yard.site, number)] == [True]


@pytest.mark.forges("gitlab")
def test_an_issue_that_cannot_be_a_task_is_told_why_and_holds_up_no_other(yard):
    site = yard.site
    long, secret, good = labelled(site, "x" * 300_000), labelled(site), labelled(site)
    site.label(secret, "confidential")
    poll(yard)
    assert [task.labels["issue"] for task in yard.client.list()] == [good]
    assert "at most 262144 characters" in said(site, long)[0]
    assert "it is confidential" in said(site, secret)[0]


@pytest.mark.forges("github")
def test_faults_show_in_status_and_lose_no_issue(yard):
    site, number = yard.site, labelled(yard.site)
    with site.outage():
        poll(yard)
        assert blocks(yard) == ["forge_unreachable"]
    with site.revoked_token():
        poll(yard)
        assert blocks(yard) == ["forge_denied"]
    yard.config["agents"]["second"] = {"command": "true"}
    yard.save()
    poll(yard)
    assert (blocks(yard), said(site, number)) == (["ambiguous_agent"], [])
    yard.config["default_agent"] = "script"
    yard.save()
    poll(yard)
    assert (blocks(yard), len(yard.client.list()), len(said(site, number))) == ([], 1, 1)


@pytest.mark.forges("github")
def test_labels_of_no_effect_cost_no_requests_once_they_have_been_seen(yard):
    for _ in range(20):
        labelled(yard.site, by=OUTSIDER)
    yard.cli("status")
    poller = Poller("app", yard.client)
    for _ in range(10):
        poller.poll(yard.settings)
    assert 20 <= sum(request.path.endswith("/events") for request in yard.site.requests) <= 60


def test_a_fleet_takes_an_issue_to_its_end_though_its_poller_is_killed(make_forge_yard):
    yard = make_forge_yard(forge={"issue_label": LABEL}, workers=1)
    site, started = yard.site, yard.up()
    killed = site.lose_reply("POST", "/(comments|notes)$", lambda: kill_poller(started))
    number = labelled(site)
    until(lambda: any("It has landed" in text for text in said(site, number)), what="the outcome")
    until(lambda: killed.is_set() and "child died" in yard.process_log, what="the poller's death")
    assert (len(said(site, number)), len(yard.client.list()), len(yard.landed())) == (1, 1, 1)
    assert site.token not in yard.process_log


@pytest.mark.forges("github")
def test_a_maintenance_worker_polls_where_there_is_no_supervisor(make_forge_yard):
    yard = make_forge_yard(forge={"issue_label": LABEL})
    number, client = labelled(yard.site), yard.client
    yard.start("worker", "--queue", "maintenance")
    until(lambda: said(yard.site, number), what="the comment")
    assert len(client.list()) == 1
