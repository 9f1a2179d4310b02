"""A gate that has never passed on this host is explained by what the sandbox lacks."""

import socket

import pytest

from tests.support.repos import commit, make_repo, write
from treeyard.gates.diagnosis import advice
from treeyard.settings import load_settings
from treeyard.workspace import RepoContext


@pytest.fixture
def advise(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    make_repo(tmp_path / "app", {"tracked.json": "", ".gitignore": "local.json\n.env\n.venv\n"})
    write(tmp_path, dict.fromkeys(["app/local.json", "me/.cache/x", "me/.ssh/key", "shared/lib"], ""))
    write(tmp_path, {"app/.venv/bin/linter": "#!/bin/sh\n"})

    def run(output, more=""):
        (tmp_path / "treeyard.toml").write_text(f'[repos.app]\nurl = "app"\ngates = {{}}\n{more}')
        return "\n".join(advice(RepoContext(load_settings(tmp_path / "treeyard.toml"), "app", None), output))

    return run


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("sh: 1: no-such-tool: not found", "no-such-tool is not on this host's PATH"),
        ("make[1]: no-such-tool: No such file or directory", "no-such-tool is not on this host's PATH"),
        ("bash: line 1: linter: command not found", "run it as .venv/bin/linter"),
        (
            "ENOENT: no such file or directory, open '/treeyard/home/.cache/x'",
            'me/.cache/x" to sandbox.readable',
        ),
        ("cat: ../shared/lib: No such file or directory", 'shared/lib" to sandbox.readable'),
        (
            "No such file or directory: '/treeyard/work/local.json'",
            "local.json is in your checkout but is not",
        ),
        ("cat: /treeyard/home/.ssh/key: No such file or directory", "would give them your rights"),
        ("KeyError: 'SHOP_REGION'", 'Add "SHOP_REGION" to sandbox.env'),
        ("cat: tracked.json: No such file or directory", "No cause could be detected"),
        ("cat: /nowhere/at/all: No such file or directory", "No cause could be detected"),
        ("AssertionError: 1 != 2", "No cause could be detected"),
    ],
)
def test_what_is_lacking_is_named_with_its_setting(advise, monkeypatch, output, words):
    monkeypatch.setenv("SHOP_REGION", "north")
    (line,) = advise(output).splitlines()
    assert words in line


def test_a_port_is_told_apart_by_whether_the_host_serves_it(advise):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        refused = f"Error: connect ECONNREFUSED 127.0.0.1:{port}"
        assert f"To share it, add {port} to sandbox.host_ports" in advise(refused)
        assert str(port) not in advise(refused, f"[sandbox]\nhost_ports = [{port}]")
    assert f"Nothing listens on port {port}" in advise(refused)


def test_the_fleets_redis_is_never_offered(advise, monkeypatch):
    monkeypatch.setenv("TREEYARD_REDIS_URL", "redis://localhost")
    assert "host_ports" not in advise("Error 111 connecting to localhost:6379. Connection refused.")


@pytest.mark.slow
def test_the_advice_on_an_ignored_env_file_reaches_task_status_and_doctor_and_works(make_inline_yard):
    yard = make_inline_yard({".gitignore": ".env\n"}, gates={"test": '[ "$REGION" = north ]'})
    write(yard.checkout, {".env": "# Mine\nREGION=north\n"})
    yard.config["repos"]["app"]["url"] = str(yard.checkout)
    yard.save()
    yard.add("first", "touch first")
    reason = yard.wait_for_reason("first", "target_red").reason.message
    acquire = f"cat {yard.checkout}/.env"
    for said in (reason, yard.cli("status").stdout, yard.cli("doctor", "--gates", status=1).stdout):
        assert "never passed on this host" in said
        assert f'acquire = "{acquire}"' in said
        assert "is red" not in said
    yard.config["repos"]["app"]["hooks"] = {"acquire": acquire}
    yard.save()
    yard.client.resume()
    assert yard.wait("first").state == "landed"

    commit(yard.checkout, {"later": ""})
    write(yard.checkout, {".env": "REGION=south\n"})
    yard.add("second", "touch second")
    assert "main is red" in yard.wait_for_reason("second", "target_red").reason.message


def test_a_setup_that_fails_on_the_target_gets_the_same_advice(make_inline_yard):
    yard = make_inline_yard()
    yard.config["repos"]["app"]["setup"] = "no-such-tool install"
    yard.save()
    assert "no-such-tool is not on this host's PATH" in yard.run("first", "touch first").reason.message
