"""Keeping a workspace's submodules at the commits that its pointers name, and refusing edits inside them.

Git records a submodule as the commit that is checked out in it. So each is put at the right commit before the
work is collected, or a task would drop a pointer that it staged, or undo one that the target has moved.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from treeyard.base.faults import WorkFailed
from treeyard.base.stored import Stored
from treeyard.git.objects import Listing, list_files, read_objects
from treeyard.git.submodule_store import SubmoduleStore
from treeyard.git.submodules import Submodule, gitlinks, submodules_at, submodules_of, with_submodule_files
from treeyard.workspace.large_files import fetch_large_files, fill_large_files, has_large_files
from treeyard.workspace.submodule_steps import Found, Placed, Steps
from treeyard.workspace.workspace import Workspace

RECORD = "submodules.json"
_LISTED = 20


class SubmoduleRecord(Stored):
    modules: tuple[Placed, ...] = ()


def fill_submodules(workspace: Workspace, commit: str, files: Listing) -> Listing:
    """In a fresh checkout of `commit`, which has `files`. Returns all that the worktree then holds."""
    mirror = workspace.context.mirror
    if modules := submodules_at(mirror, mirror.git, commit, files):
        placed = [Placed.of(module) for module in modules]
        Steps(workspace, placed).fill_fresh()
        for module in modules:
            if module.store and (own := module.files) and has_large_files(workspace.work / module.path, own):
                remote = module.store.large_files(module.trusted)
                fill_large_files(workspace, remote, module.commit, own, module.path, module.git_dir, only=own)
        SubmoduleRecord(modules=tuple(map(_filled, placed))).save(workspace.root / RECORD)
    return with_submodule_files(files, modules)


@dataclass(frozen=True)
class Submodules:
    """Those of a task's workspace. Where there are none, no method starts a process."""

    workspace: Workspace
    onto: str
    """The commit of the target that the work is on."""

    def before_collecting(self) -> None:
        """Raises `WorkFailed` if one holds work, which stays where it is."""
        if not (placed := self._placed()):
            return
        found, staged = Steps(self.workspace, placed).inspect(placed)
        pointers = {}
        for module in placed:
            seen = found[module.path]
            if not (module.parent or seen.gone) and (staged is None or module.path in staged):
                moved = seen.head and seen.head != module.commit
                pointers[module.path] = seen.head if moved else (staged or {}).get(module.path, module.commit)
        self._refuse_work_inside(placed, found, pointers)
        wanted = self._wanted(pointers)
        if unknown := [module for module in wanted if not module.trusted]:
            raise WorkFailed(
                "submodule_edited",
                f"The new commit of submodule {unknown[0].parent} brings in another, {unknown[0].path}. Only "
                "submodules that the target has are fetched, so a person has to make this change.",
            )
        self._arrange(wanted, pointers, found)

    def before_moving(self, files: Listing) -> None:
        """Fetch those of `onto`, which has `files`, and clear away those that it lacks. They hold no work."""
        wanted = submodules_of(self.workspace.context.mirror, gitlinks(files), self.onto)
        kept = {module.path for module in wanted if not module.parent}
        if (placed := self._placed()) or wanted:
            self._remove(placed, [module for module in placed if _outermost(module, placed) not in kept])

    def follow_index(self) -> None:
        """After Treeyard's own git has changed the index."""
        if self._file.exists():
            _, staged = Steps(self.workspace, self._placed()).inspect([])
            self._arrange(self._wanted(staged or {}), staged or {}, {})

    def tidy(self, mark: str) -> None:
        if placed := self._placed():
            Steps(self.workspace, placed).run(placed, "tidy", mark)

    def is_published(self, path: str, commit: str) -> bool:
        """Whether a change may move the pointer at `path` there."""
        store = self._stores().get(path)
        return bool(store and store.is_published(commit))

    @property
    def _file(self) -> Path:
        return self.workspace.root / RECORD

    def _placed(self) -> Sequence[Placed]:
        """Finishes a checkout that was cut short."""
        placed = (SubmoduleRecord.load(self._file) or SubmoduleRecord()).modules
        if pending := [module for module in placed if module.pending]:
            Steps(self.workspace, placed).run(pending, "fill")
            placed = tuple(_filled(module) if module.pending else module for module in placed)
            SubmoduleRecord(modules=placed).save(self._file)
        return placed

    def _wanted(self, pointers: Mapping[str, str]) -> list[Submodule]:
        """The target's submodules, at these commits. A gitlink that the target lacks is for the checks to refuse."""
        mirror = self.workspace.context.mirror
        on_target = gitlinks(list_files(mirror.git, self.onto))
        return submodules_of(
            mirror, {path: pointers.get(path, on_target[path]) for path in on_target}, self.onto
        )

    def _stores(self) -> dict[str, SubmoduleStore | None]:
        return {module.path: module.store for module in self._wanted({})}

    def _arrange(
        self, wanted: list[Submodule], pointers: Mapping[str, str], found: Mapping[str, Found]
    ) -> None:
        """One that the task deleted stays on record, so that it is still looked at if the task brings it back."""
        placed, new = self._placed(), [Placed.of(module) for module in wanted]
        paths, before = {module.path for module in new}, {module.path: module for module in placed}
        self._remove(placed, [module for module in placed if module.path not in paths])
        arranged = []
        for module, full in zip(new, wanted, strict=True):
            old, seen = before.get(module.path), found.get(module.path)
            was = old.was if old else ""
            if seen:
                was = "" if seen.empty else seen.head or (old.commit if old else "")
            sound = (not seen or seen.head == was) and old == module.model_copy(
                update={"was": old and old.was}
            )
            if not full.store or _outermost(module, new) not in pointers:
                arranged.append(module)
            elif sound and was == module.commit:
                arranged.append(_filled(module))
            else:
                fetch_large_files(full.store.large_files(full.trusted), full.commit, full.files or {})
                arranged.append(module.model_copy(update={"was": was, "pending": True}))
        SubmoduleRecord(modules=tuple(arranged)).save(self._file)
        self._placed()

    def _remove(self, placed: Sequence[Placed], leaving: Sequence[Placed]) -> None:
        # The folder of one that the task deleted may by now be an ordinary one.
        if filled := [module for module in leaving if module.was]:
            Steps(self.workspace, placed).run(filled, "remove")
        SubmoduleRecord(modules=tuple(m for m in placed if m not in leaving)).save(self._file)

    def _refuse_work_inside(
        self, placed: Sequence[Placed], found: Mapping[str, Found], pointers: Mapping[str, str]
    ) -> None:
        faults, paths = [], {module.path for module in placed}
        for module in placed:
            seen, outer = found[module.path], found.get(module.parent)
            edits = [os.path.normpath(f"{module.path}/{name}") for name in seen.edits]
            faults += [f"{path} is edited, added or deleted" for path in edits if path not in paths]
            at = pointers.get(module.path) or seen.head or module.commit
            # Where a submodule has moved, those inside it are put wherever its new commit has them.
            stayed = outer and outer.head == next(m.commit for m in placed if m.path == module.parent)
            if stayed and (seen.gone or at != module.commit):
                faults.append(f"{module.path} is moved or deleted, which is a change to {module.parent}")
            elif at != module.commit or seen.branches:
                faults += self._unpublished(module, at, seen.branches)
        if faults:
            shown = [fault if fault.isprintable() else ascii(fault) for fault in faults[:_LISTED]]
            listing = "\n".join(shown + [f"and {len(faults) - _LISTED:,} more"] * (len(faults) > _LISTED))
            raise WorkFailed(
                "submodule_edited",
                f"The change has work inside a submodule, which cannot land from here: {shown[0]}.",
                f"A submodule is another repository, and work inside one cannot land from here:\n{listing}\n\n"
                "Undo it, and make the change outside the submodule, or else say that it cannot be done. "
                f"`git checkout {self.onto[:12]} -- PATH && git submodule update --force --recursive` puts a "
                "submodule back; delete any new file or branch in it yourself. You may move a submodule to a "
                "commit that its remote has on a branch or tag.",
            )

    def _unpublished(self, module: Placed, at: str, branches: Mapping[str, str]) -> list[str]:
        store = self._stores().get(module.path)
        if store is None:
            return [f"{module.path} is moved, but is not fetched here"] * (at != module.commit)
        moved, tips = not store.has(at), list(branches.values())
        away = store.refresh() if moved or None in read_objects(store.git, tips) else None
        why = f" (it could not be asked: {away.splitlines()[0]})" if away else ""
        known = zip(branches, read_objects(store.git, tips), strict=True)
        faults = [f"branch {name} of {module.path} has commits" for name, text in known if text is None]
        if moved and not store.is_published(at):
            faults.insert(0, f"{module.path} is at {at[:10]}, a commit")
        return [f"{fault} that its remote does not have{why}" for fault in faults]


def _filled(module: Placed) -> Placed:
    return module.model_copy(update={"was": module.commit if module.store else "", "pending": False})


def _outermost(module: Placed, placed: Sequence[Placed]) -> str:
    return next(other.path for other in placed if f"{module.path}/".startswith(f"{other.path}/"))
