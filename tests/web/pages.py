"""What the dashboard's tests do again and again."""

from playwright.sync_api import expect

from tests.web.serving import TOKEN


def visit(page, server, place=""):
    page.goto(f"{server.url}/#token={TOKEN}&{place}")
    expect(page.locator("#link")).to_have_text("Live")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def patch(*lines, path="a.py"):
    """Of a file whose one line gives way to these."""
    added = "".join(f"+{line}\n" for line in lines)
    return (
        f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -1 +1,{len(lines)} @@\n-old\n{added}"
    )


def offer(fleet, change, diff=None):
    """Put the next task in review."""
    claim = fleet.claim()
    claim.progress("gates", diff=diff or patch(change))
    fleet.hand_over(claim, change, review="It asks for approval.")


def fail(fleet, task_id, code="gate_failed", message="Gate test failed.", **terms):
    fleet.add(task_id, **terms)
    claim = fleet.claim()
    claim.progress("agent", workspace="/kept")
    claim.report_run("run", {"cost_usd": 0.25}, "")
    claim.fail(code, message)


def state_of(page):
    return page.locator("#task-head .badge")


def decide(page, name, confirm=None):
    button(page.locator("#task-buttons"), name).click()
    if confirm:
        button(page.get_by_role("dialog"), confirm).click()
