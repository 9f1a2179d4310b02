"""Running `setup` and `warm` in a workspace, which leaves a private template there."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from treeyard.base.excerpt import Excerpt
from treeyard.base.faults import MustWait, WorkFailed
from treeyard.base.lease_guard import LeaseGuard
from treeyard.base.secrecy import secrets_in
from treeyard.base.tree import delete, files_containing, names_in, open_folder
from treeyard.disk.mtimes import read_mtimes
from treeyard.disk.space import disk_full, disk_is_to_blame
from treeyard.disk.transfer import copy, remove, throw_away
from treeyard.ecosystems.known import CREDENTIALS, DOWNLOADS
from treeyard.git.objects import Listing
from treeyard.sandbox import Output, Refusal
from treeyard.settings import Command, argv_of, shown
from treeyard.templates import snapshot
from treeyard.templates.inputs import folders_read_whole, key_of
from treeyard.templates.opened_files import watching
from treeyard.templates.tags import Tags
from treeyard.templates.template import MANIFEST, SOURCES, Manifest, Sources, Template, shared_templates
from treeyard.workspace import RepoContext, Workspace, task_workspace
from treeyard.workspace.forge_hosts import take_traced_forges, tracing_git
from treeyard.workspace.registries import note_setup
from treeyard.workspace.workspace import PRIVATE

DOWNLOADS_LIFE = 30 * 86400
"""Caches only grow, so they start afresh after this long."""
_TAGS = "refs/tags"
# An agent keeps its own state in these too, so only what `setup` put in them is ever replaced.
_SHARED_IN_HOME = {".cache", ".config", ".local", ".local/bin", ".local/share", ".local/state"}
# Owners look different in the sandbox, so a `git status` in `setup` would read, and make inputs of, all files.
_TRUST_INDEX = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "core.checkStat",
    "GIT_CONFIG_VALUE_0": "minimal",
}


class SetupFailed(WorkFailed):
    def __init__(self, message: str, feedback: str, refused: tuple[Refusal, ...]) -> None:
        super().__init__("setup_failed", message, feedback)
        self.refused = refused


def refused_in(error: WorkFailed) -> tuple[Refusal, ...]:
    """The hosts that a `setup` which failed was kept from, and that the operator could allow."""
    return error.refused if isinstance(error, SetupFailed) else ()


def install(
    workspace: Workspace,
    commit: str,
    files: Listing,
    tags: Tags,
    output: Output,
    earlier: Template | None = None,
    *,
    secrets: bool,
    of_target: bool,
) -> Template:
    """Run `setup`, then `warm`, and undo what they did to tracked files.

    Given an `earlier` template, whose outputs are already in the worktree, only `warm` runs.
    `secrets` says whether `setup` may have those of `setup_env`. `of_target` says that the worktree holds a
    commit of the target and nothing else. That is the operator's own code, and may reach the internet.
    """
    context, folder = workspace.context, workspace.root / PRIVATE
    if workspace.pristine and not earlier:
        workspace.pristine.date({})
    downloads_since = _prepare(workspace, earlier)
    snapshot.take_snapshot(workspace, commit, files)
    try:
        with (
            watching(workspace.work, files if context.repo.setup and not earlier else {}) as opened,
            # Git opens this folder to list tags, as `git describe` does, and not to look up one name.
            watching(folder / "git", {_TAGS: ""}) as opened_in_git,
        ):
            if context.repo.setup and not earlier:
                env = _env_of_setup(context, output, secrets=secrets)
                _run(workspace, "setup", context.repo.setup, output, env, of_target)
    except (WorkFailed, MustWait):
        undo_unfinished_setup(workspace)
        raise
    has_met_secrets = secrets and context.setup_secrets and not earlier
    altered = _clear_for_warm(workspace) if has_met_secrets and context.repo.warm else ()
    warm = _warm(workspace, output, of_target)
    left = snapshot.restore_snapshot(workspace)
    left = replace(left, altered=tuple(dict.fromkeys((*altered, *left.altered))))
    if left.altered:
        note = (
            f"setup changed {len(left.altered)} tracked file(s), such as {left.altered[0]!r}; that is undone"
        )
        output(f"treeyard: {note}\n".encode())
    before = earlier.manifest if earlier else None
    paths = _scrub(workspace, (*left.paths, *(before.paths if before else ())))
    manifest = Manifest(
        repo=context.name,
        key=key_of(context, files),
        commit=commit,
        built=time.time(),
        read=before.read if before else {path: files[path] for path in opened if path in files},
        read_whole=before.read_whole if before else folders_read_whole(files, opened),
        paths=paths,
        unignored=(*left.unignored, *(before.unignored if before else ())),
        home_paths=tuple(_home_contents(folder / "home")),
        downloads_since=downloads_since,
        builds=context.repo.warm is not None,
        warm=warm,
        tags=before.tags if before else tags.mark if _TAGS in opened_in_git else None,
    )
    basis = {p: files[p] for p in (files if context.repo.warm else manifest.read).keys() - set(left.altered)}
    Sources(files=basis, mtimes=read_mtimes(workspace.work, basis)).save(folder / SOURCES)
    manifest.save(folder / MANIFEST)
    return Template(folder, manifest)


@contextmanager
def resumed_workspace(context: RepoContext, task_id: str, guard: LeaseGuard) -> Iterator[Workspace]:
    """A task's workspace, cleared of anything that a killed `setup` left in it."""
    with task_workspace(context, task_id, guard) as workspace:
        undo_unfinished_setup(workspace)
        yield workspace


