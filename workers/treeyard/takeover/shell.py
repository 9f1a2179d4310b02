"""A person's shell, or one command, in a task's sandbox."""

import math
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from treeyard.base.faults import Stopped, WorkFailed
from treeyard.base.lease_guard import LeaseGuard
from treeyard.pipeline.journal import Journal, current_journal, flush_kept
from treeyard.takeover.console import console, errors, handling
from treeyard.takeover.snapshot import snapshot
from treeyard.takeover.visit import elsewhere, finish_what_was_left, no_work, patch_advice, rebuild, visiting
from treeyard.templates.seed import seed
from treeyard.workspace import RepoContext, Workspace
from treeyard.workspace.resources import acquire
from treeyard.workspace.workspace import EDITED
from treeyard_queue import Task, TreeyardError
from treeyard_queue.by_hand import keep_on_host, let_go
from treeyard_queue.store import Store

# No start-up file is read: the agent's code has run with this HOME.
_SHELL = r"""
if command -v bash >/dev/null; then PS1="($0) \w\\$ " exec bash --noprofile --norc; fi
PS1="($0) \$ " exec sh
"""
_ENV = {"TERM": "xterm-256color"}
Note = Callable[[str], None]


@dataclass(frozen=True)
class Visit:
    status: int
    edited: bool


def run_shell(
    context: RepoContext, store: Store, task: Task, command: Sequence[str], note: Note, *, here: bool = False
) -> Visit:
    """`here` rebuilds the workspace on this host, though another has one."""
    _refuse_if_out_of_reach(context, task, here)
    context.sandbox.check()
    guard = LeaseGuard()
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:
                stack.enter_context(handling(number, guard.stop.set))
        with suppress(Stopped):
            workspace = stack.enter_context(visiting(context, task.id, guard))
            # A worker may have had its turn while we waited for the workspace.
            task = store.tasks([task.id])[task.id]
            _refuse_if_out_of_reach(context, task, here)
            return _visit(workspace, store, task, command, note)
    return Visit(128 + signal.SIGTERM, edited=False)


def _refuse_if_out_of_reach(context: RepoContext, task: Task, here: bool) -> None:
    if task.state == "running":
        raise TreeyardError(
            "in_use",
            f"{task.id} is running. `treeyard cancel {task.id}` stops it and keeps its files for your shell. "
            f"`treeyard checkout {task.id}` copies them and lets it go on.",
        )
    can_rebuild = bool(task.candidate or task.commit_message)
    if task.workspace and task.host != context.home.host and not (here and can_rebuild):
        source = "its last candidate" if task.candidate else "the commits that were submitted"
        option = f"Or add --rebuild, to make one here from {source}, without any later work."
        raise elsewhere(task, "shell", option if can_rebuild else patch_advice(task))


def _visit(workspace: Workspace, store: Store, task: Task, command: Sequence[str], note: Note) -> Visit:
    if not (journal := current_journal(workspace.root, task)):
        if task.state in ("landed", "published"):
            raise no_work(task)
        journal = rebuild(workspace, task, store)
        note(f"Made a new workspace from {'its candidate' if task.candidate else 'the submitted commits'}.")
    finish_what_was_left(workspace, task, journal)
    acquire(workspace)
    before = _seed(workspace, task, journal, note)
    flush_kept(workspace.root)
    # Both come before the first edit, since this process may be killed at any time after it.
    mark = workspace.root / EDITED
    was_held = keep_on_host(store, task, workspace.context.home.host, str(workspace.work))
    was_edited = mark.exists()
    mark.touch()
    if not command:
        note(f"You are in the workspace of {task.id}. What you change is kept. Leave with `exit`.")
    status = _run(workspace, command or ("sh", "-c", _SHELL, task.id))
    after = None
    with suppress(WorkFailed), snapshot(workspace, task, journal.onto) as now:
        after = now.commit
    if after is None or after != before:
        return Visit(status, edited=True)
    if not was_edited:
        mark.unlink()
    if not was_held:
        let_go(store, task)
    return Visit(status, edited=False)


def _seed(workspace: Workspace, task: Task, journal: Journal, note: Note) -> str | None:
    """Give the files the dependencies that a gate would. Returns their snapshot, if git can take them."""
    commit = None
    try:
        with snapshot(workspace, task, journal.onto) as now:
            commit = now.commit
            seed(workspace, commit, errors(), trusted=False, git=now.quarantine.git, target=journal.onto)
    except WorkFailed as failure:
        # Mending that may be what the person came for.
        note(f"{failure.message}\nDependencies may be missing or out of date.")
        if commit is None:
            with suppress(WorkFailed):
                seed(workspace, journal.onto, errors(), trusted=True)
    return commit


def _run(workspace: Workspace, command: Sequence[str]) -> int:
    try:
        with console() as joined:
            argv, streams = (*joined.prefix, *command), joined.streams
            ended = workspace.run("gate", argv, joined.errors, timeout=math.inf, env=_ENV, streams=streams)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return ended.status
