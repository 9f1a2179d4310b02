import signal

import pytest
from playwright.sync_api import expect

from tests.support.redis_server import RedisServer
from tests.web.pages import button, decide, offer, state_of, visit
from tests.web.serving import TOKEN, serving

pytestmark = pytest.mark.slow


def test_the_link_signs_in_and_leaves_no_token_in_the_address_or_a_cookie(page, server):
    visit(page, server)
    assert page.url == f"{server.url}/"
    assert page.context.cookies() == []
    page.reload()
    expect(page.get_by_text("No tasks yet")).to_be_visible()

    button(page, "Sign out").click()
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("did not accept")).to_be_visible()
    page.get_by_label("Token").fill(f" {TOKEN} ")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No tasks yet")).to_be_visible()


def test_signing_out_leaves_nothing_in_any_tab(page, server, fleet):
    fleet.add("hush", prompt="A hush-hush plan")
    offer(fleet, "hush = True")
    other = page.context.new_page()
    for each in (page, other):
        visit(each, server, "task=hush&search=hush")
        expect(each.locator(".add")).to_contain_text("hush")
        expect(each).to_have_title("(1) Treeyard")
    decide(page, "Tell")
    page.keyboard.type("hush")
    page.keyboard.press("Escape")
    button(page, "Sign out").click()

    for each in (page, other):
        expect(each.get_by_label("Token")).to_be_visible()
        stored = each.evaluate("JSON.stringify([{...localStorage}, {...sessionStorage}])")
        assert "hush" not in each.content() + each.url + stored
        assert (each.title(), each.locator("#search").input_value()) == ("Treeyard", "")


def test_a_link_with_a_wrong_token_does_not_end_a_good_session(page, server, fleet):
    fleet.add("a")
    visit(page, server)
    page.goto(f"{server.url}/#token=wrong&task=a")

    expect(page.locator("#toast")).to_contain_text("still signed in")
    page.reload()
    expect(state_of(page)).to_have_text("queued")


def test_a_frozen_server_is_not_called_live_and_a_decision_waits_for_it(page, server, fleet):
    fleet.add("a")
    offer(fleet, "first")
    visit(page, server, "task=a")
    expect(button(page, "Approve")).to_be_enabled()
    server.process.send_signal(signal.SIGSTOP)
    try:
        button(page, "Approve").click()
        expect(page.locator('[data-key="approve"]')).to_have_attribute("aria-busy", "true")
        expect(page.locator("#link")).to_contain_text("Waiting", timeout=8000)
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(state_of(page)).to_have_text("merging")
    expect(page.locator("#link")).to_have_text("Live")


def test_an_outage_is_shown_and_the_page_comes_back_by_itself(page, tmp_path):
    with RedisServer() as redis, serving(tmp_path, redis.url) as server:
        visit(page, server)
        redis.kill()
        expect(page.locator("#link")).to_contain_text("Cannot reach Redis")
        redis.start()
        server.http.post("/v1/tasks", json={"prompt": "After the outage"})
        expect(page.locator(".row")).to_contain_text("After the outage")
        expect(page.locator("#link")).to_have_text("Live")
