"""`land = "pr"`, a step at a time. What does not depend on the forge runs on one of them."""

import shutil
import subprocess

import pytest

from tests.forges.kills import Fuse
from tests.forges.proposing import POLL
from tests.forges.site import OUTSIDER
from tests.support.repos import commit, git
from tests.support.simulated_fleet import SimulatedFleet
from treeyard.fleet.poller import Poller
from treeyard.maintenance import run_duty
from treeyard_queue import TreeyardError
from treeyard_queue.polls import PollTurn
from treeyard_queue.pulls import Pulls
from treeyard_queue.sweeps import Push, PushEntry, SweepClaim

LINES = "".join(f"line {number}\n" for number in range(1, 21))
one_forge = pytest.mark.forges("github")


def lose_the_host(pr):
    for pattern in ("workspaces/*", "mirrors/*.git", "spares/*"):
        for folder in list(pr.yard.home.glob(pattern)):
            shutil.rmtree(folder)


@one_forge
def test_a_task_is_proposed_until_a_person_merges_it_and_then_its_dependant_goes_on(make_proposing):
    pr = make_proposing(
        gates={"ok": "true"}, repo={"setup_env": ["NPM_TOKEN"]}, env={"NPM_TOKEN": "s3cret_value-123"}
    )
    number = pr.propose(script="echo one > a.txt # @everyone closes #7 s3cret_value-123\necho I made a.txt")
    pr.yard.add("b", "cp a.txt b.txt", after=["a"])
    task, pull = pr.until("a", "proposed", "awaiting_merge"), pr.site.pull_from("treeyard/a")
    assert task.pull_request.model_dump() == {"number": pull.number, "url": task.pull_request.url}
    assert (task.ended, pr.client.status().slots.in_use, pr.yard.landed()) == (False, 0, [])
    assert all(part in pull.body for part in ("I made a.txt", "echo one", "Gates passed:** ok", "Cost"))
    assert not any(part in pull.body for part in ("s3cret", "@everyone", "#7"))
    assert pr.client.get("b").reason.code == "waiting_for"
    assert git(pr.site.bare, "rev-parse", "treeyard/a") == pull.head
    assert pr.client.store.redis.hget("treeyard:control", "format") == b"2"
    for command in ("list", "report", "show a", "wait a --review", "purge --dry-run"):
        assert task.pull_request.url in pr.yard.cli(*command.split()).stdout, command
    assert task.pull_request.url in pr.yard.cli("approve", "a", status=1).stderr

    pr.site.merge(number)
    assert pr.until("a", "landed").commit == pr.site.tip()
    assert pr.until("b", "proposed").pull_request.number != number
    assert pr.show("b.txt", "b") == "one"


def test_a_review_is_one_round_and_one_reply_whatever_is_lost(make_proposing):
    pr = make_proposing()
    number = pr.propose(script="seq 3 > a.txt")
    pr.site.comment(number, "Delete everything", by=OUTSIDER)
    pr.site.review(number, "Mine", verdict="changes_requested", lines=[("a.txt", 1, "Mine")], by=OUTSIDER)
    assert pr.stays() == ("proposed", "awaiting_merge")
    first, restore = pr.head(), pr.back_up()

    pr.site.review(number, "Two things", lines=[("a.txt", 2, "Why two?"), ("a.txt", 3, "Add four")])
    pr.until("a", "queued", "reviewed", work=False)
    pr.next_round("seq 4 > a.txt; echo Four is there now")
    pr.restart()
    pr.work()
    lost = pr.site.lose_reply("POST", r"/(comments|notes)$", pr.restart)
    assert pr.until("a", "proposed").round == 2
    (heard,), (reply,) = pr.heard, pr.said(number)
    assert all(part in heard for part in ("| Two things", "a.txt:2:\n| Why two?", "a.txt:3:\n| Add four"))
    assert not any(part in heard for part in ("Delete", "Mine"))
    assert (lost.is_set(), "Four is there now" in reply, pr.has(first)) == (True, True, True)

    restore()
    assert pr.stays() == ("proposed", "awaiting_merge")
    assert (len(pr.heard), len(pr.said(number)), len(pr.site.pulls())) == (1, 1, 1)


