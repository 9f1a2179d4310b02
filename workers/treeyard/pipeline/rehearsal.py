"""Gating a task as the sweep would: on the very commit that is to land, in a clean workspace.

The sweep makes its own commit as ever, and looks for a pass of that. It finds this one only if the two commits,
their target, the gates and the way that they run are the same. So a wrong guess here costs only a second run.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from treeyard.base.faults import Fatal, MustWait, Transient
from treeyard.gates.landing_pass import record_pass
from treeyard.gates.links import links_made_to_leave
from treeyard.gates.log import GateLog
from treeyard.gates.protocol import GateRunner
from treeyard.gates.review import why_review
from treeyard.gates.run import Verdict, gate_commit
from treeyard.git.landed_commit import Committer
from treeyard.git.objects import PathChange
from treeyard.pipeline.attempt import Attempt


@dataclass(frozen=True)
class Rehearsal:
    verdict: Verdict
    dated: int
    """The date that the sweep must give its commit, for it to be the same one."""


def rehearse(
    attempt: Attempt, candidate: str, changes: Sequence[PathChange], gates: Sequence[GateRunner]
) -> Rehearsal | None:
    """None if the task is to be gated in its own workspace. The candidate has passed the built-in checks."""
    try:
        return (
            _rehearse(attempt, candidate, gates)
            if _would_land_as_it_is(attempt, candidate, changes)
            else None
        )
    except (Transient, MustWait, Fatal, OSError) as fault:
        # Such as an `acquire` hook with nothing left to give. The task's own workspace has all that it needs.
        attempt.log.note(f"It cannot be gated in a clean workspace just now: {str(fault).splitlines()[0]}")
        return None


def _would_land_as_it_is(attempt: Attempt, candidate: str, changes: Sequence[PathChange]) -> bool:
    context, onto = attempt.context, attempt.journal.onto
    # Only the sweep runs the commands of `sweep_gates`. They may need what others build, so all would run again.
    # Content in Git LFS stays in the quarantine until it has passed.
    # What is added to a pull request's branch is another commit than one on the target.
    if (
        context.repo.command_gates != context.repo.gates
        or attempt.large_files.met
        or attempt.journal.built_on
    ):
        return False
    if not attempt.claim.is_first_in_line() or context.mirror.fetch_target() != onto:
        return False
    # The operator's key signs nothing that still awaits their approval.
    if context.repo.commit.sign:
        privileged = attempt.privileged.why_review(attempt.claim.contract, changes)
        links = links_made_to_leave(attempt.quarantine.git, onto, candidate, changes)
        if why_review(context.repo, attempt.claim.contract, changes, links, privileged):
            return False
    # The sweep gives `setup` its secrets once such a change is approved, so that run is another than this.
    return not attempt.privileged.in_setup(attempt.claim.contract, changes)


def _rehearse(attempt: Attempt, candidate: str, gates: Sequence[GateRunner]) -> Rehearsal | None:
    context, claim, onto = attempt.context, attempt.claim, attempt.journal.onto
    assert claim.task.updated_at
    dated = int(claim.task.updated_at.timestamp())
    handed_over = {"candidate": candidate, "gates": [gate.name for gate in gates], "leaks": 0, "dated": dated}
    task = claim.task.model_copy(update=handed_over)
    (commit,) = Committer(context.mirror).stack(attempt.quarantine.git, onto, [task])
    if commit is None:
        return None
    attempt.quarantine.copy_to_mirror(commit, onto)
    attempt.log.note(
        f"It is first in line, so the gates run in a clean workspace on {commit[:10]}, as it would land."
    )
    with GateLog(attempt.log, "workspace", commit, onto, [claim.task.id]) as logs:
        verdict = gate_commit(context, claim.store, attempt.workspace.guard, commit, onto, gates, logs)
        logs.conclude(None if verdict.green else verdict.summary, verdict.gate)
    if verdict.green:
        record_pass(claim.store, context, commit, gates, onto)
    return Rehearsal(verdict, dated)
