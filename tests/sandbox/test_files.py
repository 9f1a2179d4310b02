import os
import socket
from pathlib import Path

import pytest

from tests.sandbox.harness import SandboxHarness, keeper_of
from tests.support.repos import write
from treeyard.base.faults import Transient
from treeyard.sandbox import Mount
from treeyard.sandbox.bubblewrap import view


def test_only_the_mounts_are_writable_and_tmp_is_the_private_one(confined):
    confined.says('echo 1 > a; echo 2 > "$HOME/a"; echo 3 > /tmp/a; test -e "$TMPDIR/a"; echo 4 > /dev/shm/a')
    assert [(path / "a").read_text() for path in (confined.work, confined.home, confined.tmp)] == [
        "1\n",
        "2\n",
        "3\n",
    ]
    folders = "/ /usr /usr/local/bin /etc /etc/passwd /opt /treeyard /var"
    assert confined.says(f"for path in {folders}; do if [ -w $path ]; then echo $path; fi; done") == ""


def test_a_read_only_mount_and_standard_input_cannot_be_written(confined, tmp_path):
    write(tmp_path, {"inbox/prompt": "the prompt"})
    confined.mounts += (Mount("inbox", tmp_path / "inbox", writable=False),)
    assert confined.fails("echo x > /treeyard/inbox/prompt")
    confined.run("echo x > /proc/self/fd/0", stdin=tmp_path / "inbox/prompt")
    assert confined.says("cat /treeyard/inbox/prompt") == "the prompt"


def test_a_command_has_no_capabilities_and_none_of_roots_files(confined):
    assert set(confined.says("grep ^Cap /proc/self/status | cut -f2").split()) == {"0" * 16}
    assert confined.says("id -u") != "0"
    roots = "/etc/shadow /etc/ssh /etc/sudoers /var/log /run /home"
    shown = confined.says(f"for path in {roots}; do if [ -e $path ]; then echo $path; fi; done")
    assert set(shown.split()) <= {"/home", "/run"}  # On the way to a toolchain, if one is there.
    assert confined.run("find /etc -type f ! -perm -o=r -readable ! -empty 2>/dev/null").text == ""
    assert confined.fails("test -w /proc/sys/kernel/core_pattern")


def test_root_cannot_change_the_hosts_device_nodes(confined):
    mount = confined.says("grep ' /dev/null ' /proc/self/mountinfo").split()
    assert os.geteuid() != 0 or "ro" in mount[5].split(",")
    confined.says("echo x > /dev/null")


def test_what_is_private_stays_so_under_a_folder_that_is_shown(operator, tmp_path, monkeypatch):
    write(tmp_path, {"app/code": "PRIVATE", "operator/.ssh/key": "PRIVATE", "data/public": "shown"})
    with socket.socket(socket.AF_UNIX) as agent:
        monkeypatch.chdir(tmp_path)
        agent.bind("agent.sock")
        monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path / "agent.sock"))
        harness = SandboxHarness(
            tmp_path, writable=[str(tmp_path)], config={"repos": {"app": {"url": "app", "gates": {}}}}
        )
        harness.file.write_text("PRIVATE")
        write(harness.settings.state.workspaces, {"two/work/code": "PRIVATE"})
        assert harness.run(f"grep -rhs . {tmp_path}").text == "shown\n"
        assert harness.fails(f"test -S {tmp_path}/agent.sock")
    for path in ("app/new", "state/new", "operator/new", "treeyard.toml"):
        assert harness.fails(f"echo x > {tmp_path / path}")
    harness.says(f"echo x > {tmp_path}/data/new")
    assert (tmp_path / "data/new").exists()


def test_the_sockets_of_redis_docker_and_the_login_stay_hidden_under_a_folder_that_is_shown(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "login").mkdir()
    for name in ("redis.sock", "docker.sock", "login/bus", "other.sock"):
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(name)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/docker.sock")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path / "login"))
    config = {"redis_url": f"unix://{tmp_path}/redis.sock"}
    harness = SandboxHarness(tmp_path, writable=[str(tmp_path)], config=config)
    script = "for path in *.sock login/*; do if [ -S $path ]; then echo $path; fi; done"
    assert harness.says(f"cd {tmp_path}; {script}") == "other.sock"


