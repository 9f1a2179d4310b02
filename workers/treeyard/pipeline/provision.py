"""The first stage: a workspace that holds the task's work so far, on the right commit of the target."""

import re

from treeyard.agents import Outcome
from treeyard.base.boot import this_boot
from treeyard.base.faults import Fatal, MustWait, WorkFailed
from treeyard.gates.diagnosis import advice
from treeyard.git.globs import Globs
from treeyard.git.landed import Landed
from treeyard.git.merge import CONFLICT_NOTICE
from treeyard.git.submodule_store import share_stores
from treeyard.pipeline.attempt import Attempt
from treeyard.pipeline.branch import take_in_branch
from treeyard.pipeline.conflicts import note_conflicts
from treeyard.pipeline.journal import JOURNAL, AgentRun, Journal, current_journal
from treeyard.pipeline.no_agent import require_no_conflicts
from treeyard.pipeline.submission import check_authorship, unpack
from treeyard.templates.install import refused_in
from treeyard.templates.seed import seed
from treeyard.workspace import Workspace
from treeyard.workspace.checkout import check_out, mark_unchanged
from treeyard.workspace.lifecycle import set_aside
from treeyard.workspace.resources import acquire
from treeyard.workspace.workspace import RECORD, WorkspaceRecord
from treeyard_queue.errors import LeaseLost

_LONGEST_WAIT = 600
_NETWORK_TROUBLE = re.compile(
    r"ECONNRESET|ECONNREFUSED|ETIMEDOUT|EAI_AGAIN|ENOTFOUND|\bE(429|50[234])\b|Too Many Requests|Bad Gateway"
    r"|Service Unavailable|Gateway Time-?out|name resolution|(could not|couldn't) resolve host|dns error"
    r"|connection (reset|refused|timed out)|(read|operation|request) timed out|i/o timeout|spurious network",
    re.IGNORECASE,
)


def provision(attempt: Attempt) -> None:
    claim, workspace = attempt.claim, attempt.workspace
    if claim.contract.budget_usd and not claim.no_agent and not attempt.agent.reports_cost:
        raise Fatal("budget", f"Agent {claim.task.agent} reports no cost, so budget_usd could not be kept.")
    Globs(claim.contract.allow)  # One that cannot be used fails the task before an agent is paid.
    fresh = current_journal(workspace.root, claim.task) is None
    if fresh:
        _start(attempt)
    else:
        follow_repo(workspace, attempt.journal)
        if claim.no_agent:
            # Now, since a rebase would first commit the files as they are.
            require_no_conflicts(attempt)
    acquire(workspace)
    check_authorship(workspace, claim.task)
    pristine = workspace.pristine
    # Before any other command where it can be, since a warm build's timestamps fit only untouched files.
    seeding = _seed(attempt) if fresh else None
    attempt.collector.note_unread_files(mark_unchanged(workspace, pristine))
    take_in_branch(attempt, _move)
    _move(attempt)
    claim.progress(workspace=str(workspace.work), seeding=seeding or _seed(attempt))


def _start(attempt: Attempt) -> None:
    """Check out the target, to be given the task's candidate if another host made one."""
    claim, workspace, mirror = attempt.claim, attempt.workspace, attempt.context.mirror
    task = claim.task
    journal = Journal(onto=mirror.fetch_target(), rebases=claim.rebases, unflushed_in=this_boot())
    journal.submission = task.submission
    if commit := Landed(mirror, journal.onto).commit_of(task):
        attempt.log.note(f"The target has this task already, as {commit[:10]}.")
        attempt.log.flush()
        claim.found_landed(commit)
        raise LeaseLost("lease_lost", "The task has ended.")
    if task.candidate and task.base:
        journal.candidates = [task.candidate]
        if mirror.fetch_candidate(task.id, task.candidate):
            journal.moving, journal.heard = (task.base, task.candidate), claim.candidate_heard
            if claim.candidate_round == task.round:
                journal.run = AgentRun(id="", round=task.round, outcome=Outcome("done"))
        elif task.candidate != task.pushed_candidate:
            attempt.log.note("Its candidate is gone from the remote, so its work starts afresh.")
    if workspace.exists:
        kept = set_aside(workspace)
        attempt.log.note(
            f"The workspace here was out of date, another contract's, or cut off by a reboot. It is kept at {kept}."
        )
    check_out(workspace, journal.onto, task.branch, task.acceptance)
    if task.submission and not journal.moving:
        submitted = unpack(workspace, claim.store, task, journal.onto)
        journal.moving, journal.heard = (submitted.base, submitted.tip), claim.submitted_heard
        claim.progress(author=submitted.authorship.author, commit_message=submitted.authorship.message)
    claim.progress(workspace=str(workspace.work))
    journal.blank = not journal.moving
    attempt.journal = journal
    attempt.save()


