"""Removing a worktree, but never work that exists nowhere else."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from treeyard.base.locks import hold
from treeyard.base.tree import delete, names_in
from treeyard.disk.processes import Occupant, occupants
from treeyard.ecosystems.reconstructible import find_ignored
from treeyard.personal import hooks
from treeyard.personal.background import start_background_maintenance
from treeyard.personal.config import Ask, ProjectConfig, UserSettings
from treeyard.personal.registry import Worktree
from treeyard.personal.unsaved import doomed_branch, has_own_commits, unsaved_work
from treeyard.personal.unsaved_files import Unsaved
from treeyard_queue.errors import TreeyardError

_GRACE = 5


@dataclass(frozen=True)
class RemoveRequest:
    discard: bool = False
    dry_run: bool = False
    kill: bool = False
    config: Path | None = None


@dataclass(frozen=True)
class Removed:
    path: Path
    deleted_branch: str | None
    discarded: list[Unsaved]
    processes: list[Occupant]
    ended: list[int]

    def lines(self, *, dry_run: bool) -> Iterator[str]:
        branch = f" and the branch {self.deleted_branch}" if self.deleted_branch else ""
        yield f"{'Would remove' if dry_run else 'Removed'} {self.path}{branch}"
        for each in self.discarded:
            yield f"  {'would discard' if dry_run else 'discarded'} {each.kind}: {each.item}"
        for occupant in self.processes:
            fate = "was ended" if occupant.pid in self.ended else "is still rooted there"
            yield f"  process {occupant.pid} ({occupant.name}) {fate}"


def remove(
    worktree: Worktree,
    how: RemoveRequest,
    user: UserSettings,
    say: Callable[[str], None],
    ask: Ask | None = None,
) -> Removed:
    path, config = worktree.path, worktree.config(user, how.config)
    _refuse_if_not_ours(worktree)
    with hold(worktree.checkout.lock_file):
        unsaved = _unsaved(worktree, config, how)
        if _needs_trust(worktree, config):
            config = config.asking(worktree.project, None if how.dry_run else ask)
        if _needs_trust(worktree, config):
            _refuse_to_leak(worktree, config, how, say)
        rooted = occupants([path])[path]
        if how.dry_run:
            return Removed(path, doomed_branch(worktree), unsaved, rooted, [])
        if ended := _end(rooted) if how.kill else []:
            # A program may save its work as it ends.
            unsaved = _unsaved(worktree, config, how)
        if hooks.is_pending(worktree) or (config.hooks.release and not worktree.record.acquire_skipped):
            _release(worktree, config, how, user, say)
            unsaved = _unsaved_after_release(worktree, config, how, say)
        return Removed(path, _delete(worktree, config, how), unsaved, rooted, ended)


def _needs_trust(worktree: Worktree, config: ProjectConfig) -> bool:
    """A pending release was trusted when it was written down."""
    wanted = "release" in config.commands and not worktree.record.acquire_skipped
    return wanted and not config.trusted and not hooks.is_pending(worktree)


def _refuse_to_leak(
    worktree: Worktree, config: ProjectConfig, how: RemoveRequest, say: Callable[[str], None]
) -> None:
    """The first release ran `acquire` without asking, and wrote down no pending release."""
    record = worktree.record
    if (record.acquired or (record.asked is None and not record.adopted)) and not how.discard:
        raise TreeyardError(
            "untrusted_config",
            f"{worktree.path} may hold something that only the release hook frees. {config.distrust} "
            "Or pass --discard to go without the hook.",
        )
    say(f"Not run: release. {config.distrust}")


def _refuse_if_not_ours(worktree: Worktree) -> None:
    path = worktree.path
    if (worktree.checkout.git_dir / "locked").exists():
        raise TreeyardError("locked", f"{path} is locked. First run `git worktree unlock`.")
    if path.exists() and not worktree.checkout.intact:
        raise TreeyardError(
            "not_a_worktree",
            f"The .git file in {path} is missing or leads elsewhere, so this may be another folder. "
            f"If it is the workspace, run `git worktree repair` in {worktree.project.main}.",
        )


def _unsaved(worktree: Worktree, config: ProjectConfig, how: RemoveRequest) -> list[Unsaved]:
    found = unsaved_work(worktree, config.listed)
    if found and not how.discard:
        items = "".join(f"\n  {each.kind}: {each.item}" for each in found)
        raise TreeyardError(
            "unsaved_work",
            f"{worktree.path} holds work that exists nowhere else. Save it, or pass --discard.{items}",
            items=[asdict(each) for each in found],
        )
    return found


def _release(
    worktree: Worktree,
    config: ProjectConfig,
    how: RemoveRequest,
    user: UserSettings,
    say: Callable[[str], None],
) -> None:
    try:
        hooks.release(worktree, config)
    except TreeyardError as error:
        if not how.discard:
            message = f"{error.message}\nNothing was removed. Mend it and try again, or pass --discard."
            raise TreeyardError(error.code, message) from error
        say(f"{error.message}\nUpkeep will try it again, and so does `treeyard workspace gc`.")
        start_background_maintenance(user)


def _unsaved_after_release(
    worktree: Worktree, config: ProjectConfig, how: RemoveRequest, say: Callable[[str], None]
) -> list[Unsaved]:
    """An agent may have saved a file meanwhile. The workspace then stays, so it needs its resource back."""
    try:
        return _unsaved(worktree, config, how)
    except TreeyardError:
        if config.hooks.acquire and not worktree.record.adopted:
            say("New work appeared while the release hook ran, so the acquire hook runs again.")
            try:
                hooks.acquire(worktree, config).save()
            except TreeyardError as error:
                say(error.message)
        else:
            say("New work appeared while the release hook ran. What it released is gone.")
        raise


def _end(rooted: list[Occupant]) -> list[int]:
    """Spares the shell or agent that is running this very command."""
    callers = {parent.pid for parent in psutil.Process().parents()}
    asked = []
    for occupant in (each for each in rooted if each.pid not in callers):
        with suppress(psutil.Error):
            process = psutil.Process(occupant.pid)
            if process.create_time() == occupant.started:
                process.terminate()
                asked.append(process)
    for _ in range(_GRACE * 10):
        # A zombie has ended, but is there until its parent notices.
        if not any(_runs(process) for process in psutil.wait_procs(asked, timeout=0.1)[1]):
            break
    for process in filter(_runs, asked):
        with suppress(psutil.Error):
            process.kill()
    return [process.pid for process in asked]


def _runs(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _delete(worktree: Worktree, config: ProjectConfig, how: RemoveRequest) -> str | None:
    project, checkout, branch = worktree.project, worktree.checkout, doomed_branch(worktree)
    if checkout.intact:
        # Git gives up at a read-only folder, and forgets the worktree all the same. Ignored paths go
        # first, so that a removal cut short does not leave them looking like untracked work.
        for path in (*find_ignored(checkout.git, config.listed).outputs, *names_in(checkout.path)):
            if path != ".git":
                delete(checkout.path, path)
    with project.alone():
        project.git("worktree", "remove", "--force", checkout.path)
        # Since the check, another `remove` may have deleted the only other branch with these commits.
        if branch and not how.discard and has_own_commits(project, branch):
            return None
        if branch:
            project.git("branch", "-q", "-D", branch)
    return branch
