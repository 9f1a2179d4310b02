"""`init` in a clone of a repo on a forge."""

from tests.forges.site import BOT
from tests.support.repos import git
from treeyard.forges import open_forge
from treeyard.settings import load_settings


def test_init_recognises_the_forge_and_writes_a_config_that_reaches_it(make_inline_forge_yard, monkeypatch):
    yard = make_inline_forge_yard()
    site = yard.site
    git(yard.checkout, "remote", "add", "origin", site.url.replace("//", f"//me:{site.token}@"))
    monkeypatch.chdir(yard.checkout)

    plain = yard.json("init", "--dry-run")
    assert plain["forge"] == site.kind
    assert f'# kind = "{site.kind}"' in plain["config"]
    assert "\nland" not in plain["config"]
    assert not [request for request in site.requests if "authorization" in request.headers]

    yard.file.unlink()
    said = yard.json("init", "--pr")
    assert site.token not in str(said)
    monkeypatch.setenv(f"{site.kind.upper()}_TOKEN", site.token)
    repo = load_settings(yard.file).repos["app"]
    assert (repo.url, repo.land, open_forge(repo, None).account().user) == (site.url, "pr", BOT)


def test_init_says_when_there_is_no_forge_to_open_pull_requests_on(make_inline_yard, monkeypatch):
    yard = make_inline_yard()
    monkeypatch.chdir(yard.checkout)
    git(yard.checkout, "remote", "add", "origin", "git@code.example.com:o/r.git")
    assert yard.json("init", "--pr", "--dry-run", status=2)["error"]["code"] == "no_forge"
    assert '\nkind = "gitlab"' in yard.json("init", "--pr", "--forge", "GitLab", "--dry-run")["config"]