def test_a_named_folder_in_the_operators_home_is_shown_but_never_treeyards_own(operator, tmp_path):
    write(tmp_path, {"operator/.m2/jar": "jar", "operator/.aws/key": "key"})
    harness = SandboxHarness(tmp_path, readable=[str(operator / ".m2"), str(tmp_path / "state/workspaces")])
    assert harness.says(f"cd {tmp_path}; find . -type f") == "./operator/.m2/jar"
    assert harness.fails(f"touch {operator}/.m2/jar")


def test_a_link_left_in_tmp_does_not_steer_the_next_commands_mounts(tmp_path_factory):
    shared, outside, folder = map(tmp_path_factory.mktemp, ("shared", "outside", "harness"))
    write(shared, {"file": "shown"})
    harness = SandboxHarness(folder, readable=[str(shared)])
    (harness.tmp / shared.parts[2]).symlink_to(outside)
    assert harness.says(f"cat {shared}/file") == "shown"
    assert not list(outside.iterdir())


def test_a_config_beside_the_systems_add_ons_stays_hidden_when_it_is_saved_again(tmp_path, monkeypatch):
    monkeypatch.setattr(view, "SYSTEM", (*view.SYSTEM, tmp_path))
    monkeypatch.setattr(view, "_ADD_ONS", (tmp_path,))
    write(tmp_path, {"tool/data": "shown", "yard/draft": "PRIVATE"})
    harness = SandboxHarness(tmp_path / "yard")
    script = f": > ready; until [ -e go ]; do sleep 0.02; done; grep -rhs . {tmp_path}"
    with harness.running(script) as ran:
        harness.wait_for("ready")
        (tmp_path / "yard/draft").rename(harness.file)
        (harness.work / "go").touch()
        assert ran.result().text == "shown\n"


def test_files_under_opt_that_not_everyone_may_read_are_found(tmp_path):
    write(tmp_path, {"app/public": "", "app/key": "", "closed/file": ""})
    (tmp_path / "app/key").chmod(0o640)
    (tmp_path / "closed").chmod(0o750)
    assert set(view._not_public(str(tmp_path), 3)) == {tmp_path / "app/key", tmp_path / "closed"}


def test_the_innermost_rule_decides():
    rules = {"/a": "read", "/a/b": "read", "/a/b/c": "hidden", "/a/b/c/d": "read", "/a-b": "hidden"}
    entries = view.arrange({Path(path): access for path, access in rules.items()}, {})
    assert [str(entry.path) for entry in entries] == ["/a", "/a/b/c", "/a/b/c/d"]


class TestOverlay:
    @pytest.fixture
    def template(self, tmp_path):
        folder = tmp_path / "a, odd: name"
        write(folder, {"node_modules/a/index.js": "a", "node_modules/b/index.js": "b"})
        return folder

    def test_writes_go_to_the_workspace_and_last_while_the_template_stays(self, confined, template):
        confined.sandbox.check()
        assert confined.sandbox.overlays
        confined.overlay(template)
        write(confined.work, {"src/main.js": "main"})
        confined.says("echo +1 >> node_modules/a/index.js && rm -r node_modules/b && mv src lib")
        assert confined.says("cat node_modules/*/index.js lib/main.js") == "a+1\nmain"
        assert sorted(path.read_text() for path in template.rglob("*.js")) == ["a", "b"]
        assert not os.path.ismount(confined.work)
        assert not list((confined.root / ".work.overlay").iterdir())

    def test_a_folder_that_is_made_again_does_not_show_the_templates_files(self, confined, template):
        confined.overlay(template)
        confined.says("rm -rf node_modules && mkdir node_modules")
        assert confined.says("ls node_modules") == ""

    def test_a_killed_command_leaves_an_overlay_that_mounts_again(self, confined, template):
        confined.overlay(template)
        with confined.running(": > ready; sleep 600") as ran:
            confined.wait_for("ready")
            keeper_of(os.getpid()).kill()
            assert isinstance(ran.exception(), Transient)
        assert confined.says("cat node_modules/a/index.js") == "a"
