import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.personal.conftest import NPM
from tests.support.needs import need
from tests.support.repos import git, write
from tests.support.volumes import mounted

CLAUDE = Path(__file__).parents[2] / ".cache/agents/node_modules/.bin/claude"
OTHERS = {"model": "née", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]}}


def hook(event, command):
    return json.dumps({"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}})


def test_installing_keeps_all_else_and_is_safe_to_repeat(cli, repo):
    real, file = Path.home() / "dotfiles.json", Path.home() / ".claude/settings.json"
    real.write_text("\ufeff" + json.dumps(OTHERS, indent=1).replace("\n", "\r\n"))
    real.chmod(0o600)
    file.parent.mkdir()
    file.symlink_to(real)
    before = real.read_bytes()
    assert not cli("install", "claude", "--user", "--dry-run")["already"]
    assert real.read_bytes() == before

    cli("install", "claude", "--user")

    settings = json.loads(real.read_text())
    for event, name in (("WorktreeCreate", "claude-create"), ("WorktreeRemove", "claude-remove")):
        assert (
            settings["hooks"].pop(event)[0]["hooks"][0]["command"].endswith(f"treeyard workspace hook {name}")
        )
    assert settings == OTHERS
    assert (file.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o600)
    before = real.read_bytes()
    assert cli("install", "claude", "--user")["already"]
    assert real.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "text", "code"),
    [
        ("settings.json", hook("WorktreeRemove", "other-tool rm"), "hook_conflict"),
        ("settings.local.json", hook("WorktreeCreate", "other-tool new"), "hook_conflict"),
        ("settings.json", '{"model": "x",}', "invalid_settings"),
        ("settings.json", '{"env": {}, "env": {}}', "invalid_settings"),
        ("settings.json", '{"hooks": {"WorktreeCreate": "x"}}', "invalid_settings"),
        ("settings.json", "[]", "invalid_settings"),
    ],
)
def test_a_rival_hook_or_a_broken_file_means_no_write(cli, repo, name, text, code):
    write(repo, {f".claude/{name}": text})
    assert cli.refused("install", "claude", "--project")["code"] == code
    assert {file.name: file.read_text() for file in (repo / ".claude").iterdir()} == {name: text}


def test_a_hook_of_ours_whose_program_has_gone_is_mended(cli, repo):
    write(
        repo, {".claude/settings.json": hook("WorktreeCreate", "/gone/treeyard workspace hook claude-create")}
    )
    cli("install", "claude", "--project")
    assert "/gone" not in (repo / ".claude/settings.json").read_text()


def test_the_hooks_make_find_again_and_remove_a_workspace_but_keep_unsaved_work(cli, repo, monkeypatch):
    monkeypatch.chdir("/")
    request = json.dumps({"cwd": str(repo), "name": "Bold Oak", "session_id": "s"})
    path = repo.parent / "app-worktrees/bold-oak"
    for _ in range(2):
        assert cli.run("hook", "claude-create", stdin=request)[:2] == (0, f"{path}\n")
    write(path, {"notes": ""})
    request = json.dumps({"worktree_path": str(path)})
    assert cli.refused("hook", "claude-remove", stdin=request)["code"] == "unsaved_work"
    write(path, {"notes": None})
    cli("hook", "claude-remove", stdin=request)
    assert not path.exists()


@pytest.mark.parametrize("stdin", ["", "[", '{"cwd": "/"}', '{"cwd": 1, "name": "x"}'])
def test_bad_hook_input_is_refused(cli, stdin):
    assert cli.refused("hook", "claude-create", stdin=stdin)["code"] == "invalid_hook_input"


@pytest.mark.agents
@pytest.mark.parametrize("scope", ["--user", "--project"])
def test_the_real_claude_works_in_a_seeded_workspace(cli, scope, tmp_path):
    from tests.agents.standin import StandIn, runs

    need(CLAUDE.exists(), "the agent CLIs (scripts/install-agents)")
    with mounted("xfs") as volume, StandIn(runs("cat node_modules/a/index.js > seen.txt")) as model:
        repo = cli.enter(volume / "app")
        write(repo, NPM | {"node_modules/a/index.js": "installed"})
        cli.backdate(60, repo)
        env = {name: os.environ[name] for name in os.environ if name.startswith(("TREEYARD_", "XDG_"))}
        env |= {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], "TMPDIR": str(tmp_path)}
        env |= model.env("claude") | {"CLAUDE_CODE_MAX_RETRIES": "0"}
        env |= dict.fromkeys(
            ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER"], "1"
        )
        cli("install", "claude", scope)
        permissions = [
            "--permission-mode",
            "acceptEdits",
            "--permission-prompts",
            "none",
            "--allowedTools",
            "Bash",
        ]
        command = [CLAUDE, "-p", "--worktree", "try-it", *permissions]
        done = subprocess.run(command, input="Look.", env=env, capture_output=True, text=True, timeout=150)
        assert done.returncode == 0, done.stdout + done.stderr

        (row,) = cli("list")
        assert (row["branch"], row["adopted"]) == ("try-it", False)
        assert Path(row["path"], "seen.txt").read_text() == "installed"
        assert git(repo, "status", "--short", "--", ":!.claude/settings.json") == ""
