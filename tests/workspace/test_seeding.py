import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.waiting import until
from tests.workspace.harness import FILES, SETUP, WorkspaceHarness, sh
from treeyard.base import process
from treeyard.base.faults import Stopped, WorkFailed
from treeyard.base.lease_guard import LeaseGuard
from treeyard.disk.clone import supports_reflinks
from treeyard.git.repository import Repository
from treeyard.templates.install import resumed_workspace
from treeyard.templates.seed import seed
from treeyard.templates.template import shared_templates

both_kinds = pytest.mark.parametrize("kind", ["bubblewrap", "none"])


def test_sixteen_tasks_at_once_run_setup_once(tmp_path):
    host = WorkspaceHarness(tmp_path, setup=SETUP)
    host.context.sandbox.check()

    def task(number):
        with host.claim(f"t{number}") as workspace:
            return sh(workspace, "cat node_modules/dep")

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(task, range(16))) == ["one"] * 16
    assert (host.setups, host.seeding.method) == (1, "overlay")
    assert not list(host.home.workspaces.glob("*/work/node_modules"))


@pytest.mark.parametrize("setup", [{}, {"setup": SETUP}])
def test_a_warm_start_takes_at_most_two_child_processes(tmp_path, monkeypatch, setup):
    host = WorkspaceHarness(tmp_path, **setup)
    with host.claim("first"):
        pass
    children = []
    for door in ("_start_with_sh", "spawn"):
        real = getattr(process, door)
        monkeypatch.setattr(process, door, lambda *a, real=real, **k: children.append(a) or real(*a, **k))
    with host.claim("second"):
        pass
    assert 1 <= len(children) <= 2


@both_kinds
def test_links_and_modes_stay_and_a_write_shows_nowhere_else(tmp_path, kind):
    setup = (
        f"{SETUP}; cd node_modules; chmod +x dep; ln dep hard; ln -s ../src app; mkdir ../src/node_modules"
    )
    host = WorkspaceHarness(tmp_path, setup=setup, sandbox={"kind": kind})
    with host.claim("one") as one, host.claim("two") as two:
        sh(one, "echo mine >node_modules/dep")
        script = "cd node_modules; test -x dep -a dep -ef hard -a -d ../src/node_modules; cat dep app/a.txt"
        assert sh(two, script) == "one\na"


def test_a_failed_setup_leaves_no_template_and_quotes_its_output(tmp_path):
    host = WorkspaceHarness(tmp_path, setup=f"{SETUP}; echo no such package; exit 3")
    with pytest.raises(WorkFailed) as failure, host.claim():
        pass
    assert failure.value.code == "setup_failed"
    assert "status 3" in failure.value.message
    assert "\nno such package" in failure.value.feedback
    assert list(host.home.templates.iterdir()) == list(host.home.scratch.iterdir()) == []


def test_a_target_that_does_not_build_can_still_be_worked_on(tmp_path):
    host = WorkspaceHarness(tmp_path, setup=SETUP, warm="exit 1")
    with host.claim() as workspace:
        assert sh(workspace, "cat node_modules/dep") == "one"
    assert b"Going on without it" in host.output


@pytest.mark.slow
@both_kinds
def test_gates_run_on_the_dependencies_of_the_agents_lockfile(tmp_path, kind):
    host = WorkspaceHarness(tmp_path, setup=SETUP, sandbox={"kind": kind})
    with host.claim("one") as workspace:
        sh(workspace, "echo b >src/a.txt")
        host.before_gates(workspace)
        assert host.setups == 1
        sh(workspace, "echo two >package.json; touch node_modules/stray; echo notes >my.local")
        assert host.before_gates(workspace).method == "setup"
        assert sh(workspace, "ls node_modules; cat node_modules/dep my.local", "gate") == "dep\ntwo\nnotes"
        assert not (workspace.root / "displaced").exists()
    with host.claim("one") as workspace:
        assert (sh(workspace, "cat node_modules/dep"), host.setups) == ("two", 2)
        sh(workspace, "echo one >package.json")
        host.before_gates(workspace)
        assert sh(workspace, "cat node_modules/dep", "gate") == "one"
    assert [template.manifest.commit for template in shared_templates(host.home)] == [host.target]


def test_an_agent_whose_lockfile_breaks_setup_keeps_the_old_dependencies(tmp_path):
    host = WorkspaceHarness(
        tmp_path, setup=f"{SETUP}; touch litter; grep -q one package.json || exit 1; rm litter"
    )
    with host.claim() as workspace:
        sh(workspace, "echo broken >package.json")
        with pytest.raises(WorkFailed):
            host.before_gates(workspace)
        assert sh(workspace, "cat node_modules/dep; git status --porcelain") == "one"


