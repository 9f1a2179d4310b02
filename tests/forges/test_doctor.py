"""`doctor` on a forge."""

import pytest

from tests.forges.site import BOT
from treeyard.onboarding.forge_checks import check_forge


def findings(yard, status=None):
    checks = yard.json("doctor", status=status)["checks"]
    assert yard.site.token not in str(checks)
    return [check for check in checks if check["name"] in ("forge of app", "protection of app")]


def test_doctor_checks_the_token_and_the_protection(make_inline_forge_yard):
    yard = make_inline_forge_yard()
    token, protection = findings(yard, status=0)
    assert (token["status"], protection["status"]) == ("ok", "ok")
    assert f"token of {BOT}" in token["message"]

    yard.site.protect(approvals=1)
    [_, protection] = findings(yard, status=1)
    assert (protection["code"], "1 approval" in protection["message"]) == ("push_refused", True)
    with yard.site.revoked_token(git=True):
        assert [(check["status"], check["code"]) for check in findings(yard, status=1)] == [
            ("fail", "forge_denied")
        ]


@pytest.mark.forges("gitea", "github")
def test_doctor_names_a_required_check_that_no_gate_waits_for(make_inline_forge_yard):
    yard = make_inline_forge_yard(sandbox={"env": ["FORGE_TOKEN"]})
    yard.site.protect(checks=["build"], pushes=True)
    found = {check.code: check.status for check in check_forge(yard.settings, "app") if check.code}
    assert found == {
        "token_withheld": "warn",
        "checks_skipped": "warn" if yard.site.kind == "gitea" else "fail",
    }


@pytest.mark.forges("gitea")
def test_doctor_names_a_scope_that_the_token_lacks(make_inline_forge_yard, gitea, monkeypatch):
    yard = make_inline_forge_yard()
    for scopes, lacking in (
        (["write:repository", "read:user"], "write:issue"),
        (["write:repository"], "read:user"),
    ):
        monkeypatch.setenv("FORGE_TOKEN", gitea.token(scopes))
        [failed] = [check for check in check_forge(yard.settings, "app") if check.status == "fail"]
        assert lacking in failed.message
