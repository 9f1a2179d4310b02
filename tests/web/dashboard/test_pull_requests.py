import pytest
from playwright.sync_api import expect

from tests.web.pages import button, visit

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("url", "links"), [("https://forge.invalid/pulls/1", 1), ("javascript:alert(1)", 0)])
def test_a_proposed_task_links_to_its_pull_request_if_that_is_a_web_address(page, server, fleet, url, links):
    fleet.add("a")
    fleet.hand_over(fleet.claim())
    fleet.propose_ready(url)
    visit(page, server, "task=a")
    expect(page.locator("#task-head")).to_contain_text("pull request 1")
    expect(page.locator(f'#task-head a[href="{url}"]')).to_have_count(links)
    expect(page.locator('.tile[data-state="merging"]')).to_contain_text("1 proposed")
    button(page, "Cancel").click()
    expect(page.locator("dialog[open]")).to_contain_text("its pull request is closed")
