"""Building shared templates. They come from the target's commits alone, in workspaces that no agent saw."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from treeyard.base.faults import MustWait, WorkFailed
from treeyard.base.lease_guard import LeaseGuard
from treeyard.base.locks import wait_for_lock
from treeyard.base.tree import files_containing
from treeyard.disk.transfer import copy, move, remove
from treeyard.ecosystems.cargo import forget_units_tied_to, profiles
from treeyard.ecosystems.known import DOWNLOADS
from treeyard.git.objects import Listing
from treeyard.sandbox import Output
from treeyard.templates.inputs import key_of
from treeyard.templates.install import downloads_in, install
from treeyard.templates.outputs import align_to
from treeyard.templates.tags import Tags
from treeyard.templates.template import MANIFEST, Manifest, Template, matching
from treeyard.workspace import Workspace, scratch_workspace
from treeyard.workspace.context import RepoContext
from treeyard.workspace.registries import has_seen_setup


@contextmanager
def sole_builder(context: RepoContext, key: str, guard: LeaseGuard) -> Iterator[None]:
    """One build at a time for a set of inputs. Those who waited then find its template."""
    lock = wait_for_lock(
        context.home, context.home.templates / key, guard, 2 * context.repo.setup_timeout + 60
    )
    if lock is None:
        raise MustWait("template_busy", "Another worker on this host is still running setup.", 30)
    with lock:
        yield


def build_unless_built(
    context: RepoContext, target: str, files: Listing, guard: LeaseGuard, output: Output
) -> None:
    """`files` are those of the target's commit."""
    key = key_of(context, files)
    with sole_builder(context, key, guard):
        if not matching(context.home, key, files, Tags.in_mirror(context.mirror, target)):
            with scratch_workspace(context, target, guard, resources=False) as scratch:
                build(scratch, output)


def learn_registries(workspace: Workspace, target: str, output: Output) -> None:
    """Run `setup` on the target just to see where it downloads from, if this host never has.

    Its templates may be older than the filter, or it may only ever have swept.
    """
    context, guard = workspace.context, workspace.guard
    if not context.settings.sandbox.is_filtered or has_seen_setup(context):
        return
    with sole_builder(context, f"registries-{context.name}", guard), suppress(WorkFailed):
        if not has_seen_setup(context):
            output(b"treeyard: setup runs once on the target, to learn the repo's registries\n")
            with scratch_workspace(context, target, guard, resources=False) as scratch:
                assert scratch.pristine
                files, tags = scratch.pristine.files, Tags.in_workspace(scratch, target)
                install(scratch, target, files, tags, output, secrets=True, of_target=True)


def build(scratch: Workspace, output: Output, earlier: Template | None = None) -> Template:
    """Make a shared template in a fresh scratch workspace. From an `earlier` one, only `warm` runs again."""
    assert scratch.pristine, "only a fresh checkout may give a shared template"
    commit, files = scratch.pristine.commit, scratch.pristine.files
    context = scratch.context
    if earlier:
        copy(earlier.tree, scratch.work, earlier.manifest.paths)
        align_to(earlier, scratch.pristine)
    built = install(
        scratch,
        commit,
        files,
        Tags.in_workspace(scratch, commit),
        output,
        earlier,
        secrets=True,
        of_target=True,
    )
    built.tree.mkdir()
    for path in built.manifest.paths:
        move(scratch.work, built.tree, path)
    movable = context.sandbox.fixed_paths or _make_movable(built, scratch.root)
    if not movable:
        remove(context.home, built.folder, "tree")
    return _publish(context, built.folder, built.manifest.model_copy(update={"movable": movable}))


def share_downloads(workspace: Workspace, private: Template) -> None:
    """Where each workspace must run `setup` itself, let the next start from this one's download caches."""
    draft = private.folder / "draft"
    (draft / "home").mkdir(parents=True)
    copy(private.home, draft / "home", downloads_in(private.home))
    _publish(workspace.context, draft, private.manifest.model_copy(update={"movable": False}))


def _publish(context: RepoContext, draft: Path, manifest: Manifest) -> Template:
    """One rename, so that nobody sees a template that is half built."""
    manifest.save(draft / MANIFEST)
    name = f"{manifest.key}-{manifest.commit[:8]}-{token_hex(2)}"
    return Template(draft.rename(context.home.templates / name), manifest)


def _make_movable(template: Template, built_at: Path) -> bool:
    """Whether the outputs work at another path. A `.venv` does not; Cargo's do, less a few units."""
    paths = template.manifest.paths
    forget_units_tied_to(built_at, template.tree, paths)
    outputs = [path for path in paths if not profiles(template.tree, [path])]
    found = files_containing(template.tree, outputs, [built_at.name])
    tools = files_containing(template.home, template.manifest.home_paths, [built_at.name])
    caches = (".cache/", *(f"{path}/" for path in DOWNLOADS))
    return all(os.path.splitext(path)[1] == ".pyc" for path in found) and all(
        path.startswith(caches) for path in tools
    )
