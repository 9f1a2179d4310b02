"""Asking git about a worktree that others have written to. It runs inside the sandbox, and answers in files."""

from collections.abc import Collection
from pathlib import Path

from treeyard.base.tree import delete, open_file
from treeyard.ecosystems.reconstructible import LIST_IGNORED, Ignored, classify
from treeyard.git.repository import TIMEOUT, split_nul
from treeyard.sandbox import Exit, Output
from treeyard.workspace.workspace import Workspace

_PREAMBLE = 'export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_WORK_TREE="$PWD" GIT_DIR="$1"\n'
_IGNORED = 'list=$2; shift 2; exec git -c core.fsmonitor=false "$@" >"$list"'


def run_git_script(workspace: Workspace, git_dir: Path, script: str, *args: str, output: Output) -> Exit:
    """The script has `git_dir`, a path inside the sandbox, as `$1`, and `args` after it."""
    argv = ("sh", "-euc", _PREAMBLE + script, "git-script", str(git_dir), *args)
    return workspace.run("git", argv, output, timeout=TIMEOUT)


def read_paths(workspace: Workspace, name: str) -> list[str]:
    """The NUL-separated paths that a script wrote to a file of the outbox."""
    with open_file(workspace.root / "outbox", name) as file:
        return split_nul(file.read())


def ignored_in(workspace: Workspace, from_setup: Collection[str] = ()) -> Ignored:
    """What the workspace's own git ignores. Nothing if that git is broken."""
    delete(workspace.root / "outbox", "ignored")
    git_dir, answer = workspace.inside("git"), str(workspace.inside("outbox") / "ignored")
    ended = run_git_script(workspace, git_dir, _IGNORED, answer, *LIST_IGNORED, output=lambda _: None)
    paths = read_paths(workspace, "ignored") if ended.ok else []
    return classify(workspace.work, paths, workspace.context.repo.reconstructible, from_setup)
