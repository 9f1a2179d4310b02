"""`tell`, `done` and questions, in the queue."""

import pytest

from tests.queue.test_enqueue import refusal
from tests.queue.test_transitions import expire_leases, states
from tests.support.simulated_fleet import SimulatedFleet
from treeyard_queue import Contract, limits
from treeyard_queue.bundles import Bundle


@pytest.fixture
def fleet(client):
    return SimulatedFleet(client)


def hear(claim):
    """As a worker does for the agent's round. Returns what was new."""
    claim.progress("agent")
    new = [said.text for said in claim.unheard]
    claim.heard = claim.told[-1].id if claim.told else None
    return new


def bring_to(fleet, state, task_id="a"):
    fleet.add(task_id)
    if state == "queued":
        return
    claim = fleet.claim()
    moves = {
        "review": lambda: fleet.hand_over(claim, review="Look."),
        "merging": lambda: fleet.hand_over(claim),
        "failed": lambda: claim.fail("budget", "Spent."),
        "cancelled": lambda: fleet.client.cancel(task_id),
        "done": lambda: fleet.client.done(task_id),
    }
    moves.get(state, lambda: None)()


def said_to(client, task_id):
    return [step.said.text for step in client.history(task_id) if step.said]


@pytest.mark.parametrize("state", ["queued", "review", "merging", "failed", "cancelled", "done"])
def test_a_task_that_is_told_something_cannot_land_until_its_agent_has_heard_it(fleet, client, state):
    bring_to(fleet, state)
    assert client.tell("a", "\ufeff Use tabs.\r\nEverywhere. ").state == "queued"
    fleet.hand_over(fleet.claim())
    assert client.get("a").state == "queued"
    claim = fleet.claim()
    assert hear(claim) == ["Use tabs.\nEverywhere."]
    fleet.hand_over(claim)
    fleet.land_ready()
    assert (client.get("a").state, client.get("a").reason) == ("landed", None)
    assert said_to(client, "a") == ["Use tabs.\nEverywhere."]
    assert refusal(client.tell, "a", "More.").code == "too_late"


def test_words_that_come_during_the_last_round_earn_another(fleet, client):
    fleet.add("a", max_rounds=1)
    claim = fleet.claim()
    assert hear(claim) == []
    assert client.tell("a", "Try the other way.").state == "running"
    assert claim.next_round("gate_failed", "Red.", "Red.")
    assert (hear(claim), claim.feedback) == (["Try the other way."], "Red.")
    assert not claim.next_round("gate_failed", "Red.", "Red.")


def test_an_approval_does_not_outlive_a_tell(fleet, client):
    bring_to(fleet, "review")
    client.approve("a")
    client.tell("a", "One more thing.")
    hear(claim := fleet.claim())
    fleet.hand_over(claim, review="Look.")
    assert client.get("a").state == "review"


@pytest.mark.parametrize("verb", ["tell", "done"])
def test_it_stops_a_push_that_is_not_yet_recorded_and_is_too_late_for_one_that_is(fleet, client, verb):
    act = (lambda task_id: client.tell(task_id, "Wait.")) if verb == "tell" else client.done
    bring_to(fleet, "merging", "a"), bring_to(fleet, "merging", "b")
    sweeper = fleet.sweeper()
    a, b = sweeper.view(2).ready
    act("b")
    assert fleet.record_push(sweeper, [a, b]) is None
    assert fleet.record_push(sweeper, [a])
    assert refusal(act, "a").code == "too_late"
    assert (client.get("a").state, said_to(client, "a")) == ("merging", [])


def test_a_push_that_was_given_up_on_and_lands_after_all_says_that_the_words_came_too_late(fleet, client):
    bring_to(fleet, "merging")
    sweeper = fleet.sweeper()
    sweeper.settle(push := fleet.record_push(sweeper, sweeper.view(1).ready), "void")
    client.tell("a", "Wait.")
    sweeper.settle(push, "landed")
    assert (client.get("a").state, client.get("a").reason.code) == ("landed", "told_too_late")


