"""The third stage: collect the work, check it, and run the repo's gates on it."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NoReturn

from treeyard.base.faults import MustWait, Transient, WorkFailed
from treeyard.base.masking import mask
from treeyard.disk.meter import DiskLimit
from treeyard.gates.checks import check_change
from treeyard.gates.log import GateLog
from treeyard.gates.protocol import AnyGate, GateRunner
from treeyard.gates.run import Verdict, commands_among, gate_commit, gates_of, run_gates
from treeyard.gates.target import Trust, reason_for, target_failure
from treeyard.git.objects import PathChange, changes_between
from treeyard.git.patch import bounded_patch
from treeyard.git.task_branches import unpushed
from treeyard.pipeline.attempt import Attempt
from treeyard.pipeline.candidate import candidate_of
from treeyard.pipeline.explanation import commit_facts
from treeyard.pipeline.rehearsal import rehearse
from treeyard.sandbox import Output
from treeyard.templates.install import undo_unfinished_setup
from treeyard.templates.seed import seed
from treeyard_queue.limits import RED_MEMORY


@dataclass(frozen=True)
class Gated:
    tree: str
    candidate: str
    changes: Sequence[PathChange]
    own: Sequence[PathChange]
    """What it adds to the branch of its pull request. With no such branch, all of `changes`."""
    dated: int | None
    """The date of the commit that is to land, if that very commit was gated."""
    ungated: bool = False
    """`setup` failed without its secrets, so the gates are left to the sweep."""


class TargetRed(MustWait):
    def __init__(self, message: str, commit: str) -> None:
        super().__init__(reason_for(message), message, RED_MEMORY)
        self.commit = commit


class TargetMoved(MustWait):
    """The commit that the work is on was red, but the target is no longer there."""


def run_checks_and_gates(attempt: Attempt) -> Gated:
    attempt.claim.progress("gates")
    onto, git, rules = attempt.journal.onto, attempt.quarantine.git, attempt.rules
    commit = attempt.collector.collect(onto)
    admitted = attempt.quarantine.admit(attempt.collector.pack, commit)
    tree = admitted.tree
    changes = changes_between(git, onto, tree)
    diff = mask(bounded_patch(git, onto, tree, attempt.claim.task.id), rules.secrets)
    attempt.claim.progress(None, diff=diff, **commit_facts(attempt, commit, admitted))
    own = unpushed(git, attempt.journal.built_on, onto, tree, changes)
    # A round may leave a pull request as it is, as when a reviewer only asked something.
    if own or not changes:
        check_change(git, onto, changes and own, rules)
    candidate = candidate_of(attempt, commit, tree)
    try:
        return Gated(tree, candidate, changes, own, _run_gates(attempt, commit, tree, candidate, changes))
    except WorkFailed as failure:
        # It may lack only the secrets. Another round would then teach the agent to drop the dependency.
        if failure.code != "setup_failed" or not attempt.privileged.in_setup(attempt.claim.contract, changes):
            raise
        return Gated(tree, candidate, changes, own, None, ungated=True)


def _run_gates(
    attempt: Attempt, commit: str, tree: str, candidate: str, changes: Sequence[PathChange]
) -> int | None:
    """Returns `Gated.dated`."""
    journal, gates = attempt.journal, gates_of(attempt.context.repo, sweep=False)
    asked = [tree, journal.onto, *(gate.fingerprint for gate in gates)]
    passed = hashlib.sha256(" ".join(asked).encode()).hexdigest()
    if not gates or journal.passed == passed:
        return None
    rehearsal = rehearse(attempt, candidate, changes, gates)
    if rehearsal is None:
        _run_in_own_workspace(attempt, commit, gates)
    elif not (verdict := rehearsal.verdict).green:
        _fail_rehearsal(attempt, commit, verdict)
    journal.passed = passed
    return rehearsal.dated if rehearsal else None


def _fail_rehearsal(attempt: Attempt, commit: str, verdict: Verdict) -> NoReturn:
    if verdict.code == "disk_limit":
        _fail_unless_target_overflows_too(attempt, DiskLimit(verdict.summary, gate=verdict.gate))
    if verdict.code == "gate_failed":
        # The next round needs the dependencies that this one asked for.
        with _gating(attempt):
            _seed(attempt, commit, attempt.log.writer("setup"))
        attempt.collector.note_what_gates_left(attempt.journal.onto)
        _wait_if_target_is_red(attempt, verdict.gate)
    assert verdict.code
    note = "This ran in a clean checkout of your change, which has none of your workspace's ignored files."
    raise _failed(attempt, verdict.code, verdict.summary, f"{verdict.report.rstrip()}\n\n{note}\n")


def _run_in_own_workspace(attempt: Attempt, commit: str, gates: Sequence[GateRunner]) -> None:
    onto = attempt.journal.onto
    with _gating(attempt), GateLog(attempt.log, "workspace", commit, onto, [attempt.claim.task.id]) as logs:
        _seed(attempt, commit, logs("setup"))
        failure = run_gates(attempt.workspace, commit, gates, attempt.claim.store, logs)
        logs.conclude(failure.headline if failure else None, failure.gate if failure else None)
    if failure:
        attempt.collector.note_what_gates_left(onto)
        _wait_if_target_is_red(attempt, failure.gate)
        raise _failed(attempt, "gate_failed", failure.summary, failure.report)


def _seed(attempt: Attempt, commit: str, output: Output) -> None:
    git = attempt.quarantine.git
    seed(attempt.workspace, commit, output, trusted=False, git=git, target=attempt.journal.onto)


@contextmanager
def _gating(attempt: Attempt) -> Iterator[None]:
    """What is written to the workspace in here is no part of the work."""
    attempt.collector.mark_gating(over=False)
    overflow = None
    try:
        yield
    except DiskLimit as limit:
        overflow = limit
    finally:
        attempt.collector.mark_gating(over=True)
    if overflow:
        _fail_unless_target_overflows_too(attempt, overflow)


def _failed(attempt: Attempt, code: str, summary: str, report: str) -> WorkFailed:
    return WorkFailed(code, mask(summary, attempt.rules.secrets), mask(report, attempt.rules.secrets))


def _fail_unless_target_overflows_too(attempt: Attempt, overflow: DiskLimit) -> NoReturn:
    try:
        undo_unfinished_setup(attempt.workspace)
        attempt.collector.tidy(attempt.journal.onto)
        _wait_if_target_is_red(attempt, overflow.gate)
    except (TargetRed, TargetMoved):
        raise
    except (MustWait, Transient, OSError):
        attempt.log.note("There was no room to try the target alone.")
    raise overflow


def _wait_if_target_is_red(attempt: Attempt, gate: str | None) -> None:
    """`gate` is the one that the change failed, or None for `setup`."""
    if attempt.claim.contract.fixes_target:
        return
    context, onto = attempt.context, attempt.journal.onto
    claim, guard = attempt.claim, attempt.workspace.guard

    def judge(gates: Sequence[AnyGate]) -> Verdict:
        with GateLog(attempt.log, "target", onto, onto, []) as logs:
            verdict = gate_commit(context, claim.store, guard, onto, onto, commands_among(gates), logs)
            logs.conclude(None if verdict.green else verdict.summary, verdict.gate)
        return verdict

    doubt = claim.task.round > 1 or claim.is_last_round
    trust: Trust = "a recent pass" if doubt else "any pass"
    if red := target_failure(context, claim.store, guard, onto, gate, judge, trust=trust):
        if context.mirror.fetch_target() != onto:
            raise TargetMoved("rebasing", "It was on a red commit of the target, and moves to the newest.", 0)
        raise TargetRed(red, onto)
