"""Giving a workspace its dependencies: by overlay, else by clones or copies, else by running `setup` in it."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from treeyard.base.faults import WorkFailed
from treeyard.base.stored import Stored
from treeyard.disk.clone import supports_reflinks
from treeyard.disk.transfer import copy
from treeyard.ecosystems.known import DEPENDENCY_FOLDERS
from treeyard.git.globs import Globs
from treeyard.git.objects import Listing
from treeyard.git.repository import Repository
from treeyard.git.submodules import worktree_files
from treeyard.sandbox import Output
from treeyard.templates import outputs, snapshot
from treeyard.templates.build import build_unless_built, learn_registries, share_downloads, sole_builder
from treeyard.templates.inputs import key_of
from treeyard.templates.install import install, undo_unfinished_setup
from treeyard.templates.tags import Tags
from treeyard.templates.template import Template, matching, nearest_first
from treeyard.workspace import Workspace
from treeyard.workspace.workspace import PRIVATE

Method = Literal["overlay", "reflink", "copy", "setup", "none"]
_RECORD = "seeded.json"


@dataclass(frozen=True)
class Seeding:
    method: Method
    why: str


class SeedRecord(Stored):
    """How a workspace was last seeded."""

    method: Method = "none"
    """`none` while a seeding is under way, and once its outputs have been evicted."""
    why: str = ""
    template: str = PRIVATE
    target_key: str = ""
    """The inputs of the target's commit that the workspace was last seeded for."""
    paths: tuple[str, ...] = ()
    home_paths: tuple[str, ...] = ()

    @classmethod
    def of(cls, root: Path) -> "SeedRecord":
        return cls.load(root / _RECORD) or cls()

    def change(self, root: Path, **changes: object) -> "SeedRecord":
        changed = self.but(**changes)
        changed.save(root / _RECORD)
        return changed


@dataclass(frozen=True)
class SeedRequest:
    """One call of `seed`."""

    workspace: Workspace
    commit: str
    files: Listing
    key: str
    tags: Tags
    git: Repository
    output: Output
    trusted: bool
    fresh: bool
    """Nothing has run here, so the worktree holds the commit and no more."""
    approved: bool


def seed(
    workspace: Workspace,
    commit: str,
    output: Output,
    *,
    trusted: bool,
    git: Repository | None = None,
    target: str | None = None,
    approved: bool = False,
) -> Seeding:
    """Give the worktree the dependencies of `commit`, which it must hold. Quick where it has them.

    `trusted` says that the commit is the target's, so a shared template may be built from it.
    Otherwise one may be built from `target`. `git` reads a commit that the mirror lacks.
    `approved` says that a person has approved all that it adds to `target`, so `setup` may have its secrets.
    Raises `WorkFailed("setup_failed")`.
    """
    context, pristine = workspace.context, workspace.pristine
    if not (context.repo.setup or context.repo.warm):
        return Seeding("none", "the repo has no setup")
    git = git or context.mirror.git
    files = (
        pristine.files
        if pristine and pristine.commit == commit
        else worktree_files(context.mirror, git, commit)
    )
    fresh = bool(pristine and pristine.commit == commit) and not (workspace.root / _RECORD).exists()
    try:
        key, tags = key_of(context, files), Tags.in_workspace(workspace, target or commit)
        request = SeedRequest(workspace, commit, files, key, tags, git, output, trusted, fresh, approved)
        return _seed(request, target)
    finally:
        workspace.overlay_on(_lower_layers(workspace))


def installed_in(workspace: Workspace) -> frozenset[str]:
    """The reconstructible paths that `setup` made, such as `.venv`."""
    listed, paths = Globs(workspace.context.repo.reconstructible), SeedRecord.of(workspace.root).paths
    return frozenset(
        path for path in paths if DEPENDENCY_FOLDERS.intersection(path.split("/")) or path in listed
    )


def _seed(request: SeedRequest, target: str | None) -> Seeding:
    workspace = request.workspace
    seeded = SeedRecord.of(workspace.root)
    if not _still_good(request, seeded):
        undo_unfinished_setup(workspace)
        try:
            seeded = _seed_anew(request, seeded, request.commit if request.trusted else target)
        except WorkFailed:
            # The agent that must now mend the lockfile is better off with the old dependencies than none.
            if seeded.method == "overlay":
                seeded.change(workspace.root)
            raise
    if request.trusted and seeded.target_key != request.key:
        seeded.change(workspace.root, target_key=request.key)
    if target := request.commit if request.trusted else target:
        learn_registries(workspace, target, request.output)
    return Seeding(seeded.method, seeded.why)


def _lower_layers(workspace: Workspace) -> dict[str, Path]:
    """What to show beneath each mount. A shared template stays pinned while the workspace is held."""
    if not workspace.context.sandbox.overlays or (seeded := SeedRecord.of(workspace.root)).method == "none":
        return {}
    if (template := _template_in_use(workspace, seeded)) is None:
        return {}
    layers = {"work": template.tree} if seeded.method == "overlay" and template.manifest.paths else {}
    return layers | dict.fromkeys(outputs.HOMES if template.manifest.home_paths else (), template.home)


def note_eviction(root: Path) -> None:
    """Call before taking outputs away. An overlay's are in its template, and come back by themselves."""
    if (seeded := SeedRecord.of(root)).method in ("reflink", "copy", "setup"):
        seeded.change(root, method="none")