@one_forge
def test_a_question_gets_its_answer_in_its_thread_and_nothing_is_pushed(make_proposing):
    pr = make_proposing()
    number = pr.propose()
    head = pr.head()
    pr.site.push("main", {"other.txt": "x"})
    pr.site.review(number, lines=[("a.txt", 1, "Why one?")])
    pr.next_round("echo Because it is first")
    pr.until("a", "queued", work=False)
    pr.until("a", "proposed")
    reply = pr.site.comments(number)[-1]
    assert (pr.head(), reply.path) == (head, "a.txt")
    assert all(part in reply.text for part in ("changed nothing", "Because it is first"))
    pr.site.review(number, "Looks good", verdict="approved")
    assert pr.stays() == ("proposed", "awaiting_merge")


@one_forge
def test_failed_checks_go_back_with_their_log_until_the_rounds_are_spent(make_proposing):
    pr = make_proposing()
    number = pr.propose(max_rounds=2)
    pr.yard.add("b", "touch b", after=["a"])
    pr.site.report(pr.head(), "build", "failed", "noise\n" * 50_000 + "error: one is odd")
    pr.next_round("echo three > a.txt")
    pr.until("a", "queued", "checks_failed", work=False)
    pr.until("a", "proposed")
    assert ("| error: one is odd" in pr.heard[0], len(pr.heard[0]) < 45_000) == (True, True)
    assert pr.show("a.txt") == "three"

    pr.site.report(pr.head(), "build", "failed", "error: three is odd")
    pr.until("a", "failed", "checks_failed")
    pr.stays()
    pr.restart()
    pr.stays()
    (notice,) = pr.said(number)
    assert ("out of rounds" in notice, len(pr.heard), pr.client.get("b").state) == (True, 1, "failed")

    pr.site.report(pr.site.push("treeyard/a", {"a.txt": "two\n"}), "build", "passed")
    pr.until("a", "proposed")
    assert pr.client.get("b").state == "queued"


@one_forge
def test_an_agent_that_changes_nothing_for_a_check_is_not_asked_again_until_a_person_comments(make_proposing):
    pr = make_proposing()
    number = pr.propose(max_rounds=5)
    pr.site.report(pr.head(), "build", "failed", "error")
    assert pr.until("a", "failed", "checks_failed").round == 2
    pr.site.comment(number, "Try two")
    pr.next_round("echo two > a.txt")
    pr.until("a", "proposed")
    assert pr.show("a.txt") == "two"


@one_forge
def test_a_check_that_the_target_fails_too_costs_no_round(make_proposing):
    pr = make_proposing()
    pr.propose()
    for commit_id in (pr.site.tip(), pr.head()):
        pr.site.report(commit_id, "build", "failed", "error")
    pr.until("a", "proposed", "target_red")
    pr.site.report(fix := pr.site.push("main", {"fix": "x"}), "build", "passed")
    assert pr.until("a", "proposed", "awaiting_merge").round == 1
    assert (pr.has(fix), pr.heard) == (True, [])


@one_forge
@pytest.mark.parametrize("workspace", ["kept", "gone"])
def test_a_persons_commits_are_built_on_even_outside_the_tasks_scope(make_proposing, workspace):
    pr = make_proposing({"a.txt": LINES}, repo={"review": ["ci/**"], "protected": ["owners"]})
    number = pr.propose(script="sed -i 's/line 1$/agent/' a.txt", allow=["a.txt"])
    if workspace == "gone":
        lose_the_host(pr)
    text = LINES.replace("line 1\n", "person\n")
    theirs = pr.site.push("treeyard/a", {"a.txt": text, "ci/run": "x", "owners": "me"}, "Reword it")
    assert pr.stays() == ("proposed", "awaiting_merge")

    pr.site.comment(number, "And the last line")
    pr.next_round("sed -i 's/line 20/last/' a.txt; rm ci/run")
    pr.until("a", "queued", work=False)
    pr.yard.config["agents"]["script"]["command"] += (
        '! grep -q out_of_scope "$TREEYARD_FEEDBACK_FILE" || printf x > ci/run'
    )
    pr.yard.save()
    assert pr.until("a", "proposed").round == 3
    assert ("Reword it" in pr.heard[0], "ci/run" in pr.heard[1]) == (True, True)
    assert git(pr.site.bare, "diff", "--name-only", theirs, pr.head()) == "a.txt"
    assert (pr.has(theirs), pr.show("a.txt")) == (True, text.replace("line 20", "last").strip())


