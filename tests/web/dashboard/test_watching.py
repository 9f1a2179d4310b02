import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.web.pages import button, visit
from treeyard.base.tasklog import TaskLog
from treeyard.gates.log import GateLog
from treeyard_queue.status import Car

pytestmark = pytest.mark.slow


def test_a_task_is_followed_live_from_the_queue_through_the_train(page, server, fleet, client):
    visit(page, server)
    fleet.add("a")
    claim = fleet.claim()
    claim.progress("agent")
    page.locator(".row", has_text="agent").click()
    for source, text in (
        ("agent", "Thinking"),
        ("agent", " hard\n"),
        ("gate:test", "\x1b[32m3 passed\x1b[0m\n"),
    ):
        client.store.append_log("a", [(source, text)])
    expect(page.locator("#log pre")).to_have_text(["Thinking hard", "3 passed"])
    page.get_by_role("tab", name="gates").click()
    expect(page.locator("#gates pre")).to_have_text(["3 passed"])

    claim.report_run("run", {"cost_usd": 0.31}, "Done")
    fleet.hand_over(claim)
    sweeper = fleet.sweeper()
    sweeper.report(tip="f" * 40, train=[Car(id="a", state="gating")])
    expect(page.locator(".car small")).to_have_text("gating")
    sweeper.settle(fleet.record_push(sweeper, [client.get("a")]), "landed")
    page.get_by_role("tab", name="timeline").click()
    expect(page.locator(".timeline .badge")).to_have_text(
        ["queued", "provision", "agent", "merging", "landed"]
    )
    expect(page.locator("#task-head")).to_contain_text("$0.31")


def test_markup_from_users_and_agents_stays_text(page, server, fleet, client):
    markup = "<b class=theirs>bold</b><img class=theirs src=x>"
    fleet.add("a", prompt=markup, labels={markup: markup}, allow=[markup])
    claim = fleet.claim()
    client.store.append_log("a", [("agent", markup), ("gate:test", markup)])
    claim.progress("gates", diff=f"diff --git a/{markup} b/{markup}\n@@ -0,0 +1 @@\n+{markup}\u202e\rx\n")
    claim.report_run("run", {}, markup)
    claim.fail("gate_failed", markup)
    client.tell("a", markup, allow=[markup])
    fleet.claim().fail("gate_failed", markup)
    visit(page, server, "task=a")

    for tab, part in {
        "timeline": "facts",
        "log": "log",
        "gates": "gates",
        "diff": "diff",
        "details": "facts",
    }.items():
        page.get_by_role("tab", name=tab).click()
        expect(page.locator(f'[data-tab="{tab}"] #{part}')).to_contain_text(markup)
        assert page.locator(".theirs").count() == 0
    expect(page.locator(".add")).to_contain_text("U+202E")
    expect(page.locator(".add")).to_contain_text("U+000D")
    button(page, "Report").click()
    expect(page.locator(".group")).to_contain_text(markup)
    assert page.locator(".theirs").count() == 0


def test_a_failure_unfolds_and_stays_open_while_the_page_updates(page, server, fleet):
    fleet.add("a")
    fleet.claim().fail("gate_failed", "Gate test failed.\nassert 1 == 2")
    visit(page, server, "task=a")
    output = page.locator(".timeline").get_by_text("assert 1 == 2")

    expect(output).to_be_hidden()
    page.locator(".timeline summary").click()
    button(page, "Retry").click()
    expect(page.locator(".timeline .badge").last).to_have_text("queued")
    expect(output).to_be_visible()


def test_the_keyboard_finds_and_opens_tasks_and_focus_survives_updates(page, server, fleet):
    for number in range(60):
        fleet.add(f"t{number}", prompt="Mend the needle" if number in (1, 2) else "Other")
    visit(page, server)
    expect(page.locator(".row")).to_have_count(50)
    button(page, "Show more").click()
    expect(page.locator(".row")).to_have_count(60)

    page.keyboard.press("/")
    page.keyboard.type("the needle")
    expect(page.locator(".row code")).to_have_text(["t2", "t1"])
    for key in ("Enter", "j", "j"):
        page.keyboard.press(key)
    expect(page.locator("#task-head > p code")).to_have_text("t1")
    fleet.add("late", prompt="The needle again")
    expect(page.locator(".row")).to_have_count(3)
    expect(page.locator('.row[data-key="t1"]')).to_be_focused()
    page.keyboard.press("5")
    expect(page.locator("#facts dl")).to_contain_text("treeyard/t1")
    page.keyboard.press("f")
    expect(page.locator("#tasks")).to_be_hidden()
    page.keyboard.press("Escape")
    expect(page.locator("#task")).to_be_hidden()


def test_a_log_is_followed_however_the_page_loads_until_the_reader_scrolls_up(page, server, fleet, client):
    def say(*numbers):
        client.store.append_log("a", [("agent", "".join(f"line {number}\n" for number in numbers))])

    def at_end(last):
        expect(page.locator("#log")).to_contain_text(f"line {last}")
        return page.locator("#task-body").evaluate("e => e.scrollHeight - e.scrollTop - e.clientHeight < 2")

    fleet.add("a")
    fleet.claim()
    say(*range(300))
    visit(page, server, "task=a")
    # The log arrives while the page around it is still hidden.
    held = []
    page.route("**/v1/status*", lambda route: held.append(route))
    page.reload()
    expect(page.locator("#log")).to_contain_text("line 299")
    for route in held:
        route.continue_()
    page.unroute("**/v1/status*")
    expect(page.locator("#link")).to_have_text("Live")
    client.pause()
    expect(page.locator(".blockers")).to_be_visible()
    say(*range(300, 400))
    assert at_end(399)

    page.locator("#task-body").evaluate("e => e.scrollTop = 0")
    say(400)
    assert not at_end(400)


def test_a_log_that_outgrows_the_page_loses_whole_lines_and_says_so(page, server, fleet, client):
    fleet.add("a")
    fleet.claim()
    visit(page, server, "task=a&tab=gates")
    for part in range(4):
        client.store.append_log(
            "a", [("agent", f"part {part} " + "x" * 400_000), ("agent", "y" * 400_000 + "\n")]
        )
        page.wait_for_function(f"() => document.querySelector('#log').textContent.includes('part {part}')")

    assert page.locator("#log pre").evaluate("e => e.textContent.slice(0, 6)") == "part 1"
    assert page.locator("#log .notice").get_attribute("hidden") is None


def test_each_gate_run_shows_its_verdict_and_whose_changes_it_held(page, server, fleet, tmp_path):
    for name in ("bad", "good"):
        fleet.add(name)
        fleet.hand_over(fleet.claim())
    with TaskLog(SimpleNamespace(logs=tmp_path), fleet.store, "good") as log:
        with GateLog(log, "sweep", "1" * 40, "0" * 40, ["bad", "good"]) as both:
            both("test")(b"bad broke it\n")
            both.conclude("Gate test failed.", "test")
        with GateLog(log, "sweep", "2" * 40, "0" * 40, ["good"]) as alone:
            alone("test")(b"all is well\n")
            alone.conclude(None, None)
    visit(page, server, "task=good&tab=gates")

    summaries = [re.compile("passed.*this change alone"), re.compile("failed.*together with bad")]
    expect(page.locator("#gates summary")).to_have_text(summaries)
    expect(page.locator("#gates pre")).to_have_text(["all is well", "bad broke it"])
    page.goto(f"{server.url}/#task=bad&tab=gates")
    expect(page.locator("#gates")).to_contain_text("Its output is with good")
