import re

import pytest
from playwright.sync_api import expect

from tests.web.browser import chromium
from tests.web.serving import TOKEN

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails its test on a script error, a breach of the content security policy or a token in an address."""
    faults = []
    with browser.new_context(viewport={"width": 1360, "height": 860}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda said: re.search("Policy|Trusted", said.text) and faults.append(said.text))
        page.on("request", lambda sent: TOKEN in sent.url.partition("#")[0] and faults.append(sent.url))
        yield page
    assert faults == []