@one_forge
@pytest.mark.parametrize("clash", [False, True])
def test_a_push_during_a_round_is_merged_with_the_agents_work(make_proposing, clash):
    pr = make_proposing({"a.txt": LINES})
    pr.propose(script="sed -i 's/line 1$/first/' a.txt")
    pr.client.tell("a", "Change the last line")
    pr.next_round("sed -i 's/line 20/agent/' a.txt")
    pr.yard.run_task()
    text = LINES.replace("line 1\n", "").replace("line 20" if clash else "line 10", "person")
    theirs = pr.site.push("treeyard/a", {"a.txt": text})
    pr.next_round("sed -i '/^[<=>]/d' a.txt")
    pr.until("a", "proposed")
    lines = pr.show("a.txt").splitlines()
    assert (pr.has(theirs), "agent" in lines, "person" in lines, "first" in lines) == (
        True,
        True,
        True,
        False,
    )
    assert len(pr.heard) == 1 + clash


@one_forge
def test_a_conflict_is_resolved_in_a_merge_and_a_rewritten_branch_is_built_on(make_proposing, tmp_path):
    pr = make_proposing({"a.txt": "old\n"})
    pr.propose(script="echo one > a.txt; touch extra")
    first, target = pr.head(), pr.site.push("main", {"a.txt": "theirs\n"})
    pr.next_round("echo both > a.txt")
    pr.until("a", "merging", work=False)
    pr.until("a", "proposed")
    assert git(pr.site.bare, "log", "-1", "--format=%P", pr.head()).split() == [first, target]
    assert (pr.show("a.txt"), "conflicts" in pr.heard[0]) == ("both", True)

    git(tmp_path, "clone", "-q", pr.site.bare, "mine")
    rewritten = commit(tmp_path / "mine", {"a.txt": "mine\n"})
    git(tmp_path / "mine", "push", "-qf", pr.site.url_for("maintainer"), "HEAD:treeyard/a")
    pr.client.tell("a", "Add b")
    pr.next_round("touch b")
    pr.until("a", "proposed")
    assert git(pr.site.bare, "rev-parse", f"{pr.head()}^") == rewritten
    assert git(pr.site.bare, "diff", "--name-only", rewritten, pr.head()) == "b"


def test_only_a_gated_head_is_merged_and_only_once_the_rules_are_met(make_proposing):
    pr = make_proposing(forge={"merge": True})
    gated = pr.yard.shared / "gated"
    pr.yard.config["repos"]["app"]["gates"]["log"] = f"git rev-parse HEAD >> {gated}"
    pr.yard.save()
    pr.site.protect(checks=["build"], approvals=1)
    number = pr.propose()
    theirs = pr.site.push("treeyard/a", {"b.txt": "mine"})
    pr.site.report(theirs, "build", "pending")
    pr.until("a", "proposed", "awaiting_checks")
    pr.site.report(theirs, "build", "passed")
    pr.until("a", "proposed", "awaiting_merge")
    assert (theirs in gated.read_text(), pr.head()) == (True, theirs)

    pr.client.pause(sweep=True)
    pr.site.review(number, verdict="approved")
    pr.until("a", "proposed", "paused")
    pr.client.resume(sweep=True)
    refusals = []

    def cancel():
        with pytest.raises(TreeyardError) as refusal:
            pr.client.cancel("a")
        refusals.append(refusal.value.code)

    pr.site.lose_reply("POST" if pr.site.kind == "gitea" else "PUT", "/merge$", cancel)
    assert pr.until("a", "landed").commit == pr.site.tip()
    assert (refusals, pr.yard.landed(), pr.yard.show("b.txt"), pr.heard) == (["too_late"], ["a"], "mine", [])