def _still_good(request: SeedRequest, seeded: SeedRecord) -> bool:
    workspace = request.workspace
    if seeded.method == "none" or (seeded.method == "overlay" and not workspace.context.sandbox.overlays):
        return False
    if (template := _template_in_use(workspace, seeded)) is None:
        return False
    # A task that comes back keeps the dependencies that its agent chose, unless the target's have moved.
    own = request.trusted and seeded.template == PRIVATE and seeded.target_key == request.key
    if not (
        (own and template.agrees_with(request.tags))
        or template.serves(request.key, request.files, request.tags)
    ):
        return False
    if not request.trusted:
        outputs.outdate_changes(template, workspace.work, request.files)
    return True


def _template_in_use(workspace: Workspace, seeded: SeedRecord) -> Template | None:
    if seeded.template == PRIVATE:
        return Template.at(workspace.root / PRIVATE)
    template = Template.at(workspace.context.home.templates / seeded.template)
    return template if template and template.intact and template.pin(workspace) else None


def _seed_anew(request: SeedRequest, seeded: SeedRecord, target: str | None) -> SeedRecord:
    workspace, root = request.workspace, request.workspace.root
    method = _method_for(workspace)
    template = _shared_template(request, target) if method != "setup" else None
    why = _why(method, template)
    if unmovable := bool(template and not template.manifest.movable):
        template = None
    seeded, earlier = seeded.but(method="none"), seeded.paths
    if template:
        seeded = seeded.but(paths=tuple({*seeded.paths, *template.manifest.paths}))
    if not request.fresh or method != "overlay":
        seeded.change(root)
    if not request.fresh:
        outputs.clear_worktree(workspace, seeded.paths, earlier)
    if template and method != "overlay":
        try:
            _copy_outputs(template, workspace.work)
        except (FileExistsError, NotADirectoryError):
            template, why = None, "the worktree has files of its own where the template's belong"
    if template is None:
        if target and not (request.trusted and request.fresh):
            learn_registries(workspace, target, request.output)
        # Only without a sandbox, where a command can read the worker's environment anyway.
        as_on_target = unmovable and not workspace.context.sandbox.fixed_paths
        method, template = "setup", _install_here(request, as_on_target=as_on_target)
    elif request.fresh and workspace.pristine:
        outputs.align_to(template, workspace.pristine)
    elif template.manifest.builds:
        outputs.outdate(template, workspace.work, request.files)
    outputs.fill_homes(workspace, template, seeded.home_paths)
    outputs.hide_from_git(workspace, template)
    snapshot.drop_snapshot(workspace)
    workspace.disk_use.start_afresh()
    return seeded.change(
        root,
        method=method,
        why=why,
        template=template.folder.name,
        target_key=request.key if request.trusted else seeded.target_key,
        paths=template.manifest.paths,
        home_paths=template.manifest.home_paths,
    )


def _shared_template(request: SeedRequest, target: str | None) -> Template | None:
    """The nearest that matches, pinned. If there is none, and the target would give one, build that."""
    workspace, context = request.workspace, request.workspace.context

    def find() -> Template | None:
        found = nearest_first(
            matching(context.home, request.key, request.files, request.tags), request.git, request.commit
        )
        return next((each for each in found if each.pin(workspace)), None)

    if (template := find()) or target is None:
        return template
    files = (
        request.files
        if target == request.commit
        else worktree_files(context.mirror, context.mirror.git, target)
    )
    if key_of(context, files) != request.key:
        return None
    # A change may be what mends the target's `setup`.
    with suppress(*(() if request.trusted else (WorkFailed,))):
        build_unless_built(context, target, files, workspace.guard, request.output)
    return find()


def _method_for(workspace: Workspace) -> Method:
    if workspace.context.sandbox.overlays:
        return "overlay"
    if supports_reflinks(workspace.root):
        return "reflink"
    # `setup` would have to run among the agent's files, and so without its secrets.
    return "copy" if workspace.context.setup_secrets else "setup"


def _copy_outputs(template: Template, work: Path) -> None:
    if taken := [path for path in template.manifest.paths if os.path.lexists(work / path)]:
        raise FileExistsError(taken[0])
    copy(template.tree, work, template.manifest.paths)


def _install_here(request: SeedRequest, *, as_on_target: bool) -> Template:
    """`as_on_target` says that the inputs are the target's, but that its outputs could not be moved here."""
    workspace, context = request.workspace, request.workspace.context
    secrets = as_on_target or (request.fresh and (request.trusted or request.approved))
    of_target = request.trusted and request.fresh
    private = install(
        workspace,
        request.commit,
        request.files,
        request.tags,
        request.output,
        secrets=secrets,
        of_target=of_target,
    )
    if of_target:
        with sole_builder(context, request.key, workspace.guard):
            if not matching(context.home, request.key, request.files, request.tags):
                share_downloads(workspace, private)
    return private


def _why(method: Method, template: Template | None) -> str:
    if method == "setup":
        return "there is no overlay here, and the filesystem has no reflinks"
    if template is None:
        return "the change alters an input of setup"
    if not template.manifest.movable:
        return (
            "what setup makes holds its own path, as a .venv does, and only the sandbox keeps that the same"
        )
    source = f"the template of {template.manifest.commit[:10]}"
    return f"{source} has the same inputs" + (", and there is no overlay here" if method != "overlay" else "")