def follow_repo(workspace: Workspace, journal: Journal) -> None:
    """A repo whose `url` or `branch` was edited has a new mirror. The work borrows from the old one until it moves."""
    mirror, link = workspace.context.mirror, workspace.root / "objects"
    old = workspace.context.home.mirrors / link.readlink().parent.name
    if link.readlink() == mirror.objects:
        return
    if old != mirror.path:
        record = WorkspaceRecord.load(workspace.root / RECORD)
        assert record
        mirror.fetch_target()
        for commit in {record.commit, journal.onto, *(journal.moving or ()), *journal.candidates}:
            # A candidate that was never swept is in the workspace alone.
            mirror.git.attempt(
                "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--update-shallow", old, commit
            )
        share_stores(old, mirror)
        journal.rebases = -1
        journal.save(workspace.root / JOURNAL)
    draft = link.with_name("objects.new")
    draft.unlink(missing_ok=True)
    draft.symlink_to(mirror.objects)
    draft.replace(link)


def _move(attempt: Attempt) -> None:
    journal = attempt.journal
    if journal.rebases < attempt.claim.rebases and not journal.moving:
        tip = attempt.context.mirror.fetch_target()
        if tip != journal.onto:
            try:
                journal.moving = journal.onto, attempt.collector.collect(journal.onto)
                journal.onto = tip
            except WorkFailed as error:
                attempt.log.note(f"The work stays on {journal.onto[:10]}. {error.message}")
        journal.rebases = attempt.claim.rebases
        attempt.save()
    if journal.moving:
        journal.conflicts = attempt.collector.move(journal.onto, *journal.moving)
        note_conflicts(attempt.workspace, journal)
        journal.moving, journal.unflushed_in = None, this_boot()
        _skip_needless_round(attempt)
        attempt.save()
        attempt.log.note(f"Rebased onto {journal.onto[:10]}. Paths in conflict: {len(journal.conflicts)}.")


def _skip_needless_round(attempt: Attempt) -> None:
    """The sweep granted this round for a conflict. If the rebase has found none, the agent has nothing to do."""
    journal, claim = attempt.journal, attempt.claim
    for_conflict = (claim.feedback or "").partition("\n")[0].endswith(CONFLICT_NOTICE)
    if for_conflict and not journal.conflicts and not (journal.run and journal.run.round == claim.task.round):
        memory = journal.run.outcome.memory if journal.run else {}
        journal.run = AgentRun(id="", round=claim.task.round, outcome=Outcome("done", memory=memory))


def _seed(attempt: Attempt) -> str:
    try:
        seeding = seed(attempt.workspace, attempt.journal.onto, attempt.log.writer("setup"), trusted=True)
    except WorkFailed as error:
        if attempt.claim.contract.fixes_target:
            return "none: setup fails on the target, which this task is to mend"
        raise _setup_fault(attempt, error) from error
    attempt.claim.store.count("seedings", method=seeding.method)
    return f"{seeding.method}: {seeding.why}"


def _setup_fault(attempt: Attempt, error: WorkFailed) -> Fatal | MustWait:
    """A registry that is away for a while must not fail a night's queue, one task after another."""
    message = f"On the target, before any change: {error.feedback[-3000:]}"
    wait = min(2**attempt.claim.task.attempt, _LONGEST_WAIT)
    if refused_in(error):
        return MustWait("host_refused", f"{message}Apply that with `treeyard up --detach`.", wait)
    online = attempt.context.settings.sandbox.network != "none"
    if online and _NETWORK_TROUBLE.search(error.feedback[-3000:]):
        return MustWait(error.code, message, wait)
    return Fatal(error.code, "\n".join([message.rstrip(), *advice(attempt.context, error.feedback)]))