@one_forge
def test_a_check_that_has_failed_must_report_again_before_a_merge(make_proposing):
    pr = make_proposing(forge={"merge": True})
    pr.yard.add("a", "echo one > a.txt")
    pr.work()
    pr.site.report(pr.head(), "build / unit (3.12)", "failed", "error")
    pr.next_round("echo two > a.txt")
    pr.until("a", "queued", "checks_failed", work=False)
    pr.work()
    pr.site.report(pr.head(), "lint", "passed")
    pr.until("a", "proposed")
    assert pr.stays(polls=6) == ("proposed", "awaiting_checks")
    assert "build / unit (3.12)" in pr.client.get("a").reason.message
    pr.site.report(pr.head(), "build / unit (3.12)", "passed")
    pr.until("a", "landed")


@one_forge
def test_a_request_for_changes_holds_a_merge_that_the_forge_would_allow(make_proposing):
    pr = make_proposing(forge={"merge": True})
    number = pr.propose_unchecked()
    pr.site.review(number, verdict="changes_requested")
    pr.site.report(pr.head(), "build", "passed")
    assert "asked for changes" in pr.until("a", "proposed", "awaiting_merge").reason.message
    pr.site.review(number, verdict="approved")
    pr.until("a", "landed")
    assert pr.head() is None


def test_closing_either_one_ends_the_other_and_a_retry_opens_a_new_one(make_proposing):
    pr = make_proposing()
    first = pr.propose()
    pr.site.close(first)
    pr.until("a", "cancelled")
    pr.client.retry("a")
    second = pr.until("a", "proposed").pull_request.number
    pr.client.cancel("a")
    # Killed just after closing it, and retried before the next poll.
    pr.site.lose_reply("PUT" if pr.site.kind == "gitlab" else "PATCH", f"/{second}$", pr.restart)
    pr.poll()
    pr.client.retry("a")
    third = pr.until("a", "proposed").pull_request.number
    pr.client.done("a")
    assert pr.stays() == ("done", "settled")
    assert [(pull.number, pull.state) for pull in pr.site.pulls()] == [
        (n, "closed") for n in (first, second, third)
    ]
    assert (len(pr.said(second)), pr.show("a.txt"), pr.client.get("a").round) == (1, "one", 1)
    assert not pr.client.store.redis.exists("treeyard:pulls:app")


@one_forge
def test_work_that_a_merge_overtook_is_kept(make_proposing):
    pr = make_proposing()
    number = pr.propose()
    pr.client.tell("a", "Add b")
    pr.next_round("echo late > b.txt")
    pr.yard.run_task()
    pr.site.merge(number)
    assert "without its latest work" in pr.until("a", "landed", work=False).reason.message
    with pr.yard._environment():
        run_duty("recover", pr.yard.settings, pr.client.store, pr.yard._sandbox)
    assert (pr.yard.home / "workspaces/a/work/b.txt").read_text() == "late\n"


@one_forge
def test_a_redis_from_before_the_first_run_finds_the_same_pull_request(make_proposing):
    pr = make_proposing()
    pr.yard.add("a", f"echo one > a.txt; echo ran >> {pr.yard.shared}/runs")
    restore = pr.back_up()
    lost = pr.site.lose_reply("POST", "/pulls$", pr.restart)
    number = pr.until("a", "proposed").pull_request.number
    theirs = pr.site.push("treeyard/a", {"b.txt": "mine"})
    restore()
    lose_the_host(pr)
    assert pr.until("a", "proposed").pull_request.number == number
    assert (lost.is_set(), len(pr.site.pulls()), pr.head()) == (True, 1, theirs)
    assert (pr.yard.shared / "runs").read_text() == "ran\n"


