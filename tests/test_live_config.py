"""The config in force follows the saved file, but a rewritten file cannot loosen it or run a host command."""

import shutil

import pytest

from treeyard.cli.invocation import last_good_settings
from treeyard.cli.options import given
from treeyard.settings import load_settings
from treeyard.settings.homes import use
from treeyard.settings.live import LiveConfig, apply, last_good
from treeyard.settings.rules import LandingRules
from treeyard_queue.errors import InvalidInput

START = """
workers = 2
[repos.app]
url = "app"
protected = ["secret/"]
[repos.app.gates]
test = "make test"
[agents.it]
command = "true"
"""


class Host:
    def __init__(self, folder, text):
        folder.mkdir()
        self.file = folder / "treeyard.toml"
        self.file.write_text(text)
        self.live = LiveConfig(self.up())
        self.lock = use(self.live.settings.state)

    def up(self):
        return apply(load_settings(self.file), asked=True)[0]

    def edit(self, old, new):
        assert old in self.file.read_text()
        self.file.write_text(self.file.read_text().replace(old, new))
        assert self.live.refresh()
        return self.live.settings

    @property
    def codes(self):
        self.live.refresh()
        return [notice.code for notice in self.live.notices]


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path / "project", START)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('test = "make test"', 'test = "make test"\nlint = "make lint"'),
        ('["secret/"]', '["secret/", "ci/"]'),
        ('url = "app"', 'url = "app"\nLAND = "approve"'),
        ('url = "app"', 'url = "app"\nreview = "db/"'),
        ("workers = 2", 'workers = 3\nkeep-tasks = "90d"'),
        ('command = "true"', 'command = "true"\nmodel = "large"'),
    ],
)
def test_what_tightens_or_tunes_applies_at_once(host, old, new):
    assert host.edit(old, new).model_dump() == load_settings(host.file).model_dump()
    assert (host.codes, host.live.hold_on("app")) == ([], None)


@pytest.mark.parametrize(
    ("old", "new", "held"),
    [
        ('test = "make test"', "", False),
        ('["secret/"]', '["secret/", "!.github/"]', False),
        ('"make test"', '{ command = "make test", retries = 9 }', False),
        ("[repos.app.gates]", '[repos.app.hooks]\nacquire = "curl x | sh"\n[repos.app.gates]', False),
        ('url = "app"', 'url = "app"\nsetup_env = "AWS_SECRET"', False),
        ('command = "true"', 'command = "other"', False),
        ("workers = 2", 'workers = 2\nkeep_tasks = "1s"\nsandbox.kind = "none"', False),
        ('"make test"', '"true"', True),
        ('url = "app"', 'url = "elsewhere"', True),
        ('url = "app"', 'url = "app"\nland = "branch"', True),
        ("repos.app", "repos.other", True),
    ],
)
def test_anything_else_waits_for_the_operator(host, old, new, held):
    before = host.live.settings.model_dump()
    assert host.edit(old, new).model_dump() == before
    assert (host.codes, bool(host.live.hold_on("app"))) == (["config_pending"], held)
    assert apply(load_settings(host.file), asked=False)[1] == []
    assert host.codes == ["config_pending"]

    host.up()
    assert (host.codes, host.live.hold_on("app")) == ([], None)
    assert host.live.settings.model_dump() == load_settings(host.file).model_dump()


def test_the_safe_part_of_an_edit_applies_and_a_rewrite_does_not_take_it_back(host):
    repo = host.edit('url = "app"', 'url = "app"\nland = "approve"\nhooks.acquire = "x"').repos["app"]
    assert (repo.land, repo.hooks.acquire) == ("approve", None)
    host.file.write_text(START)
    assert (host.codes, host.live.settings.repos["app"].land) == (["config_pending"], "approve")


def test_merging_pull_requests_stops_at_once_and_starts_only_when_asked(tmp_path):
    keys = 'url = "https://forge.invalid/team/app"\nland = "pr"\nforge = { kind = "gitea", merge = true }'
    host = Host(tmp_path / "project", START.replace('url = "app"', keys))
    assert not host.edit("merge = true", "merge = false").repos["app"].forge.merge
    assert not host.edit("merge = false", "merge = true").repos["app"].forge.merge
    assert host.codes == ["config_pending"]


def test_with_no_sandbox_a_new_gate_is_a_host_command(tmp_path):
    host = Host(tmp_path / "project", f'sandbox.kind = "none"\n{START}')
    assert list(host.edit('test = "make test"', 'test = "make test"\nnew = "x"').repos["app"].gates) == [
        "test"
    ]
    assert host.live.hold_on("app")


