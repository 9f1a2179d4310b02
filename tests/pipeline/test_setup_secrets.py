"""The secrets of `setup` meet only the target's code, and changes that a person has approved."""

import shlex

import pytest

from tests.support.repos import git
from tests.workspace.harness import WorkspaceHarness, sh
from treeyard.gates.imports import import_folders, new_modules
from treeyard.git.objects import SYMLINK, PathChange
from treeyard.sandbox.bubblewrap.sandbox import Bubblewrap
from treeyard.templates.seed import note_eviction, seed

TOKEN = "npm_Zx81kQ7w"
FILES = {".gitignore": "deps\n", "install.sh": "true\n", "other.sh": "true\n"}
INSTALL = "mkdir -p deps; . ./install.sh"


@pytest.fixture
def yard(make_inline_yard):
    repo = {"setup": INSTALL, "setup_env": ["NPM_TOKEN", "NODE_ENV"]}
    env = {"NPM_TOKEN": TOKEN, "NODE_ENV": "production"}
    return make_inline_yard(FILES, gates={"ok": "test -d deps"}, env=env, repo=repo)


def writing(file, script):
    return f"echo {shlex.quote(script)} > {file}"


def noting(yard, name):
    """Shell code that notes what it was given."""
    return f'echo "{name} ${{NPM_TOKEN:+token}} $NODE_ENV" >> {yard.shared}/seen'


def seen(yard):
    return {" ".join(line.split()) for line in (yard.shared / "seen").read_text().splitlines()}


def test_a_change_to_what_setup_runs_is_tried_without_secrets_and_waits_for_a_person(yard):
    yard.add("script", writing("install.sh", noting(yard, "script")))
    task = yard.wait("script", "review")
    assert (task.state, seen(yard)) == ("review", {"script production"})
    assert "NPM_TOKEN: install.sh" in task.reason.message
    assert yard.run("plain", "echo words > notes.txt").state == "landed"
    assert seen(yard) == {"script production"}


@pytest.mark.slow
def test_once_approved_it_gets_them_but_no_other_change_does(yard):
    needy = f'{noting(yard, "approved")}; . ./other.sh; test -n "$NPM_TOKEN"'
    yard.add("needy", writing("install.sh", needy))
    yard.add("sly", writing("other.sh", noting(yard, "sly")))
    yard.add("behind", "echo words > behind.txt")
    yard.client.pause(sweep=True)
    assert "gates have not run" in yard.wait("needy", "review").reason.message
    yard.wait("sly", "merging"), yard.wait("behind", "merging")
    assert seen(yard) == {"approved production"}

    yard.client.approve("needy")
    yard.client.resume(sweep=True)
    tasks = [yard.wait(name, "review") for name in ("needy", "sly", "behind")]
    assert [(task.state, task.round) for task in tasks] == [("landed", 1), ("review", 1), ("landed", 1)]
    assert seen(yard) == {"approved production", "approved token production"}


@pytest.mark.slow
def test_a_repo_whose_setup_has_no_secrets_needs_no_approval(make_inline_yard):
    yard = make_inline_yard(
        FILES, repo={"setup": INSTALL, "setup_env": ["NODE_ENV"]}, env={"NODE_ENV": "production"}
    )
    assert yard.run("script", writing("install.sh", ": new")).state == "landed"


def test_with_no_overlay_the_targets_outputs_are_copied_and_setup_never_runs_among_an_agents_files(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("NPM_TOKEN", TOKEN)
    monkeypatch.setattr(Bubblewrap, "overlays", False)
    monkeypatch.setattr("treeyard.templates.seed.supports_reflinks", lambda _: False)
    setup = f'echo ran-setup; test -n "$NPM_TOKEN"; {INSTALL}'
    host = WorkspaceHarness(tmp_path, FILES, setup=setup, setup_env=["NPM_TOKEN"])
    with host.claim() as workspace:
        sh(workspace, "rmdir deps; echo 'echo mine' > install.sh")
        note_eviction(workspace.root)
        assert seed(workspace, host.target, host.output.extend, trusted=True).method == "copy"
        sh(workspace, "test -d deps")
    assert (host.setups, b"mine" in host.output) == (1, False)


def test_a_template_of_downloads_alone_brings_no_secrets_to_an_agents_files(tmp_path, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", TOKEN)
    setup = "mkdir -p deps; test ! -e mine.sh || . ./mine.sh"
    host = WorkspaceHarness(tmp_path, FILES, setup=setup, setup_env=["NPM_TOKEN"])
    # As when the shared template is evicted, or a tag arrives, just after it is built.
    monkeypatch.setattr("treeyard.templates.seed.build_unless_built", lambda *_: None)
    with host.claim() as workspace:
        sh(workspace, writing("mine.sh", 'echo "mine has [${NPM_TOKEN:+token}]"'))
        note_eviction(workspace.root)
        seed(workspace, host.target, host.output.extend, trusted=True)
    assert b"mine has []" in host.output


def test_warm_which_runs_code_that_nobody_approved_finds_nothing_that_setup_wrote_down(tmp_path, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", TOKEN)
    places = "~/.npmrc ~/token deps/token other.sh $TMPDIR/token"
    setup = f"mkdir deps; touch deps/kept; echo $NPM_TOKEN | tee {places}; git config our.token $NPM_TOKEN"
    look = f"cat {places} | grep -c npm_Z; git config our.token | grep -c npm_Z"
    warm = f"git rev-parse HEAD && touch $TMPDIR/a && cp deps/kept deps/built; ({look}) > deps/found; true"
    host = WorkspaceHarness(tmp_path, FILES, setup=setup, warm=warm, setup_env=["NPM_TOKEN"])
    with host.claim() as workspace:
        assert sh(workspace, "cat deps/built deps/found").split() == ["0", "0"]
    assert b"setup changed 1 tracked file" in host.output


@pytest.mark.slow
def test_a_module_that_a_git_filter_could_import_waits_for_a_person(make_inline_yard):
    yard = make_inline_yard()
    git(yard.checkout, "config", "filter.strip.clean", "python3 -m nbstripout")
    yard.add("shadow", "mkdir lib; touch lib/own.py json.py")
    assert yard.wait("shadow", "review").reason.message.endswith("could import: json.py.")


@pytest.mark.parametrize(
    ("command", "folders"),
    [
        ("python3 -m venv .venv && .venv/bin/pip install -e .", {"."}),
        ('"/usr/bin/python3.12" -uc "import json"', {"."}),
        ("python tools/run", {"tools"}),
        ('"$(git rev-parse --show-toplevel)"/tools/strip.py', {"tools"}),
        ("cd api && python -m pip install .", {".", "api"}),
        ("npm ci --python=python3", set()),
    ],
)
def test_where_a_command_imports_from(command, folders):
    assert import_folders(command) == folders


def test_only_a_new_name_can_stand_in_for_a_module():
    added = ["re.py", "yaml/__init__.py", "lib/_json.cpython-311-x86_64-linux-gnu.so", "notes.txt", "a-b.py"]
    changes = [PathChange(path, "000000", "100644", "0", "1") for path in added]
    changes += [
        PathChange("old.py", "100644", "100644", "0", "1"),
        PathChange("json", "000000", SYMLINK, "0", "1"),
    ]
    assert new_modules(changes) == [
        ("re.py", "."),
        ("yaml/__init__.py", "yaml"),
        ("yaml/__init__.py", "."),
        (added[2], "lib"),
        ("json", "."),
    ]