def undo_unfinished_setup(workspace: Workspace) -> None:
    """Take away what a `setup` that failed or was cut short did, lest it pass for the agent's work."""
    if snapshot.has_snapshot(workspace):
        for path in snapshot.restore_snapshot(workspace).paths:
            remove(workspace.context.home, workspace.work, path)
        throw_away(workspace.context.home, workspace.root / PRIVATE)
        snapshot.drop_snapshot(workspace)


def _prepare(workspace: Workspace, earlier: Template | None) -> float:
    """Give `setup` a HOME, TMPDIR and git directory of its own, since it may leave credentials in any."""
    context, folder = workspace.context, workspace.root / PRIVATE
    throw_away(context.home, folder)
    (folder / "home").mkdir(parents=True)
    _make_git_and_tmp(workspace)
    if earlier:
        copy(earlier.home, folder / "home", earlier.manifest.home_paths)
        return earlier.manifest.downloads_since
    for donor in shared_templates(context.home):
        since = donor.manifest.downloads_since
        fit = donor.manifest.repo == context.name and donor.intact and time.time() - since < DOWNLOADS_LIFE
        if fit and donor.pin(workspace):
            copy(donor.home, folder / "home", downloads_in(donor.home))
            return since
    return time.time()


def _make_git_and_tmp(workspace: Workspace) -> None:
    folder = workspace.root / PRIVATE
    (folder / "tmp").mkdir()
    copy(workspace.root, folder, ["git"])
    # Git reads again each file that is as new as the index, which would make an input of every file.
    later = time.time() + 2
    if os.path.lexists(folder / "git" / "index"):
        os.utime(folder / "git" / "index", (later, later), follow_symlinks=False)


def _clear_for_warm(workspace: Workspace) -> tuple[str, ...]:
    """`warm` builds the sources, which land unapproved. So it must not find a secret that `setup` wrote down.

    Returns the tracked files that were put back.
    """
    left = snapshot.restore_snapshot(workspace)
    _scrub(workspace, left.paths)
    _make_git_and_tmp(workspace)
    return left.altered


def _warm(workspace: Workspace, output: Output, of_target: bool) -> bool:
    """Code that does not build is for the gates to report, and for a task to mend."""
    if workspace.context.repo.warm is None:
        return False
    try:
        _run(workspace, "warm", workspace.context.repo.warm, output, {}, of_target)
    except (WorkFailed, MustWait) as failure:
        output(f"treeyard: {failure.message} Going on without it.\n".encode())
        return False
    return True


def _env_of_setup(context: RepoContext, output: Output, *, secrets: bool) -> dict[str, str]:
    withheld = () if secrets else context.setup_secrets
    if withheld:
        output(
            f"treeyard: setup runs without {', '.join(withheld)}, as nobody has approved this code\n".encode()
        )
    return _TRUST_INDEX | {name: value for name, value in context.setup_env.items() if name not in withheld}


def _run(
    workspace: Workspace, name: str, command: Command, output: Output, env: dict[str, str], of_target: bool
) -> None:
    context, tail = workspace.context, Excerpt(output, head=0, tail=6000)
    learns = of_target and context.settings.sandbox.is_filtered
    if learns:
        env = env | tracing_git(workspace.inside("tmp"))
    ended = workspace.run(
        "setup", argv_of(command), tail, timeout=context.repo.setup_timeout, env=env, internet=of_target
    )
    if learns:
        note_setup(context, ended.reached, take_traced_forges(workspace.root / PRIVATE / "tmp"))
    if ended.ok:
        return
    if disk_is_to_blame(context.settings, str(tail)):
        raise disk_full(name)
    how = (
        f"exited with status {ended.status}"
        if ended.cause == "exited"
        else f"was ended ({ended.limit or ended.cause})"
    )
    message = f"The {name} command `{shown(command)}` {how}."
    raise SetupFailed(
        message, f"{message}\n\n{tail}", tuple(one for one in ended.refused if one.can_be_allowed)
    )


def _scrub(workspace: Workspace, paths: tuple[str, ...]) -> tuple[str, ...]:
    """Remove credentials, and each file that holds a secret of `setup_env`. Returns the paths that remain."""
    context, folder = workspace.context, workspace.root / PRIVATE
    secrets = secrets_in(context.setup_env, "setup")
    for name in ("git", "tmp"):
        throw_away(context.home, folder / name)
    for path in CREDENTIALS:
        remove(context.home, folder / "home", path)
    for root, tops in ((folder / "home", _home_contents(folder / "home")), (workspace.work, paths)):
        for path in list(files_containing(root, tops, secrets)):
            delete(root, path)
    return tuple(sorted(path for path in set(paths) if os.path.lexists(workspace.work / path)))


def downloads_in(home: Path) -> list[str]:
    """The download caches that a HOME has."""
    found = []
    for path in DOWNLOADS:
        with suppress(OSError), open_folder(home, path):
            found.append(path)
    return found


def _home_contents(home: Path, folder: str = "") -> list[str]:
    found = []
    folders = names_in(home, folder, folders_only=True)
    for name in names_in(home, folder):
        path = os.path.join(folder, name)
        found += _home_contents(home, path) if path in _SHARED_IN_HOME and name in folders else [path]
    return found