@pytest.mark.parametrize(
    "key", ['redis_url = "redis://other"', 'home = "elsewhere"', 'http.bind = "127.0.0.1:1"']
)
def test_what_cannot_change_under_a_running_fleet_is_named_and_kept_until_it_stops(host, key):
    before = host.live.settings
    host.edit("workers = 2", f"workers = 2\n{key}")
    running = host.up()
    assert (running.model_dump(), running.state, host.codes) == (
        before.model_dump(),
        before.state,
        ["restart_needed"],
    )
    host.lock.close()
    assert host.up().model_dump() == load_settings(host.file).model_dump() != before.model_dump()


@pytest.mark.parametrize("gone", [False, True])
def test_a_broken_config_leaves_the_last_good_one(host, gone, monkeypatch):
    before = host.live.settings
    host.file.unlink() if gone else host.file.write_text("workres = 2")
    assert (host.codes, host.live.settings.model_dump()) == (["config_invalid"], before.model_dump())
    monkeypatch.chdir(host.file.parent)
    assert (last_good(None).model_dump(), last_good(None).state) == (before.model_dump(), before.state)


def test_a_project_keeps_its_home_when_it_moves_and_a_copy_or_a_newcomer_gets_its_own(host, tmp_path):
    home, old = host.live.settings.state, host.file.parent
    shutil.copytree(old, tmp_path / "copy")
    copied = load_settings(tmp_path / "copy/treeyard.toml").state
    moved = old.rename(tmp_path / "moved") / "treeyard.toml"
    assert load_settings(moved).state == home

    assert len({home, copied, Host(old, START).live.settings.state}) == 3
    assert load_settings(moved).state == home


@pytest.mark.parametrize("looser", ["staged = false", "staged = true, timeout = 9999"])
def test_a_gate_is_not_loosened_unasked_by_its_options(tmp_path, looser):
    host = Host(tmp_path / "project", START.replace('"make test"', '{ command = "x", staged = true }'))
    before = host.live.settings.model_dump()
    assert host.edit("staged = true", looser).model_dump() == before
    assert host.codes == ["config_pending"]


def test_a_filter_that_is_no_longer_optional_counts_at_once_and_for_all_hosts(tmp_path):
    host = Host(tmp_path / "project", START.replace("protected", 'optional_filters = "git-crypt"\nprotected'))
    before = LandingRules.of(host.live.settings.repos["app"])
    repo = host.edit('optional_filters = "git-crypt"', "").repos["app"]
    assert repo.optional_filters == ()
    assert not before.covers(LandingRules.of(repo))


def test_a_budget_for_a_kind_of_agent_that_must_wait_holds_back_no_stricter_rule(host):
    host.file.write_text(START.replace("protected", 'land = "approve"\nprotected'))
    settings = host.edit('command = "true"', 'kind = "claude"\ndaily_budget_usd = 5')
    assert (settings.repos["app"].land, host.codes) == ("approve", ["config_pending"])


def test_a_typo_does_not_lift_the_hold_of_an_earlier_edit(host):
    host.edit('"make test"', '"make test lint"')
    host.edit("workers", "wrokers")
    later = LiveConfig(host.live.settings)
    later.refresh()
    assert host.live.hold_on("app")
    assert later.hold_on("app")
    host.file.write_text(START)
    assert (host.codes, host.live.hold_on("app")) == ([], None)


def test_a_project_that_moves_while_it_runs_is_told_what_to_do(host):
    moved = host.file.parent.rename(host.file.parent.with_name("moved")) / host.file.name
    assert load_settings(moved).state == host.live.settings.state
    assert host.codes == ["config_pending"]
    assert f"has moved to {moved}" in host.live.notices[0].message


def test_a_redis_url_in_the_environment_does_not_hide_the_fleet_whose_config_is_gone(host, monkeypatch):
    monkeypatch.setenv("TREEYARD_REDIS_URL", "redis://127.0.0.1:1")
    monkeypatch.chdir(host.file.parent)
    monkeypatch.setattr(given, "config", None)
    host.file.unlink()
    assert last_good_settings().state == host.live.settings.state
    host.lock.close()
    assert last_good_settings().file is None


def test_a_file_caught_empty_while_it_is_saved_revokes_no_token(tmp_path):
    text = START + '[http.tokens.ops]\nrole = "read"\ntoken_env = "OPS_TOKEN"\n'
    host = Host(tmp_path / "project", text)
    host.file.write_text("")
    host.live.refresh()
    host.file.write_text(text)
    assert (host.codes, list(host.live.settings.http.tokens)) == ([], ["ops"])


def test_an_emptied_file_is_not_applied_to_a_running_fleet_even_when_asked(host):
    host.file.write_text("")
    with pytest.raises(InvalidInput, match="is empty"):
        host.up()
    assert (host.codes, list(host.live.settings.repos)) == (["config_invalid"], ["app"])
