"""The fleet's workspaces: a sandboxed worktree for each task, and scratch ones for gates and templates.

Those of `treeyard workspace` are in the package `personal`.
"""

from treeyard.workspace.context import RepoContext
from treeyard.workspace.lifecycle import scratch_workspace, task_workspace
from treeyard.workspace.workspace import Workspace

__all__ = ["RepoContext", "Workspace", "scratch_workspace", "task_workspace"]
