"""The third stage: collect the work, check it, and run the repo's gates on it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from treeyard.base.faults import MustWait, Transient, WorkFailed
from treeyard.base.masking import mask
from treeyard.disk.meter import DiskLimit
from treeyard.gates.checks import check_change, history_is_clean
from treeyard.gates.log import GateLog
from treeyard.gates.protocol import GateRunner
from treeyard.gates.run import Verdict, gate_commit, gates_of, run_gates
from treeyard.gates.target import Trust, target_failure
from treeyard.git.objects import PathChange, changes_between
from treeyard.git.patch import bounded_patch
from treeyard.pipeline.attempt import Attempt
from treeyard.templates.install import undo_unfinished_setup
from treeyard.templates.seed import seed
from treeyard_queue.limits import RED_MEMORY


@dataclass(frozen=True)
class Gated:
    tree: str
    history: str | None
    """The tip of the agent's own commits, where they are to be kept."""
    changes: Sequence[PathChange]


class TargetRed(MustWait):
    def __init__(self, message: str, commit: str) -> None:
        super().__init__("target_red", message, RED_MEMORY)
        self.commit = commit


class TargetMoved(MustWait):
    """The commit that the work is on was red, but the target is no longer there."""


def run_checks_and_gates(attempt: Attempt) -> Gated:
    attempt.claim.progress("gates")
    onto, git, rules = attempt.journal.onto, attempt.quarantine.git, attempt.rules
    commit = attempt.collector.collect(onto)
    tree = attempt.quarantine.admit(attempt.collector.pack, commit)
    changes = changes_between(git, onto, tree)
    attempt.claim.progress(diff=mask(bounded_patch(git, onto, tree, attempt.claim.task.id), rules.secrets))
    check_change(git, onto, changes, rules)
    _run_gates(attempt, commit, tree)
    keep = attempt.context.repo.merge == "no-ff" and history_is_clean(git, onto, commit, rules)
    return Gated(tree, commit if keep else None, changes)


def _run_gates(attempt: Attempt, commit: str, tree: str) -> None:
    journal, repo, log = attempt.journal, attempt.context.repo, attempt.log
    gates = gates_of(repo, sweep=False)
    asked = [tree, journal.onto, *(gate.fingerprint for gate in gates)]
    passed = hashlib.sha256(" ".join(asked).encode()).hexdigest()
    if not gates or journal.passed == passed:
        return
    attempt.collector.mark_gating(over=False)
    overflow = failure = None
    try:
        with GateLog(log, "workspace", commit, journal.onto, [attempt.claim.task.id]) as logs:
            git = attempt.quarantine.git
            seed(attempt.workspace, commit, logs("setup"), trusted=False, git=git, target=journal.onto)
            failure = run_gates(attempt.workspace, commit, gates, attempt.claim.store, logs)
            logs.conclude(failure.headline if failure else None, failure.gate if failure else None)
    except DiskLimit as limit:
        overflow = limit
    finally:
        attempt.collector.mark_gating(over=True)
    if overflow:
        _fail_unless_target_overflows_too(attempt, overflow)
    if failure:
        attempt.collector.note_what_gates_left(journal.onto)
        _wait_if_target_is_red(attempt, failure.gate)
        secrets = attempt.rules.secrets
        raise WorkFailed(
            "gate_failed",
            mask(failure.summary, secrets),
            mask(failure.report, secrets),
        )
    journal.passed = passed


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

    def judge(gates: Sequence[GateRunner]) -> Verdict:
        with GateLog(attempt.log, "target", onto, onto, []) as logs:
            verdict = gate_commit(context, claim.store, guard, onto, onto, gates, logs)
            logs.conclude(None if verdict.green else verdict.summary, verdict.gate)
        return verdict

    doubt = claim.task.round > 1 or claim.is_last_round
    trust: Trust = "a recent pass" if doubt else "any pass"
    if red := target_failure(context, claim.store, guard, onto, gate, judge, trust=trust):
        if context.mirror.fetch_target() != onto:
            raise TargetMoved("rebasing", "It was on a red commit of the target, and moves to the newest.", 0)
        raise TargetRed(red, onto)
