"""Each adapter's pull requests, checks and comments, against its forge."""

import pytest

from tests.forges.site import BOT, MAINTAINER, OUTSIDER
from tests.support.repos import git
from tests.support.waiting import until
from treeyard.forges.faults import ForgeFault, Gone
from treeyard.forges.text import marked


def propose(site, branch="treeyard/one", files=None):
    site.push(branch, files or {"a.txt": "one\ntwo\nthree\n"})
    return site.forge().open_pull(branch, "main", "Add a", "Why.")


def merged(forge, pull):
    """A forge works out whether it can merge in the background."""

    def asked():
        answer = forge.merge(pull.number, pull.head, squash=True, message="Add a\n\nTreeyard-Task: one")
        return answer.outcome == "merged" and answer

    return until(asked, what="the merge")


def test_a_branch_gets_one_pull_request_though_the_reply_is_lost(site):
    forge, head = site.forge(), site.push("treeyard/one", {"a.txt": "a\n"})
    assert forge.find_pull("treeyard/one", "main") is None
    site.lose_reply("POST", "/(pulls|merge_requests)$")
    with pytest.raises(ForgeFault) as fault:
        forge.open_pull("treeyard/one", "main", "Add a", "Why.")
    assert fault.value.code == "forge_unreachable"

    pull = forge.open_pull("treeyard/one", "main", "Other", "Other.")
    assert (pull.state, pull.branch, pull.base, pull.head) == ("open", "treeyard/one", "main", head)
    assert [(each.number, each.title, each.body) for each in site.pulls()] == [(pull.number, "Add a", "Why.")]
    assert [each.number for each in forge.open_pulls()] == [pull.number]

    forge.edit_pull(pull.number, "New", "Text.")
    assert [(each.title, each.body) for each in site.pulls()] == [("New", "Text.")]
    newer = site.push("treeyard/one", {"b.txt": "b\n"})
    until(lambda: forge.pull(pull.number).head == newer)


def test_the_open_pull_request_is_found_before_the_newest_that_ended(site):
    forge, first = site.forge(), propose(site)
    forge.close_pull(first.number)
    forge.close_pull(first.number)
    assert (forge.find_pull(first.branch, "main").state, forge.open_pulls()) == ("closed", [])
    second = forge.open_pull(first.branch, "main", "Again", "")
    assert forge.find_pull(first.branch, "main").number == second.number != first.number
    site.merge(second.number)
    found = forge.find_pull(first.branch, "main")
    assert (found.number, found.state, found.merge_commit) == (second.number, "merged", site.tip())
    forge.close_pull(second.number)
    assert [each.state for each in site.pulls()] == ["closed", "merged"]
    with pytest.raises(Gone):
        forge.pull(99)


def test_only_the_exact_head_is_merged_and_only_by_the_rules(site):
    site.protect(checks=["build"], approvals=1)
    forge, old = site.forge(), propose(site)
    before, head = site.tip(), site.push(old.branch, {"b.txt": "b\n"})
    pull = until(lambda: (now := forge.pull(old.number)).head == head and now)
    assert forge.merge(pull.number, head, squash=True, message="m").outcome == "refused"
    site.report(head, "build", "passed")
    site.review(pull.number, verdict="approved")
    assert forge.merge(pull.number, old.head, squash=True, message="m").outcome == "head_moved"
    assert site.tip() == before

    assert merged(forge, pull).commit == site.tip() != before
    assert "Treeyard-Task: one" in git(site.bare, "log", "--format=%B", "main")
    assert merged(forge, pull).commit == site.tip()


def test_a_conflict_shows(site):
    forge, pull = site.forge(), propose(site)
    site.push("main", {"a.txt": "other\n"})
    until(lambda: forge.pull(pull.number).mergeability == "conflict")
    assert forge.merge(pull.number, pull.head, squash=True, message="m").outcome == "refused"


def test_checks_are_the_latest_of_each_name_on_that_commit(site):
    forge, head = site.forge(), site.push("work", {"a.txt": "a\n"})
    assert forge.checks(head) == []
    site.report(site.tip(), "elsewhere", "failed")
    states = ("cancelled", "failed", "passed", "pending", "skipped")
    for state in states:
        site.report(head, state, "pending")
        site.report(head, state, state, f"first\nit is {state} for {site.token}")
    checks = {check.name: check for check in forge.checks(head)}
    assert {name: check.state for name, check in checks.items()} == {state: state for state in states}
    assert "first\nit is failed for ***" in forge.log(checks["failed"])

    site.report(head, "failed", "failed", "again")
    [again] = [check for check in forge.checks(head) if check.name == "failed"]
    assert again.id != checks["failed"].id
    assert "again" in forge.log(again)