def test_new_dependencies_show_through_what_the_agent_deleted(tmp_path):
    files = FILES | {"web/index.js": ""}
    host = WorkspaceHarness(tmp_path, files, setup=f"{SETUP}; cp -r node_modules web/")
    with host.claim() as workspace:
        sh(workspace, "rm -r node_modules web; git checkout -q web")
    host.advance({"package.json": "two\n"})
    with host.claim() as workspace:
        assert sh(workspace, "cat node_modules/dep web/node_modules/dep") == "two\ntwo"


def test_an_agents_edit_to_an_ignored_file_from_setup_is_kept_when_it_is_replaced(tmp_path):
    host = WorkspaceHarness(tmp_path, setup="cp package.json settings.local")
    with host.claim() as workspace:
        sh(workspace, "echo tuned >settings.local; echo two >package.json")
        host.before_gates(workspace)
        assert sh(workspace, "cat settings.local", "gate") == "two"
    assert [kept.read_text() for kept in workspace.root.glob("displaced/*/settings.local")] == ["tuned\n"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "method", "client"),
    [
        ({"src/a.txt": "b\n"}, "overlay", "v1\nfix"),
        ({"db/schema": "v2\n"}, "setup", "v2\nfix"),
        ({"patches/2": "more\n"}, "setup", "v1\nfix\nmore"),
        ({"flags/on": ""}, "setup", "v1\nfix"),
    ],
)
def test_a_template_serves_only_commits_with_all_that_setup_read(tmp_path, change, method, client):
    files = FILES | {"db/schema": "v1\n", "db/notes": "", "patches/1": "fix\n", "gen": "cat db/s* patches/*"}
    setup = "git status >/dev/null; sh gen >client.local"
    host = WorkspaceHarness(tmp_path, files, setup=setup, setup_inputs=["flags"])
    with host.sweep(host.candidate(change)) as workspace:
        assert (host.seeding.method, sh(workspace, "cat client.local", "gate")) == (method, client)
    assert {template.manifest.commit for template in shared_templates(host.home)} <= {host.target}


def test_the_sweep_sees_nothing_that_an_agent_did_to_its_tools_or_caches(tmp_path):
    host = WorkspaceHarness(
        tmp_path, setup=f"{SETUP}; mkdir -p ~/.npm/_cacache; echo good >>~/.npm/_cacache/p"
    )
    with host.claim() as workspace:
        for role in ("agent", "gate"):
            sh(workspace, "echo bad >node_modules/dep; echo bad >~/.npm/_cacache/p", role)
    with host.sweep(host.candidate({"src/a.txt": "b"})) as workspace:
        assert sh(workspace, "cat node_modules/dep ~/.npm/_cacache/p", "gate") == "one\ngood"
    with host.sweep(host.candidate({"package.json": "theirs"})) as workspace:
        assert sh(workspace, "cat ~/.npm/_cacache/p", "gate") == "good\ngood"
    host.advance({"package.json": "two"})
    with host.claim("two") as workspace:
        assert sh(workspace, "cat ~/.npm/_cacache/p") == "good\ngood"


@both_kinds
def test_what_setup_does_to_the_checkout_is_no_part_of_the_change(tmp_path, kind):
    setup = "echo x >>src/a.txt; rm .gitignore; mkdir gen; echo made >'gen/[v] 1'; touch $(printf 'caf\\351')"
    host = WorkspaceHarness(tmp_path, setup=setup, sandbox={"kind": kind})
    with host.claim() as workspace:
        assert sh(workspace, "cat gen/* src/a.txt; git status --porcelain") == "made\na"
        assert sh(workspace, "touch gen/mine; git status --porcelain -uall") == "?? gen/mine"


def test_a_setup_that_was_cut_short_is_undone_and_uncommitted_work_stays(tmp_path):
    setup = "if grep -q two package.json; then echo x >>src/a.txt; touch litter; sleep 600; fi"
    host, guard = WorkspaceHarness(tmp_path, setup=setup), LeaseGuard()
    with host.claim("one", guard) as workspace:
        sh(workspace, "echo two >package.json; git commit -qam two; echo edit >src/a.txt; touch new")
        made = sh(workspace, "git rev-parse HEAD")
        threading.Thread(
            target=lambda: until((workspace.work / "litter").exists) and guard.stop.set()
        ).start()
        with pytest.raises(Stopped):
            seed(workspace, made, print, trusted=False, git=Repository(workspace.work))
    with resumed_workspace(host.context, "one", LeaseGuard()) as workspace:
        assert sh(workspace, "cat src/a.txt; git status --porcelain") == "edit\n M src/a.txt\n?? new"


