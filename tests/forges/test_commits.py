"""What a real forge makes of a landed commit's message."""

import pytest

from tests.support.waiting import until


@pytest.mark.forges("gitea")
def test_only_the_template_closes_an_issue(make_inline_forge_yard):
    yard = make_inline_forge_yard(
        repo={"commit": {"template": "{title}\n\n{body}\n\nCloses #{labels.issue}"}}
    )
    by_title, by_agent, meant = (yard.site.open_issue("An issue", "") for _ in range(3))

    def state(number):
        return yard.site.call("GET", f"/issues/{number}")["state"]

    yard.run("t", f"touch a; echo 'Resolves #{by_agent}'", title=f"Fix #{by_title}", labels={"issue": meant})
    until(lambda: state(meant) == "closed")
    assert (state(by_title), state(by_agent)) == ("open", "open")
