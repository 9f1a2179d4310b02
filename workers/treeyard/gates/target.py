"""Whether a failure is the target's own, so that no agent is paid to chase it."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Literal

from treeyard.base.lease_guard import LeaseGuard
from treeyard.base.locks import wait_for_lock
from treeyard.gates.diagnosis import advice
from treeyard.gates.passes import has_passed
from treeyard.gates.protocol import AnyGate
from treeyard.gates.run import Verdict, all_gates_of
from treeyard.workspace import RepoContext
from treeyard_queue.limits import RED_MEMORY
from treeyard_queue.store import Store

Trust = Literal["any pass", "a recent pass", "no pass"]
NEVER_PASSED = "It has never passed on this host, so the sandbox may lack something that it needs."
_REFUSED = "The sandbox refused "


def target_failure(
    context: RepoContext,
    store: Store,
    guard: LeaseGuard,
    commit: str,
    failed_gate: str | None,
    judge: Callable[[Sequence[AnyGate]], Verdict],
    *,
    trust: Trust,
) -> str | None:
    """How this commit of the target fails at or before the gate that a change failed. None if it does not.

    `failed_gate` is None where the change failed in `setup`. `judge` gates the commit in a clean workspace.
    `trust` says which earlier passes make that needless: what broke since may lie outside the repo.
    The verdict is shared through Redis, and tasks of one host that ask at once wait for one run.
    """
    gates = all_gates_of(context.repo)
    # A gate may need what an earlier one built, so the earlier ones run too.
    needed = gates[: [gate.name for gate in gates].index(failed_gate) + 1] if failed_gate else []
    asked = (needed[-1] if needed else gates[0]).fingerprint if gates else "setup"
    # Only one who would take another's pass waits for it, so no task can hold up the sweep.
    folder = context.home.path / "targets" / context.name
    with (trust != "no pass" and wait_for_lock(context.home, folder, guard, math.inf)) or nullcontext():
        green, failure = store.verdict(context.name, commit, asked)
        if failure or (green and trust == "any pass"):
            return failure
        if trust != "no pass" and _passed_lately(store, context.name, commit, asked):
            return None
        if not (verdict := judge(needed)).green:
            failure = _explained(context, commit, verdict, gates)
            store.record_red(context.name, commit, asked, failure, of_target=True)
            return failure
        if needed:
            store.record_green(context.name, commit, [_dated(asked), *(gate.fingerprint for gate in needed)])
        return None


def reason_for(failure: str) -> str:
    """The code for what `target_failure` returned. Redis keeps only the text, whose start tells the two apart."""
    return "host_refused" if failure.startswith(_REFUSED) else "target_red"


def _dated(gate: str, periods_ago: int = 0) -> str:
    return f"{gate}@{int(time.time() // RED_MEMORY) - periods_ago}"


def _passed_lately(store: Store, repo: str, commit: str, gate: str) -> bool:
    return any(store.verdict(repo, commit, _dated(gate, ago))[0] for ago in (0, 1))


def _explained(context: RepoContext, commit: str, verdict: Verdict, gates: Sequence[AnyGate]) -> str:
    """The advice comes last, since `status` shows a long message's first line and its last ones."""
    summary, _, rest = verdict.report.partition("\n")
    target, output = f"{context.mirror.branch} at {commit[:10]}", rest[-1500:].strip()
    if verdict.refused:
        return (
            f"{_REFUSED}{', '.join(verdict.refused)}, on {target} with no task's change: {summary[:300]}\n{output}\n"
            "Apply that with `treeyard up --detach`, then run `treeyard resume`. If it fails in your own clone too, "
            "mend the target, or enqueue a contract with fixes_target."
        )
    # Where `setup` failed, a pass of any gate shows that it once worked.
    concerned = [gate for gate in gates if verdict.gate in (None, gate.name)]
    in_ci = verdict.gate in context.repo.checks_gates
    if in_ci or any(has_passed(context, gate.fingerprint) for gate in concerned):
        return (
            f"{context.mirror.branch} is red at {commit[:10]} with no task's change: {summary} Mend it, or enqueue "
            f"a contract with fixes_target; if the cause was outside the repo, run `treeyard resume`.\n{output}"
        )
    last = (
        "Try a change with `treeyard doctor --gates`, apply it with `treeyard up --detach`, then run "
        "`treeyard resume`. If it fails in your own clone too, mend the target, or enqueue a "
        "contract with fixes_target."
    )
    first = f"On {target}, with no task's change: {summary[:300]} {NEVER_PASSED}"
    return "\n".join([first, output, *advice(context, rest), last])
