"""Getting hold of a task's workspace for a person, and making it fit to be edited."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from treeyard.agents import Outcome
from treeyard.base.boot import this_boot
from treeyard.base.lease_guard import LeaseGuard
from treeyard.base.locks import Lock, try_lock, wait_for_lock
from treeyard.git.task_branches import fetch_branches
from treeyard.pipeline.conflicts import note_conflicts
from treeyard.pipeline.journal import JOURNAL, AgentRun, Journal
from treeyard.pipeline.provision import follow_repo
from treeyard.pipeline.submission import unpack
from treeyard.templates.install import undo_unfinished_setup
from treeyard.workspace import RepoContext, Workspace
from treeyard.workspace.checkout import check_out, mark_unchanged
from treeyard.workspace.collect import Collector
from treeyard.workspace.lifecycle import PATIENCE_SECONDS, SHELL, held, set_aside, shell_in
from treeyard.workspace.workspace import RECORD
from treeyard_queue import Task, TreeyardError
from treeyard_queue.next_steps import next_steps
from treeyard_queue.store import Store


@contextmanager
def visiting(context: RepoContext, task_id: str, guard: LeaseGuard) -> Iterator[Workspace]:
    """While it is held, no worker enters the workspace, and maintenance takes nothing from it."""
    root = context.home.workspaces / task_id
    lock = _lock(context, task_id, guard)
    lock.write(f"{os.getpid()} {SHELL}")
    with held(context, root, guard, lock) as workspace:
        try:
            yield workspace
        finally:
            with suppress(FileNotFoundError):
                os.utime(root / RECORD)


def _lock(context: RepoContext, task_id: str, guard: LeaseGuard) -> Lock:
    home, root = context.home, context.home.workspaces / task_id
    if lock := try_lock(home, root):
        return lock
    if pid := shell_in(home, root):
        raise TreeyardError(
            "in_use", f"{task_id} has a shell open already, in process {pid}. Leave that first."
        )
    if lock := wait_for_lock(home, root, guard, PATIENCE_SECONDS):
        return lock
    message = f"A worker or maintenance is still using the workspace of {task_id}. Try again in a moment."
    raise TreeyardError("in_use", message)


def finish_what_was_left(workspace: Workspace, task: Task, journal: Journal) -> None:
    """Do now what the next attempt would do first, when it could not tell a person's edits from the leavings."""
    collector = Collector(workspace, task.branch, task.title)
    follow_repo(workspace, journal)
    undo_unfinished_setup(workspace)
    collector.tidy(journal.onto)
    if journal.moving:
        journal.conflicts = collector.move(journal.onto, *journal.moving)
        note_conflicts(workspace, journal)
        journal.moving, journal.unflushed_in = None, this_boot()
        journal.save(workspace.root / JOURNAL)


def rebuild(workspace: Workspace, task: Task, store: Store) -> Journal:
    """A new workspace, to which `finish_what_was_left` brings the candidate, or else what was submitted."""
    mirror = workspace.context.mirror
    journal = Journal(
        onto=mirror.fetch_target(), rebases=-1, unflushed_in=this_boot(), submission=task.submission
    )
    if task.candidate and task.base:
        journal.candidates = [task.candidate]
        if mirror.fetch_candidate(task.id, task.candidate):
            journal.moving = task.base, task.candidate
        elif task.head and (head := fetch_branches(mirror, [task.id]).get(task.id)):
            journal.onto, journal.built_on, journal.built_on_record = (
                mirror.fetch_target(),
                head,
                task.built_on,
            )
            journal.moving = mirror.git("merge-base", journal.onto, head).text, head
        if journal.moving and task.state in ("review", "merging", "proposed"):
            journal.run = AgentRun(id="", round=task.round, outcome=Outcome("done"))
    if not (journal.moving or task.commit_message):
        raise no_work(task)
    if workspace.exists:
        set_aside(workspace)
    check_out(workspace, journal.onto, task.branch, task.acceptance)
    if not journal.moving:
        submitted = unpack(workspace, store, task, journal.onto)
        journal.moving = submitted.base, submitted.tip
    unread = mark_unchanged(workspace, workspace.pristine)
    Collector(workspace, task.branch, task.title).note_unread_files(unread)
    journal.save(workspace.root / JOURNAL)
    return journal


def no_work(task: Task) -> TreeyardError:
    """For a task that has no workspace to be found, and nothing to make one from."""
    submit = f"To do it yourself, commit in your own clone and run `treeyard submit --id {task.id}`."
    if task.state in ("landed", "published"):
        place = f"was published as the branch {task.branch}" if task.state == "published" else "has landed"
        message = f"{task.id} {place}, and its workspace is gone. Its commit is {task.commit}."
        return TreeyardError("too_late", message)
    if task.contract is None:
        return TreeyardError("expired", f"{task.id} ended long ago; only its outcome is kept.")
    if task.state == "done":
        return TreeyardError("no_work", f"{task.id} is done, and no work of it is kept.")
    if task.reason and task.reason.code == "dependency_failed":
        steps = "".join(f" See `{step.command}`." for step in next_steps(task))
        return TreeyardError("no_work", f"{task.id} has no work. {task.reason.message}{steps}")
    if task.contract.ask:
        return TreeyardError("no_work", f"{task.id} is a question, and has no workspace.")
    if not task.ended:
        return TreeyardError("no_work", f"No work on {task.id} has begun yet. {submit}")
    again = f"`treeyard retry {task.id}` starts it afresh. " * bool(task.agent)
    return TreeyardError(
        "no_work", f"{task.id} has no workspace, and no work that passed its gates. {again}{submit}"
    )


def elsewhere(task: Task, command: str, *otherwise: str) -> TreeyardError:
    where = f"The workspace of {task.id} is on host {task.host}. Run `treeyard {command} {task.id}` there."
    return TreeyardError("other_host", " ".join([where, *otherwise]), host=task.host)


def patch_advice(task: Task) -> str:
    """A change is collected for the gates, so a task that never reached them has no diff."""
    if "gates" not in task.timings:
        return f"Or do it in your own clone, and run `treeyard submit --id {task.id}`."
    return (
        f"Or, in your own clone, `treeyard diff --raw {task.id} | git apply --3way` applies its change as last "
        f"collected, less binary files, and `treeyard submit --id {task.id}` sends your commits back."
    )
