"""Symbolic links that lead out of the repo. Whatever follows one in a person's checkout reaches their own files."""

import os
from collections.abc import Mapping, Sequence

from treeyard.git.objects import SYMLINK, PathChange, list_files, read_objects
from treeyard.git.repository import Repository

_MOST_HOPS = 40
"""As many as Linux follows."""


def links_made_to_leave(git: Repository, base: str, tree: str, changes: Sequence[PathChange]) -> list[str]:
    """Those that the change wrote, and those that it has redirected by way of another link."""
    if not any(SYMLINK in (change.old_mode, change.mode) for change in changes):
        return []
    before, after = _links(git, base), _links(git, tree)
    return [
        path
        for path, text in after.items()
        if _leaves(path, after) and not (before.get(path) == text and _leaves(path, before))
    ]


def _links(git: Repository, tree: str) -> dict[str, str]:
    blobs = {p: facts.split()[2] for p, facts in list_files(git, tree).items() if facts.startswith(SYMLINK)}
    texts = read_objects(git, list(blobs.values()))
    return {path: os.fsdecode(text or b"") for path, text in zip(blobs, texts, strict=True)}


def _leaves(link: str, links: Mapping[str, str]) -> bool:
    """The git directory counts as outside."""
    here: list[str] = []
    ahead, hops = link.split("/")[::-1], 0
    while ahead:
        step = ahead.pop()
        if step.lower() == ".git" or (step == ".." and not here):
            return True
        if step == "..":
            here.pop()
        elif (text := links.get("/".join([*here, step]))) is not None:
            hops += 1
            if text.startswith("/") or hops > _MOST_HOPS:
                return True
            ahead += text.split("/")[::-1]
        elif step not in ("", "."):
            here.append(step)
    return False
