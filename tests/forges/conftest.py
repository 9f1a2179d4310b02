"""A test that takes `site`, or a fixture that does, runs once for each forge and belongs to `make test-forges`."""

from contextlib import closing
from functools import partial

import pytest

from tests.forges.gitea import GiteaServer, GiteaSite
from tests.forges.github import GitHubSite
from tests.forges.gitlab import GitLabSite
from tests.forges.proposing import Proposing
from tests.support.repos import make_repo

KINDS = ("gitea", "github", "gitlab")


def pytest_generate_tests(metafunc):
    """`@pytest.mark.forges("gitea")` keeps a test to the forges named."""
    if "empty_site" in metafunc.fixturenames:
        own = metafunc.definition.get_closest_marker("forges")
        kinds = own.args if own and own.args else KINDS
        metafunc.parametrize(
            "empty_site", [pytest.param(kind, marks=pytest.mark.forges) for kind in kinds], indirect=True
        )


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    with closing(GiteaServer(tmp_path_factory.mktemp("gitea"))) as server:
        yield server


@pytest.fixture
def empty_site(request, tmp_path, monkeypatch):
    if request.param == "gitea":
        site = GiteaSite(tmp_path / "site", request.getfixturevalue("gitea"))
    else:
        site = {"github": GitHubSite, "gitlab": GitLabSite}[request.param](tmp_path / "site")
    monkeypatch.setenv(site.variable, site.token)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with site.stack:
        yield site


@pytest.fixture
def site(empty_site, tmp_path):
    """A `Site` whose main has one commit."""
    empty_site.seed(make_repo(tmp_path / "seed"))
    return empty_site


def _on_site(site, make):
    def make_on_site(files=None, *, forge=None, **config):
        yard = make(files, **config)
        if not site.tip():
            site.seed(yard.checkout)
        yard.site, yard.target = site, site.bare
        yard.config["repos"]["app"] |= site.config(**forge or {})
        yard.save()
        return yard

    return make_on_site


@pytest.fixture
def make_forge_yard(empty_site, make_yard):
    """As `make_yard`, with the repo on `yard.site`. `forge` has more keys of `[repos.app.forge]`."""
    return _on_site(empty_site, make_yard)


@pytest.fixture
def make_inline_forge_yard(empty_site, make_inline_yard):
    return _on_site(empty_site, make_inline_yard)


@pytest.fixture
def make_proposing(make_inline_forge_yard):
    return partial(Proposing, make_inline_forge_yard, sandbox={"kind": "none"})
