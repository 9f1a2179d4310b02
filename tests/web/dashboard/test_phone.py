import pytest
from playwright.sync_api import expect

from tests.web.pages import button, offer, state_of, visit

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _phone(page):
    page.set_viewport_size({"width": 360, "height": 740})


def test_a_narrow_screen_needs_no_sideways_scrolling(page, server, fleet):
    fleet.add("a" * 120, prompt="word" * 100)
    offer(fleet, "x" * 500)
    visit(page, server)
    overflow = "element => element.scrollWidth - element.clientWidth"

    assert page.locator("html").evaluate(overflow) == 0
    page.locator(".row").click()
    expect(button(page, "Approve")).to_be_in_viewport()
    assert [page.locator(part).evaluate(overflow) for part in ("#task-head", "#task-body")] == [0, 0]


def test_the_buttons_fit_a_thumb_and_approve_has_no_neighbour(page, server, fleet):
    fleet.add("a")
    offer(fleet, "first")
    visit(page, server, "task=a")
    expect(button(page, "Approve")).to_be_enabled()

    assert (
        min(each.bounding_box()["height"] for each in page.locator("#task :is(button, .close):visible").all())
        >= 44
    )
    approve, reject = (button(page, name).bounding_box() for name in ("Approve", "Reject"))
    assert approve["y"] >= reject["y"] + reject["height"] + 8


def test_the_list_keeps_its_place(page, server, fleet):
    for number in range(40):
        fleet.add(f"t{number}")
    visit(page, server)
    row = page.locator('.row[data-key="t5"]')

    for close in (page.get_by_label("Close").click, page.go_back):
        row.click()
        expect(state_of(page)).to_have_text("queued")
        place = page.evaluate("scrollY")
        close()
        expect(page.locator("#task")).to_be_hidden()
        assert page.evaluate("scrollY") == place > 1000


def test_being_offline_is_said_over_an_open_task_and_on_a_page_that_has_no_data(page, server, fleet):
    fleet.add("a")
    visit(page, server)
    page.route("**/v1/**", lambda route: route.abort())
    page.locator(".row").click()

    expect(page.get_by_text("Cannot reach the server")).to_be_in_viewport()
    expect(page.get_by_label("Close")).to_be_visible()
    page.reload()
    expect(page.get_by_text("Cannot reach the server")).to_be_visible()
    expect(page.get_by_text("as soon as the server answers")).to_be_visible()
    page.unroute("**/v1/**")
    expect(state_of(page)).to_have_text("queued")
