"""A release makes workspaces with `treeyard workspace`, and today's code carries on with them."""

import json
from pathlib import Path

import pytest

from tests.support.repos import git, make_repo, write
from tests.support.waiting import until
from tests.upgrade.comparing import assert_kept
from tests.upgrade.installation import has_ended

pytestmark = pytest.mark.slow

CONFIG = """
[repos.app]
gates = {}
hooks.acquire = 'echo "LOAN=$TREEYARD_WORKSPACE_ID:$$" | tee -a ../acquired'
hooks.release = 'echo "LOAN=$LOAN:$TREEYARD_WORKSPACE_ID" >> ../released'
"""


def run_claude_hook(treeyard, settings, event, **payload):
    """As Claude does: the command in the settings file, through a shell."""
    ((hook,),) = [group["hooks"] for group in json.loads(settings.read_text())["hooks"][event]]
    return treeyard.run("sh", "-c", hook["command"], stdin=json.dumps(payload)).stdout.strip()


def test_workspaces_and_claude_hooks_carry_on(treeyard):
    folder = treeyard.folder
    repo = make_repo(folder / "app", {"treeyard.toml": CONFIG})
    settings = {"--user": folder / "claude/settings.json", "--project": repo / ".claude/settings.json"}

    def workspace(*args, **how):
        return treeyard.json("workspace", *args, cwd=repo, **how)

    for scope in settings:
        workspace("install", "claude", scope)
    clean, dirty = (Path(workspace("create", "--name", name)["path"]) for name in ("clean", "dirty"))
    (dirty / "notes").write_text("unsaved")
    claudes = run_claude_hook(treeyard, settings["--user"], "WorktreeCreate", cwd=str(repo), name="claudes")
    git(repo, "worktree", "add", "-q", folder / "adopted")
    workspace("adopt", folder / "adopted")
    before = workspace("list")
    for row in before:
        del row["idle_seconds"]
    assert len(before) == 4

    treeyard.upgrade()

    assert_kept(before, workspace("list"))
    # The changelog's upgrade step. Until it is taken, no hook runs and nothing is left unreleased.
    assert workspace("remove", clean, status=1)["error"]["code"] == "untrusted_config"
    workspace("trust")
    for scope, file in settings.items():
        assert workspace("install", "claude", scope)["already"]
        assert run_claude_hook(treeyard, file, "WorktreeCreate", cwd=str(repo), name="claudes") == claudes
        new = run_claude_hook(treeyard, file, "WorktreeCreate", cwd=str(repo), name="new")
        assert git(new, "branch", "--show-current") == "new"
        run_claude_hook(treeyard, file, "WorktreeRemove", worktree_path=new)
        assert not Path(new).exists()
    run_claude_hook(treeyard, settings["--user"], "WorktreeRemove", worktree_path=claudes)
    workspace("remove", clean)
    workspace("remove", folder / "adopted")
    assert workspace("remove", dirty, status=1)["error"]["code"] == "unsaved_work"

    assert [row["path"] for row in workspace("list")] == [str(dirty)]
    assert not any(path.exists() for path in (clean, Path(claudes), folder / "adopted"))
    assert (dirty / "notes").read_text() == "unsaved"
    # `remove` deletes only a branch that `create` made.
    assert git(repo, "branch", "--format=%(refname:short)").split() == ["adopted", "dirty", "main"]
    # `release` gets what `acquire` printed, and the same name for the resource.
    acquired = (folder / "acquired").read_text().split()
    loans = [
        f"{loan}:{loan.removeprefix('LOAN=').partition(':')[0]}" for loan in acquired if "dirty" not in loan
    ]
    assert len(loans) == 4
    assert set(loans) <= set((folder / "released").read_text().split())


def test_background_maintenance_is_found_stopped_and_started_anew(treeyard):
    repo = make_repo(treeyard.folder / "app", {".gitignore": "node_modules/\n"})
    path = Path(treeyard.json("workspace", "create", "--name", "old", cwd=repo)["path"])
    before = treeyard.json("workspace", "status")["maintenance"]
    assert before["running"]

    treeyard.upgrade()

    assert_kept(before, treeyard.json("workspace", "status")["maintenance"])
    treeyard.text("down")
    until(lambda: has_ended(before["pid"]), what="the old process to end")

    # The new process shows that it runs by evicting from the old workspace.
    write(path, {"node_modules/.package-lock.json": "{}"})
    treeyard.env |= {"TREEYARD_DISK__IDLE_TTL": "1s", "TREEYARD_MAINTENANCE_INTERVAL": "1s"}
    treeyard.text("workspace", "create", "--name", "new", cwd=repo)
    # It has the lowest priority, so on a busy machine even its start takes long.
    until(lambda: not (path / "node_modules").exists(), timeout=400, what="eviction")