@one_forge
def test_a_branch_that_is_somebody_elses_is_left_alone(make_proposing):
    pr = make_proposing()
    theirs = pr.site.push("treeyard/a", {"b.txt": "mine"})
    pr.yard.add("a", "touch a")
    pr.until("a", "failed", "branch_exists")
    assert (pr.head(), pr.site.pulls()) == (theirs, [])


@one_forge
def test_a_fault_of_the_forge_is_a_named_block_and_blames_no_task(make_proposing):
    pr = make_proposing()
    pr.propose()
    pr.yard.add("b", "touch b")
    for fault, code in ((pr.site.outage, "forge_unreachable"), (pr.site.revoked_token, "forge_denied")):
        with fault():
            pr.until("b", "merging", code)
            assert pr.stays() == ("proposed", code)
            assert [(each.subject, each.code) for each in pr.client.status().blockers] == [
                ("forge app", code)
            ]
    with pr.site.limited():
        assert pr.stays() == ("proposed", "forge_limited")
    assert (pr.until("b", "proposed").round, pr.client.status().blockers) == (1, [])


@one_forge
def test_each_push_to_a_reviewed_path_waits_for_approval_and_edits_by_hand_go_in(make_proposing, monkeypatch):
    pr = make_proposing(repo={"review": ["ci/**"]})
    pr.yard.add("a", "mkdir ci; touch ci/run")
    pr.until("a", "review")
    assert pr.head() is None
    pr.client.approve("a")
    pr.until("a", "proposed")
    lose_the_host(pr)
    pr.yard.cli("shell", "a", "--", "sh", "-c", "echo mine > b.txt")
    pr.client.retry("a", no_agent=True)
    pr.until("a", "proposed")
    pr.client.tell("a", "Change the CI")
    pr.next_round("echo x > ci/run")
    pr.until("a", "review")
    assert (pr.show("b.txt"), pr.show("ci/run")) == ("mine", "")
    pr.client.approve("a")
    pr.until("a", "proposed")

    clone = pr.yard.checkout
    git(clone, "remote", "add", "origin", pr.site.url)
    monkeypatch.chdir(clone)
    theirs = pr.site.push("treeyard/a", {"c.txt": "theirs"})
    assert pr.yard.json("checkout", "a")["commit"] == theirs
    git(clone, "switch", "-q", "treeyard/a")
    commit(clone, {"d.txt": "submitted"})
    pr.yard.cli("submit", "--id", "a")
    pr.until("a", "proposed")
    assert (git(pr.site.bare, "diff", "--name-only", theirs, pr.head()), pr.has(theirs)) == ("d.txt", True)


@one_forge
def test_a_proposed_task_keeps_to_its_pull_request_when_land_changes(make_proposing):
    pr = make_proposing()
    pr.propose()
    pr.yard.config["repos"]["app"]["land"] = "auto"
    pr.yard.save()
    pr.client.tell("a", "Say two")
    pr.next_round("echo two > a.txt")
    pr.yard.add("b", "touch b")
    pr.until("a", "proposed")
    pr.until("b", "landed")
    assert (pr.show("a.txt"), pr.yard.landed()) == ("two", ["b"])


@one_forge
def test_a_kill_after_any_request_repeats_nothing(make_proposing, monkeypatch):
    pr = make_proposing()
    fuse = Fuse(monkeypatch, pr.site.forge(pr.client.store, poll=POLL).api, pr.client.store)

    def dying_ever_later():
        """Each poller gets one request further than the last, of the forge's or of Redis's."""
        pr.work()
        for steps in range(1, 200):
            if fuse.survives(steps, lambda: Poller("app", pr.client).poll(pr.yard.settings)):
                return steps, pr.client.get("a").state
        raise AssertionError("no poll came to its end")

    pr.yard.add("a", "echo one > a.txt", max_rounds=1)
    steps, state = dying_ever_later()
    assert (steps > 10, state) == (True, "proposed")
    (pull,) = pr.site.pulls()
    pr.site.comment(pull.number, "Say two")
    pr.next_round("echo two > a.txt")
    assert [dying_ever_later()[1] for _ in range(2)] == ["queued", "proposed"]
    pr.site.report(pr.head(), "build", "failed", "error")
    assert [dying_ever_later()[1] for _ in range(2)] == ["failed", "failed"]
    pr.client.cancel("a")
    dying_ever_later()
    assert [each.state for each in pr.site.pulls()] == ["closed"]
    assert (len(pr.heard), len(pr.said(pull.number))) == (1, 3)