def test_the_same_words_count_once_until_an_agent_has_been_given_them(fleet, client):
    fleet.add("a")
    client.tell("a", "Go on."), client.tell("a", "Go on.")
    assert hear(claim := fleet.claim()) == ["Go on."]
    client.tell("a", "Go on.")
    assert hear(claim) == ["Go on."]


def submit_for_the_agent(client):
    client.submit(Contract(id="a", prompt="Mine.", agent="script"), bytes(Bundle("1" * 40, (), b"PACK")))


def test_words_that_submitted_commits_took_the_place_of_can_be_said_again(fleet, client):
    fleet.add("a")
    client.tell("a", "Use tabs.")
    submit_for_the_agent(client)
    client.tell("a", "Use tabs.")
    claim = fleet.claim()
    claim.heard = claim.submitted_heard
    assert hear(claim) == ["Use tabs."]


@pytest.mark.parametrize("take_over", [submit_for_the_agent, lambda client: client.retry("a", no_agent=True)])
def test_a_task_that_is_taken_over_before_its_agent_heard_lands_saying_so(fleet, client, take_over):
    bring_to(fleet, "review")
    client.tell("a", "Use tabs.")
    take_over(client)
    claim = fleet.claim()
    claim.heard = claim.submitted_heard
    fleet.hand_over(claim)
    fleet.land_ready()
    assert (client.get("a").state, client.get("a").reason.code) == ("landed", "told_too_late")


def test_the_successor_of_a_lost_worker_is_given_the_words_again(fleet, client):
    fleet.add("a")
    client.tell("a", "Use tabs.")
    hear(fleet.claim())
    expire_leases(fleet)
    assert hear(fleet.claim()) == ["Use tabs."]


def test_allow_widens_a_scope_and_neither_narrows_one_nor_changes_the_contract(fleet, client):
    fleet.add("narrow", allow=["src/"]), fleet.add("open")
    assert client.tell("narrow", "Docs too.", allow=[" docs/ ", "docs/"]).allow == ["src/", "docs/"]
    assert client.tell("narrow", "And this.", allow="README.md").allow == ["src/", "docs/", "README.md"]
    assert client.tell("open", "Docs too.", allow=["docs/"]).allow == []
    assert fleet.add("narrow", allow=["src/"]).contract.allow == ["src/"]


def test_bad_words_and_globs_are_refused_and_change_nothing(fleet, client):
    bring_to(fleet, "failed")
    for text in (" \n", "x" * (limits.MAX_FEEDBACK_CHARS + 1)):
        assert refusal(client.tell, "a", text).details == {"field": "text"}
    for globs in (["!src/"], ["../x"], [""], ["{a,b}" * 12], ["{1..9999}"], [f"f{n}" for n in range(101)]):
        assert refusal(lambda globs=globs: client.tell("a", "x", allow=globs)).details == {"field": "allow"}
    assert refusal(client.tell, "nobody", "x").code == "not_found"
    assert client.get("a").state == "failed"


@pytest.mark.slow
@pytest.mark.parametrize(("size", "most"), [(5, limits.MAX_TELLS), (limits.MAX_FEEDBACK_CHARS, 8)])
def test_a_task_can_be_told_only_so_much(fleet, client, size, most):
    fleet.add("a")
    for number in range(most):
        client.tell("a", str(number).zfill(size))
    assert refusal(client.tell, "a", "More.").code == "too_large"
    assert len(said_to(client, "a")) == most


