"""Bringing the build outputs of a template up to the target, so that tasks have little to rebuild."""

import os
import time

from treeyard.base.lease_guard import LeaseGuard
from treeyard.disk.space import space_on
from treeyard.git.submodules import worktree_files
from treeyard.maintenance.duty import DutyContext
from treeyard.templates.build import build
from treeyard.templates.inputs import key_of
from treeyard.templates.tags import Tags
from treeyard.templates.template import MANIFEST, matching, nearest_first, shared_templates
from treeyard.workspace import RepoContext, scratch_workspace


def run(duty: DutyContext) -> None:
    if space_on(duty.home.path, duty.settings.disk.floor).low:
        return
    for context in duty.repos.values():
        with duty.noting_errors(context.mirror.path):
            ours = [each for each in shared_templates(duty.home) if each.manifest.repo == context.name]
            used = max((each.last_used for each in ours if each.manifest.movable), default=0)
            if context.repo.warm and time.time() - used < duty.settings.disk.idle_ttl:
                _refresh(duty, context, used)


def _refresh(duty: DutyContext, context: RepoContext, used: float) -> None:
    """New inputs are left to the first task that needs them, which should not wait on idle priority."""
    target = context.mirror.fetch_target()
    files = worktree_files(context.mirror, context.mirror.git, target)
    found = matching(context.home, key_of(context, files), files, Tags.in_mirror(context.mirror, target))
    fit = [each for each in found if each.manifest.movable]
    if not fit or any(each.manifest.commit == target for each in fit):
        return
    earlier = nearest_first(fit, context.mirror.git, target)[0]
    if duty.dry_run:
        duty.did(earlier.folder, "refreshed")
        return
    with scratch_workspace(context, target, LeaseGuard(), resources=False) as scratch:
        if not earlier.pin(scratch):
            return
        fresh = build(scratch, lambda _: None, earlier)
        # Refreshing is not use, or a host that runs no tasks would go on building for ever.
        for template in (earlier, fresh):
            os.utime(template.folder / MANIFEST, (used, used))
    duty.did(fresh.folder, "refreshed")
    if not fresh.manifest.warm:
        duty.note("warm_failed", f"The warm command of {context.name} fails at {target[:10]}.", fault=True)
