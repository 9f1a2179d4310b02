"""What `readable` and `writable` name is found through HOME and from the worktree."""

import pytest

from tests.sandbox.harness import SandboxHarness
from tests.support.repos import write

BROWSER = "cat ~/.cache/browsers/chrome"


@pytest.fixture
def browsers(operator):
    write(operator, {".cache/browsers/chrome": "chrome"})
    return operator / ".cache/browsers"


def test_a_path_is_found_under_home_with_the_access_that_was_given(tmp_path, operator, browsers):
    write(operator, {".ccache/old": "", ".cache/private/key": ""})
    harness = SandboxHarness(tmp_path, readable=["~/.cache/browsers"], writable=["~/.ccache"])
    assert harness.says(f"{BROWSER}; touch ~/.ccache/new ~/.cache/mine") == "chrome"
    assert harness.fails("touch ~/.cache/browsers/new")
    assert harness.fails("ls ~/.cache/private")
    assert (operator / ".ccache/new").exists()
    assert not (operator / ".cache/mine").exists()


def test_a_cache_that_is_linked_to_another_disk_is_found(tmp_path, operator, kind):
    write(tmp_path, {"disk/browsers/chrome": "chrome"})
    (operator / ".cache").symlink_to(tmp_path / "disk")
    assert SandboxHarness(tmp_path, kind, readable=["~/.cache/browsers"]).says(BROWSER) == "chrome"


@pytest.mark.parametrize("named", ["~/.cache", "~"])
def test_a_wide_folder_leaves_download_caches_writable(tmp_path, operator, browsers, named):
    write(operator, {".cache/uv/old": ""})
    harness = SandboxHarness(tmp_path, readable=[named])
    assert harness.says(f"mkdir ~/.cache/uv ~/.cache/new && {BROWSER}") == "chrome"


def test_an_agents_own_settings_are_never_the_operators(tmp_path, operator):
    write(operator, {".codex/config.toml": "", ".config/opencode/opencode.json": "", ".config/tool/rc": "rc"})
    harness = SandboxHarness(tmp_path, writable=["~/.codex", "~/.config"])
    assert harness.says("mkdir ~/.codex ~/.config/opencode && cat ~/.config/tool/rc") == "rc"


@pytest.mark.parametrize(
    "left",
    [
        "rm -r .cache; ln -s {outside} .cache",
        "rm .cache/browsers; ln -s {outside} .cache/browsers",
        "rm .cache/browsers; mkdir .cache/browsers; ln -s {outside} .cache/browsers/inner",
        "rm -r .cache; mkfifo .cache",
        "rm .cache/browsers; chmod 0 .cache",
    ],
)
def test_what_a_command_left_in_the_way_is_replaced_and_not_followed(tmp_path, browsers, left):
    outside = tmp_path / "outside"
    write(outside, {"browsers/kept": ""})
    harness = SandboxHarness(tmp_path, readable=[str(browsers)])
    harness.says("cd; " + left.format(outside=outside))
    assert harness.says(BROWSER) == "chrome"
    assert sorted(outside.rglob("*")) == [outside / "browsers", outside / "browsers/kept"]


def test_each_checkout_has_its_own_neighbours(tmp_path, kind):
    write(tmp_path, {"a/shared/lib": "of a", "b/shared/lib": "of b", "a/tmp/lib": ""})
    harness = SandboxHarness(tmp_path, kind, readable=["a/shared", "b/shared", "a/tmp"])
    for name in "ab":
        assert (
            harness.says("cat ../shared/lib; ls ../tmp/lib 2>&- || :", checkout=tmp_path / name / "app")
            == f"of {name}"
        )


def test_a_folder_that_holds_the_checkout_shows_its_other_folders(tmp_path):
    write(tmp_path, {"src/team/app/own": "", "src/team/shared/lib": "near ", "src/libs/lib": "far"})
    harness = SandboxHarness(tmp_path, readable=["src"])
    checkout = tmp_path / "src/team/app"
    assert harness.says("cat ../shared/lib ../../libs/lib", checkout=checkout) == "near far"
    assert not harness.run("touch ../shared/new || rm ../shared", checkout=checkout).exit.ok


@pytest.mark.slow
@pytest.mark.parametrize("bare", [False, True])
def test_setup_the_agent_and_the_gates_find_both(make_inline_yard, tmp_path, browsers, bare):
    both = f"{BROWSER} ../shared/lib"
    yard = make_inline_yard(
        repo={"setup": both}, gates={"both": both}, sandbox={"readable": [browsers]}, bare=bare
    )
    write(yard.shared, {"lib": " lib"})
    assert yard.run("a", f"{both} > found").state == "landed"
    assert yard.show("found") == "chrome lib"
