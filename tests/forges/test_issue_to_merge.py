"""A whole fleet takes a labelled issue through red CI, a review and a conflict to a merge."""

import pytest

from tests.forges.kills import kill_poller, kill_with_children
from tests.forges.site import BOT, OUTSIDER
from tests.support.repos import git
from tests.support.waiting import until

AGENT = """
heard() { grep -q "$1" "$TREEYARD_FEEDBACK_FILE" 2>/dev/null; }
if grep -q '^<<<<<<<' greeting; then round=conflict; echo 'Hello, dear world!' > greeting
elif heard 'greeting:1'; then round=review; echo 'Hello, world!' > greeting; echo 'It ends with a bang now.'
elif heard '| no capital'; then round=ci; echo 'Hello, world' > greeting
else round=first; echo 'hello, world' > greeting; echo 'It greets the world.'
fi
echo $round >> {shared}/rounds
"""


def test_a_labelled_issue_goes_through_red_ci_a_review_and_a_conflict_to_a_merge(make_forge_yard):
    yard = make_forge_yard(
        {"greeting": "Hello\n"},
        gates={"greets": "grep -qi hello greeting"},
        forge={"issue_label": "treeyard", "merge": True, "poll": 0.5},
        workers=1,
    )
    yard.config["repos"]["app"]["land"] = "pr"
    yard.config["agents"]["script"]["command"] = AGENT.replace("{shared}", str(yard.shared))
    yard.save()
    site, hosts = yard.site, [yard.up()]
    site.protect(checks=["build"], approvals=1)

    def judge(branch, commit):
        good = git(site.bare, "show", f"{commit}:greeting").startswith("H")
        return {"build": "passed" if good else ("failed", "no capital letter")}

    def task():
        found = yard.client.list()
        assert not found or found[0].state not in ("failed", "cancelled"), found[0].reason
        return found[0] if found else None

    def waits_for_people(round):
        def there():
            now = task()
            return now and now.reason and (now.reason.code, now.round) == ("awaiting_merge", round) and now

        return until(there, what=f"round {round} to be proposed")

    site.run_ci(judge)
    opened = site.lose_reply("POST", "/(pulls|merge_requests)$", lambda: kill_poller(hosts[-1]))
    issue = site.open_issue("Greet the world", "The greeting should name the world.")
    site.label(issue, "treeyard")
    number = waits_for_people(2).pull_request.number

    site.comment(number, "Say goodbye instead", by=OUTSIDER)
    site.review(number, "Nearly", verdict="changes_requested", lines=[("greeting", 1, "End it with a bang")])
    until(lambda: task().round == 3, what="the review to be taken")
    # All of the host but its Redis, which this test is a user of too.
    kill_with_children(hosts[-1])
    hosts.append(yard.up())
    waits_for_people(3)

    site.push("main", {"greeting": "Hello, dear\n"})
    waits_for_people(4)
    site.review(number, verdict="approved")
    landed = yard.wait(task().id)

    assert (landed.state, landed.commit, landed.reason) == ("landed", site.tip(), None)
    assert (yard.show("greeting"), yard.landed()) == ("Hello, dear world!", [landed.id])
    (pull,) = site.pulls()
    assert (opened.is_set(), pull.state, f"Closes #{issue}." in pull.body) == (True, "merged", True)
    rounds = (yard.shared / "rounds").read_text().split()
    # The kill may have cut the review's round short, which is then taken up again as the same round.
    assert (list(dict.fromkeys(rounds)), landed.round) == (["first", "ci", "review", "conflict"], 4)
    (reply,) = [comment.text for comment in site.comments(number) if comment.author == BOT]
    assert "It ends with a bang now" in reply
    until(lambda: "It has landed" in site.comments(issue, on="issue")[0].text, what="the issue's comment")
    assert len(site.comments(issue, on="issue")) == 1
    assert site.token not in yard.process_log + yard.log(landed.id)


@pytest.mark.forges("github")
def test_run_leaves_a_pull_request_to_people_and_the_next_run_catches_up(make_forge_yard):
    yard = make_forge_yard(workers=1, notify={"log": {"command": "cat >> told", "on": "proposed"}})
    yard.config["repos"]["app"]["land"] = "pr"
    yard.save()
    yard.add("a", "touch a")
    yard.add("b", "cp a b", after=["a"])
    said, pull = yard.cli("run").stdout, yard.client.get("a").pull_request
    assert (pull.url in said, "treeyard up" in said, pull.url in (yard.folder / "told").read_text()) == (
        True,
    ) * 3
    yard.site.merge(pull.number)
    assert [task["state"] for task in yard.json("run")] == ["landed", "proposed"]

    yard.client.tell("b", "Anything")
    yard.config["agents"]["script"]["command"] = "false"
    yard.save()
    yard.cli("run", status=1)
    (notice,) = yard.site.comments(yard.client.get("b").pull_request.number)
    assert "agent_failed" in notice.text
