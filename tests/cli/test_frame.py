import os
import subprocess
import sys

import pytest

from treeyard.cli.app import COMMANDS
from treeyard.cli.render.output import safe
from treeyard_queue import Contract

TREEYARD = [sys.executable, "-m", "treeyard"]


def test_help_lists_every_command(treeyard):
    said = treeyard("--help")
    assert said.status == 0
    assert all(f"\n  {name} " in said.out for name in COMMANDS)


def test_version_is_printed(treeyard):
    assert treeyard("--version").out.startswith("treeyard 0.")


@pytest.mark.parametrize(
    "args", [["lsit"], ["list", "--nope"], ["show"], ["limit", "many"], ["limit", "10001"]]
)
def test_a_usage_error_exits_2_and_is_json_when_asked(treeyard, args):
    plain, as_json = treeyard(*args), treeyard(*args, "--json")
    assert (plain.status, plain.out, as_json.status) == (2, "", 2)
    assert "--help" in plain.err
    assert as_json.json["error"]["code"] == "bad_usage"


def test_a_mistyped_command_gets_a_suggestion(treeyard):
    assert 'did you mean "enqueue"?' in treeyard("enque").err


def test_config_and_json_go_before_or_after_the_command(treeyard, config):
    moved = config.rename(config.with_name("other.toml"))
    assert treeyard("list", "--json").json["error"]["code"] == "no_config"
    assert treeyard("--config", moved, "--json", "list").json == []
    assert treeyard("list", f"--config={moved}", "--json").json == []


def test_an_unreachable_redis_exits_3(treeyard, tmp_path, monkeypatch):
    monkeypatch.setenv("TREEYARD_REDIS_URL", f"unix://{tmp_path}/absent.sock")
    said = treeyard("status", "--json")
    assert (said.status, said.json["error"]["code"]) == (3, "redis_unreachable")


def test_control_characters_are_spelled_out():
    assert safe("a\x1b]0;x\x07\x9b\u202e\udcff\r\n\té") == "a\\x1b]0;x\\x07\\x9b\\u202e\\udcff\n\té"


def test_list_loads_no_worker_web_or_terminal_code(config):
    code = "import sys; from treeyard.cli.app import exit_status; exit_status(['list']); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], cwd=config.parent, text=True).split())
    assert "treeyard_queue.client" in loaded
    heavy = {"rq", "fastapi", "uvicorn", "rich", "prometheus_client", "structlog", "treeyard.fleet.worker"}
    assert not loaded & (heavy | {f"treeyard.{name}" for name in ("web", "pipeline", "sweep", "sandbox")})


def test_a_closed_pipe_ends_the_command_quietly(config, client):
    client.enqueue_many([Contract(prompt=f"Task {number}") for number in range(3)])
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*TREEYARD, "list"], cwd=config.parent, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_the_shell_completes_commands_and_task_ids(treeyard, config, client, monkeypatch, capsys):
    client.enqueue(Contract(id="fix-login", prompt="Fix it"))
    monkeypatch.setenv("_TREEYARD_COMPLETE", "complete_bash")
    for line, expected in (("treeyard enq", "enqueue"), ("treeyard show fix", "fix-login")):
        monkeypatch.setenv("COMP_WORDS", line)
        monkeypatch.setenv("COMP_CWORD", str(line.count(" ")))
        with pytest.raises(SystemExit):
            treeyard()
        assert capsys.readouterr().out.split() == [expected]
