"""Which files decide what `setup` does on the target."""

from contextlib import suppress
from dataclasses import dataclass

from treeyard.base.faults import MustWait, WorkFailed
from treeyard.base.lease_guard import LeaseGuard
from treeyard.disk.mtimes import with_parents
from treeyard.git.submodules import worktree_files
from treeyard.settings import RepoSettings
from treeyard.templates.build import build_unless_built
from treeyard.templates.inputs import declared_inputs, folder_of, key_of
from treeyard.templates.tags import Tags
from treeyard.templates.template import matching, shared_templates
from treeyard.workspace import RepoContext


@dataclass(frozen=True)
class TargetInputs:
    repo: RepoSettings
    read: frozenset[str]
    """With the folders above them, since a submodule or a link may take a folder's place."""
    read_whole: frozenset[str]
    certain: bool
    """False where `setup` fails on the target, and an earlier template had to tell."""

    def __contains__(self, path: str) -> bool:
        declared = declared_inputs(self.repo, {path: ""})
        return bool(declared) or path in self.read or folder_of(path) in self.read_whole


def inputs_on(context: RepoContext, target: str, guard: LeaseGuard) -> TargetInputs:
    """Runs `setup` on the target, if this host has no template of it yet."""
    files = worktree_files(context.mirror, context.mirror.git, target)
    key, tags = key_of(context, files), Tags.in_mirror(context.mirror, target)
    if not (found := matching(context.home, key, files, tags)):
        with suppress(WorkFailed, MustWait):
            build_unless_built(context, target, files, guard, lambda _: None)
        found = matching(context.home, key, files, tags)
    known = found or [each for each in shared_templates(context.home) if each.manifest.repo == context.name]
    read = {*declared_inputs(context.repo, files), *(path for each in known for path in each.manifest.read)}
    whole = frozenset(folder for each in known for folder in each.manifest.read_whole)
    return TargetInputs(context.repo, frozenset(with_parents(read)), whole, certain=bool(found))
