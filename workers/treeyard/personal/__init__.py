"""`treeyard workspace`: ordinary linked worktrees of a person's own repo, for agents that they drive.

The fleet's sandboxed workspaces are in the package `workspace`.
"""