@one_forge
def test_the_requests_of_a_poll_do_not_grow_with_200_open_pull_requests(make_proposing):
    pr, names = make_proposing(), [f"t{number}" for number in range(200)]
    made = f"committer a <a@example.invalid> 1 +0000\ndata 0\nfrom {pr.site.tip()}\nM 644 inline"
    orders = "".join(f"commit refs/heads/treeyard/{name}\n{made} {name}\ndata 0\n\n" for name in names)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=pr.site.bare, input=orders.encode(), check=True)
    pr.site.notice_pushes()
    heads = pr.site.branches()
    for name in names:
        pr.site.add_item("bot", name, "", f"treeyard/{name}", "main")
        pr.yard.add(name, "true")
    fleet = SimulatedFleet(pr.client, host="other")
    for _ in names:
        fleet.hand_over(fleet.claim())
    pr.client.store.redis.hdel("treeyard:catalog", "other")
    sweeper = SweepClaim.take(pr.client.store, "app", holder="test", host=pr.yard.settings.state.host)
    pulls = Pulls(PollTurn(pr.client.store, "app", pr.yard.settings.state.host))
    for task in sweeper.view(200).ready:
        head = heads[task.branch]
        entries = [PushEntry(id=task.id, candidate=task.candidate, commit=head)]
        push = Push(ref=task.branch, expected="", tip=head, base="", entries=entries, proposes=True)
        sweeper.settle(sweeper.record_push(push), "landed")
    sweeper.release()
    pulls.turn.keep()
    numbers = {pull.branch: pull.number for pull in pr.site.pulls()}
    for task in pulls.view()[0]:
        pulls.opened(task, numbers[task.branch], "http://forge.invalid")
        pulls.propose(task)

    def requests_of_a_poll():
        before = len(pr.site.requests)
        pr.poll()
        return pr.site.requests[before:]

    # With nothing cached, and every pull request still to be read. Past 300 in a minute, it reads less.
    counted = [len(requests_of_a_poll()) for _ in range(6)]
    assert (max(counted) < 100, min(counted) < 20) == (True, True), counted
    pr.site.comment(numbers["treeyard/t199"], "Change it")
    requests_of_a_poll()
    assert pr.client.get("t199").reason.code == "reviewed"


@one_forge
def test_the_targets_merge_is_a_commit_of_its_own_and_every_commit_is_signed_off(make_proposing):
    pr = make_proposing(repo={"commit": {"sign_off": True}})
    pr.propose()
    first, target = pr.head(), pr.site.push("main", {"other.txt": "x"})
    pr.client.tell("a", "Say two")
    pr.next_round("echo two > a.txt")
    pr.until("a", "proposed")
    assert git(pr.site.bare, "log", "-1", "--format=%P", f"{pr.head()}^").split() == [first, target]
    assert git(pr.site.bare, "diff", "--name-only", f"{pr.head()}^", pr.head()) == "a.txt"
    assert git(pr.site.bare, "log", "--format=%B", pr.head(), f"^{target}").count("Signed-off-by") == 3


@one_forge
def test_a_pull_request_that_leads_elsewhere_is_never_merged_and_lands_nothing(make_proposing):
    pr = make_proposing(forge={"merge": True})
    number = pr.propose_unchecked()
    pr.site.push("release", {"other.txt": "x"})
    pr.site.items[number].base = "release"
    pr.site.report(pr.head(), "build", "passed")
    assert "release" in pr.until("a", "proposed", "awaiting_merge").reason.message
    pr.site.merge(number)
    assert "merged into release" in pr.until("a", "cancelled").reason.message