@both_kinds
def test_agent_and_gates_get_the_tools_of_setup_but_not_its_secrets(tmp_path, monkeypatch, kind):
    monkeypatch.setenv("NPM_TOKEN", "npm_Zx81kQ7w")
    setup = (
        "mkdir -p ~/.local/bin; echo 'echo tool' >~/.local/bin/tool; chmod +x ~/.local/bin/tool; "
        'echo "$NPM_TOKEN" | tee ~/token rc.local "$TMPDIR/token"; echo login >~/.netrc'
    )
    host = WorkspaceHarness(tmp_path, setup=setup, setup_env=["NPM_TOKEN"], sandbox={"kind": kind})
    with host.claim() as workspace:
        sh(workspace, "touch ~/model-login")
        look = 'tool; test ! -e ~/.netrc; env | grep npm_Zx || grep -rl npm_Zx ~ . "$TMPDIR" || true'
        assert sh(workspace, look) == sh(workspace, f"test ! -e ~/model-login; {look}", "gate") == "tool"
        assert "npm_Zx81kQ7w" in workspace.secrets
    assert b"npm_Zx" not in host.output


def test_setup_hands_the_agent_nothing_through_git_config(tmp_path):
    host = WorkspaceHarness(tmp_path, setup="git config core.hooksPath .husky")
    with host.claim() as workspace:
        sh(workspace, "echo two >package.json")
        assert host.before_gates(workspace).method == "setup"
        assert sh(workspace, "git config core.hooksPath || true") == ""


def test_links_that_an_agent_left_lead_no_cleanup_out_of_the_workspace(tmp_path):
    outside = tmp_path / "outside"
    for folder in ("node_modules", "uv"):
        (outside / folder).mkdir(parents=True)
    host = WorkspaceHarness(tmp_path, setup="mkdir -p src/node_modules ~/.cache/uv", sandbox={"kind": "none"})
    with host.claim() as workspace:
        sh(workspace, f"rm -r src ~/.cache; ln -s {outside} src; ln -s {outside} ~/.cache")
        sh(workspace, f"rm .env.test; ln -s {outside}/env .env.test; echo two >package.json")
        assert host.before_gates(workspace).method == "setup"
    with host.claim():
        assert sorted(os.listdir(outside)) == ["node_modules", "uv"]


BUILD = (
    'mkdir -p target; for f in src/*; do o=target/${f#*/}; [ $o -nt $f ] || { cp $f $o; echo "$f"; }; done'
)
SOURCES = FILES | {"src/b.txt": "b\n", "build": BUILD}


def test_only_what_differs_from_the_template_is_rebuilt(tmp_path):
    host = WorkspaceHarness(tmp_path, SOURCES, warm="sh build")
    with host.claim("one") as workspace:
        assert sh(workspace, "sh build") == ""
    host.advance({"src/b.txt": "new\n"})
    with host.claim("two") as workspace:
        assert sh(workspace, "sh build") == "src/b.txt"


def test_a_changed_file_with_an_old_mtime_is_rebuilt(tmp_path):
    host = WorkspaceHarness(tmp_path, SOURCES, warm="sh build")
    with host.claim() as workspace:
        sh(workspace, "echo new >src/a.txt; touch -d 2001-01-01 src/a.txt")
        host.before_gates(workspace)
        assert sh(workspace, "sh build", "gate") == "src/a.txt"


def test_uncommitted_edits_outdate_a_template_that_was_built_after_them(tmp_path):
    host = WorkspaceHarness(tmp_path, SOURCES, warm="sh build")
    with host.claim() as workspace:
        sh(workspace, "echo edit >src/a.txt")
    shared_templates(host.home)[0].folder.rename(tmp_path / "evicted")
    with host.claim() as workspace:
        assert sh(workspace, "sh build >/dev/null; cat target/a.txt") == "edit"


def test_with_no_overlay_and_no_reflinks_setup_runs_in_each_workspace_on_shared_downloads(tmp_path):
    setup = f"{SETUP}; mkdir -p ~/.cache/pip; test -e ~/.cache/pip/p || echo download | tee ~/.cache/pip/p"
    host = WorkspaceHarness(tmp_path, setup=setup, sandbox={"kind": "none"})
    for name in ("one", "two"):
        with host.claim(name) as workspace:
            assert sh(workspace, "cat node_modules/dep") == "one"
    expected = ("reflink", 1) if supports_reflinks(tmp_path) else ("setup", 2)
    assert (host.seeding.method, host.setups) == expected
    assert host.output.count(b"download") == 1


def test_a_change_that_mends_the_targets_setup_gets_its_dependencies(tmp_path):
    host = WorkspaceHarness(tmp_path, FILES | {"outer": "sh inner", "inner": "exit 1"}, setup="sh outer")
    with host.sweep(host.candidate({"inner": SETUP})) as workspace:
        assert sh(workspace, "cat node_modules/dep", "gate") == "one"