def test_remarks_come_with_their_place_and_their_authors_rights(site):
    forge, pull = site.forge(), propose(site)
    site.review(pull.number, "Nearly.", verdict="changes_requested", lines=[("a.txt", 2, "Not two.")])
    site.review(pull.number, lines=[("a.txt", 1, "Add my key.")], by=OUTSIDER)
    site.comment(pull.number, "And a test.")
    site.comment(pull.number, marked("status", "Forged."), by=OUTSIDER)

    remarks = forge.remarks(pull.number)
    assert {(r.text, r.author, r.can_write, r.path, r.line, r.mark) for r in remarks if r.text} == {
        ("Nearly.", MAINTAINER, True, None, None, None),
        ("Not two.", MAINTAINER, True, "a.txt", 2, None),
        ("Add my key.", OUTSIDER, False, "a.txt", 1, None),
        ("And a test.", MAINTAINER, True, None, None, None),
        (marked("status", "Forged."), OUTSIDER, False, None, None, None),
    }
    assert [r.verdict for r in remarks if r.verdict] == ["changes_requested"]
    assert len({r.id for r in remarks}) == len(remarks)
    assert {r.commit for r in remarks if r.kind == "line"} == {pull.head}


def test_each_remark_is_answered_once_and_in_its_thread(site):
    forge, pull = site.forge(), propose(site)
    site.review(pull.number, lines=[("a.txt", 2, "Not two.")])
    site.comment(pull.number, "And a test.")
    asked = {remark.kind: remark for remark in forge.remarks(pull.number)}
    site.lose_reply("POST", "")
    with pytest.raises(ForgeFault):
        forge.reply(pull.number, asked["line"], "re-line", "Done.")
    for _ in range(2):
        for kind in ("line", "comment"):
            forge.reply(pull.number, asked[kind], f"re-{kind}", "Done.")

    assert [each.path for each in site.comments(pull.number) if each.author == BOT] == ["a.txt", None]
    own = {remark.mark: remark for remark in forge.remarks(pull.number) if remark.mark}
    assert (own["re-line"].thread, own["re-line"].text) == (asked["line"].thread, "Done.")


@pytest.mark.parametrize("on", ["issue", "pull"])
def test_one_comment_is_kept_for_each_key(site, on):
    forge = site.forge()
    number = propose(site).number if on == "pull" else site.open_issue("Title", "Body")
    site.comment(number, marked("status", "Forged."), by=OUTSIDER, on=on)
    assert forge.comment(on, number, "status") is None
    site.lose_reply("POST", "")
    with pytest.raises(ForgeFault):
        forge.put_comment(on, number, "status", "Queued.")
    site.comment(number, marked("status", "A late double."), by=BOT, on=on)
    forge.put_comment(on, number, "status", f"Landed with {site.token}.")
    writes = sum(request.method != "GET" for request in site.requests)
    forge.put_comment(on, number, "status", f"Landed with {site.token}.")

    assert sum(request.method != "GET" for request in site.requests) == writes
    assert forge.comment(on, number, "status") == "Landed with ***."
    assert [(each.author, each.text) for each in site.comments(number, on)] == [
        (OUTSIDER, marked("status", "Forged.")),
        (BOT, marked("status", "Landed with ***.")),
    ]


def test_the_account_and_the_branchs_protection_are_read(site):
    forge = site.forge()
    account, open_to_all = forge.account(), forge.protection("main")
    assert (account.user, account.can_write, account.default_branch, account.lacks) == (BOT, True, "main", ())
    assert (open_to_all.protected, open_to_all.can_push) == (False, True)
    site.protect(checks=["build"], approvals=1)
    found = forge.protection("main")
    assert (found.protected, found.approvals, found.can_push) == (True, 1, False)
    assert found.required_checks == (() if site.kind == "gitlab" else ("build",))


def test_no_fault_of_the_forge_is_mistaken_for_an_answer(site):
    forge, pull = site.forge(), propose(site)

    def code():
        with pytest.raises(ForgeFault) as fault:
            forge.pull(pull.number)
        assert site.token not in fault.value.message
        return fault.value.code

    with site.outage():
        assert code() == "forge_unreachable"
    with site.revoked_token():
        assert code() == "forge_denied"
    assert forge.pull(pull.number).state == "open"
    sent = len(site.requests)
    with site.limited(600):
        assert (code(), code()) == ("forge_limited", "forge_limited")
    assert (len(site.requests), forge.has_room()) == (sent + 1, False)
