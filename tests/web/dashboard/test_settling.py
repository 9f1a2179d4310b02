import re

import pytest
from playwright.sync_api import expect

from tests.web.pages import button, decide, fail, offer, patch, state_of, visit

pytestmark = pytest.mark.slow


def test_cancel_retry_pause_and_cap(page, server, fleet, client):
    fleet.add("a")
    fleet.claim()
    visit(page, server, "task=a")

    decide(page, "Cancel")
    page.keyboard.press("Escape")
    button(page, "Pause claims").click()
    expect(page.locator(".blockers")).to_contain_text("Claims are paused")
    assert client.get("a").state == "running"
    decide(page, "Cancel", "Cancel the task")
    decide(page, "Retry")
    expect(state_of(page)).to_have_text("queued")
    button(page, "Cap: 4").click()
    page.get_by_label("Most tasks").fill("9")
    page.keyboard.press("Enter")
    expect(button(page, "Cap: 9")).to_be_visible()


def test_a_task_is_created_once_even_if_the_first_answer_is_lost(page, server, fleet, client):
    visit(page, server)
    page.keyboard.press("n")
    page.get_by_label("Prompt").fill("Mend the login\nIt loops.")
    page.get_by_label("Hold its change").check()
    page.get_by_text("Scope, order and limits").click()
    page.get_by_label("May change").fill(" src/auth/** \n\ndocs\n")
    page.get_by_label("Time for a round").fill("soon")
    button(page, "Create").click()
    expect(page.locator(".problem")).to_have_text(re.compile("^timeout: "))
    expect(page.get_by_label("Time for a round")).to_be_focused()

    page.get_by_label("Time for a round").fill("20m")
    page.route("**/v1/tasks", lambda route: (route.fetch(), route.abort()), times=1)
    button(page, "Create").click()
    expect(page.locator(".problem")).to_contain_text("did not answer")
    button(page, "Create").click()
    expect(page.locator("#task-head h2")).to_have_text("Mend the login")
    (task,) = client.list()
    assert (task.contract.allow, task.contract.timeout, task.contract.approve) == (
        ["src/auth/**", "docs"],
        1200,
        True,
    )

    page.keyboard.press("5")
    button(page, "Copy as a new task").click()
    button(page, "Create").click()
    expect(page.locator(".row")).to_have_count(2)
    assert client.list()[1].contract.terms() == task.contract.terms()


def test_many_tasks_are_settled_from_the_report(page, server, fleet, client):
    for name in ("slow-1", "slow-2"):
        fail(fleet, name, "timeout", "It ran out of time.")
    fail(fleet, "red")
    for name in ("held-1", "held-2"):
        fleet.add(name)
        offer(fleet, name, patch("new", path=f"{name}.py"))
    visit(page, server, "view=report")
    expect(page.locator(".figures")).to_contain_text("3 failed2 waiting for a person$0.75 spent")
    expect(page.locator(".spending")).to_contain_text("script, 3 tasks$0.75")

    page.get_by_label("Select Waiting: needs_approval").check()
    button(page, "Approve (2)").click()
    expect(page.locator("dialog li .path")).to_have_text(["held-1.py", "held-2.py"])
    client.reject("held-2", "Again")
    offer(fleet, "unseen")
    button(page, "Approve unread").click()
    expect(page.locator(".problem")).to_contain_text("held-2: The change of held-2 is no longer the one")
    button(page, "Back").click()
    page.get_by_label("Select held-2").uncheck()

    page.get_by_label("Select Failed: timeout").check()
    button(page, "Retry (2)").click()
    expect(page.locator(".figures")).to_contain_text("1 failed")
    states = {task.id: task.state for task in client.list()}
    assert states == {
        "slow-1": "queued",
        "slow-2": "queued",
        "red": "failed",
        "held-1": "merging",
        "held-2": "review",
    }


def test_a_selection_does_not_reach_tasks_that_are_filtered_out(page, server, fleet, client):
    for name in ("keep", "drop-1", "drop-2"):
        fleet.add(name)
    visit(page, server)
    page.get_by_label("Select all that are listed").check()
    page.get_by_label("Search tasks").fill("drop")
    button(page, "Cancel (2)").click()
    button(page, "Cancel the tasks").click()

    expect(page.locator(".row .badge")).to_have_text(["cancelled"] * 2)
    assert client.get("keep").state == "queued"


def test_a_red_target_can_be_given_to_an_agent(page, server, fleet, client):
    fleet.add("a")
    fleet.claim().postpone("target_red", "main is red.", 900, red_commit="1" * 40)
    visit(page, server)
    button(page, "Have it mended").click()
    page.get_by_label("Prompt").fill("Mend main")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#task-head h2")).to_have_text("Mend main")
    assert client.list()[1].contract.fixes_target

    button(page, "Try again now").click()
    expect(button(page, "Try again now")).to_be_hidden()
    assert fleet.claim().task.id == "a"


def test_each_way_in_which_a_task_needs_a_person_is_settled_from_the_page(page, server, make_inline_yard):
    """With the real pipeline and sweep."""
    yard = make_inline_yard(gates={"test": "! test -e broken"})
    flaky = yard.shared / "mended"
    yard.config["repos"]["app"]["gates"]["service"] = f"! test -e uses-service || test -e {flaky}"
    yard.save()
    once = {"max_rounds": 1}
    yard.add(
        "red",
        'if grep -qs Remove "$TREEYARD_FEEDBACK_FILE"; then mv broken fine; else echo > broken; fi',
        **once,
    )
    yard.add("wide", "echo > outside", allow=["src/**"], **once)
    yard.add("outage", f"echo > uses-service; echo ran >> {yard.shared}/runs", **once)
    yard.add("idle", "true", **once)
    yard.add("later", "echo > later", after=["idle"])
    yard.add("held", "echo > held", approve=True)
    yard.add("question", "echo It is 42.", ask=True)
    yard.wait("question")
    flaky.touch()

    def settle(task_id, *steps, ends="landed"):
        page.locator(f'.row[data-key="{task_id}"]').click()
        expect(page.locator("#task-head > p code")).to_have_text(task_id)
        before = state_of(page).text_content()
        for step in steps:
            step()
        expect(state_of(page)).not_to_have_text(before)
        assert yard.wait(task_id).state == ends

    def tell(text, allow=None):
        decide(page, "Tell")
        page.get_by_label("Instructions").fill(text)
        if allow:
            page.get_by_label("Also let it change").fill(allow)
        button(page.get_by_role("dialog"), "Tell").click()

    visit(page, server, "task=question")
    expect(state_of(page)).to_have_text("done")
    expect(page.locator(".answer")).to_have_text("It is 42.")
    settle("red", lambda: tell("Remove that file."))
    settle("wide", lambda: tell("That is fine.", "outside"))
    settle("outage", lambda: decide(page, "Retry without agent"))
    settle("held", lambda: decide(page, "Approve"))
    page.locator('.row[data-key="later"]').click()
    expect(page.get_by_role("link", name="Open idle")).to_be_visible()
    settle("idle", lambda: decide(page, "Mark done", "Mark done"), ends="done")
    assert yard.wait("later").state == "landed"
    assert (yard.shared / "runs").read_text() == "ran\n"
