"""The names of staging branches, on which the forge's CI judges a commit before it lands."""


def staging_prefix(mark: str) -> str:
    """Several queues may use one remote, so each has a mark in the names of its own."""
    return f"refs/heads/treeyard-staging/{mark}-"