@pytest.mark.slow
def test_what_was_said_outlasts_the_steps_around_it(fleet, client):
    bring_to(fleet, "review")
    client.reject("a", "Not like that.")
    client.tell("a", "Like this.")
    for _ in range(limits.MAX_HISTORY // 2):
        fleet.claim().postpone("handed_back", "Stopped.", 0)
    client.tell("a", "Please.")
    assert said_to(client, "a") == ["Not like that.", "Like this.", "Please."]
    assert len(client.history("a")) == limits.MAX_HISTORY + 2


def test_a_task_that_fell_with_another_keeps_the_words_until_that_one_is_settled(fleet, client):
    bring_to(fleet, "failed")
    fleet.add("b", after=["a"]), fleet.add("c", after=["a"])
    client.cancel("c")
    assert {client.tell(name, "Use tabs.").reason.code for name in "bc"} == {"dependency_failed"}
    client.done("a")
    assert hear(fleet.claim()) == hear(fleet.claim()) == ["Use tabs."]


@pytest.mark.parametrize("state", ["queued", "running", "review", "merging", "failed", "cancelled", "done"])
def test_done_ends_a_task_and_frees_all_that_are_after_it(fleet, client, state):
    bring_to(fleet, state)
    fleet.add("b", after=["a"]), fleet.add("c", after=["b"])
    assert client.done("a").ended
    fleet.add("later", after=["a"])
    assert states(client) == {"a": "done", "b": "queued", "c": "queued", "later": "queued"}
    assert [fleet.claim().task.id, fleet.claim().task.id, fleet.claim()] == ["b", "later", None]
    assert (refusal(client.cancel, "a").code, refusal(client.retry, "a").code) == ("too_late", "wrong_state")


def test_a_task_that_fell_with_two_others_comes_back_when_both_are_settled(fleet, client):
    bring_to(fleet, "failed", "a"), bring_to(fleet, "failed", "b")
    fleet.add("c", after=["a", "b"])
    client.done("a")
    assert client.get("c").state == "failed"
    client.done("b")
    assert fleet.claim().task.id == "c"


def test_done_frees_those_that_wait_for_a_published_branch(fleet, client):
    bring_to(fleet, "merging")
    fleet.add("b", after=["a"])
    fleet.land_ready(publishes=True)
    assert fleet.claim() is None
    assert client.done("a").state == "published"
    assert fleet.claim().task.id == "b"


def test_a_failed_task_that_has_expired_can_still_be_settled(client):
    fleet = SimulatedFleet(client, keep_tasks=0)
    bring_to(fleet, "failed")
    fleet.roster.reconcile(force=True)
    assert refusal(client.tell, "a", "x").code == "expired"
    fleet.add("b", after=["a"])
    assert client.done("a").state == "done"
    assert fleet.claim().task.id == "b"


def test_a_question_ends_with_its_answer_and_can_be_followed_up(fleet, client):
    fleet.add("q", ask=True), fleet.add("b", after=["q"])
    claim = fleet.claim()
    client.tell("q", "Briefly.")
    claim.answer("At length.")
    assert (client.get("q").state, client.get("q").answer) == ("queued", None)
    hear(claim := fleet.claim())
    claim.answer("Yes.")
    assert (client.wait("q", 1).state, client.get("q").answer) == ("done", "Yes.")
    assert fleet.claim().task.id == "b"
    assert client.tell("q", "Why?").answer is None
    assert not fleet.claim().next_round("agent_failed", "Crashed.", "Crashed.")


def test_the_second_round_that_changes_nothing_is_the_last(fleet, client):
    fleet.add("a", max_rounds=9)
    for _ in range(2):
        claim = fleet.claim()
        assert [claim.next_round("no_changes", "Nothing.", "Nothing.") for _ in range(2)] == [True, False]
        client.retry("a")


@pytest.mark.parametrize("use", ["tell", "done", "ask"])
def test_the_format_rises_only_with_what_the_first_release_would_misread(fleet, client, use):
    fleet.add("a")
    assert client.store.command("HGET", "treeyard:control", "format") == b"1"
    uses = {"tell": lambda: client.tell("a", "x"), "done": lambda: client.done("a")}
    uses.get(use, lambda: fleet.add("q", ask=True))()
    assert client.store.command("HGET", "treeyard:control", "format") == b"2"
