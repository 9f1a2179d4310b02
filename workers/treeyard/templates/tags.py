"""Tags as an input of `setup`, which they are where it takes the project's version from them."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from treeyard.git.mirror import Mirror
from treeyard.git.repository import Repository
from treeyard.git.tags import packed_tags
from treeyard.workspace import Workspace
from treeyard.workspace.git_dir import given_tags


@dataclass(frozen=True)
class Tags:
    git: Repository
    packed: bytes
    target: str

    @classmethod
    def in_workspace(cls, workspace: Workspace, target: str) -> "Tags":
        return cls(workspace.context.mirror.git, given_tags(workspace.root), target)

    @classmethod
    def in_mirror(cls, mirror: Mirror, target: str) -> "Tags":
        return cls(mirror.git, packed_tags(mirror.path), target)

    @cached_property
    def mark(self) -> str:
        """Changes with any tag, and when the target comes to hold a nearer one. Not with every landing."""
        if not self.packed:
            return ""
        nearest = self.git.attempt("describe", "--tags", "--abbrev=0", self.target).stdout
        return hashlib.sha256(nearest + self.packed).hexdigest()[:20]
