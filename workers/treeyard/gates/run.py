"""Running a repo's gates: in a task's own workspace, or on a commit in a clean one."""

from collections.abc import Callable, Sequence

from treeyard.base.faults import WorkFailed
from treeyard.base.lease_guard import LeaseGuard
from treeyard.disk.meter import DiskLimit
from treeyard.gates.command import CommandGate
from treeyard.gates.forge_checks import ChecksGate
from treeyard.gates.protocol import AnyGate, GateFailure, GateRunner
from treeyard.sandbox import Output
from treeyard.settings import RepoSettings
from treeyard.templates.install import refused_in
from treeyard.templates.seed import seed
from treeyard.workspace import RepoContext, Workspace, scratch_workspace
from treeyard_queue.store import Store
from treeyard_queue.task import Record

Logs = Callable[[str], Output]
"""Gives each gate, by its name, the place for its output."""


class Verdict(Record):
    """What the gates said of a commit. Green unless it has a `code`."""

    code: str | None = None
    gate: str | None = None
    """None where `setup` failed."""
    summary: str = ""
    report: str = ""
    refused: list[str] = []
    """The hosts whose refusal may be the cause."""

    @property
    def green(self) -> bool:
        return self.code is None


def gates_of(repo: RepoSettings, *, sweep: bool) -> list[GateRunner]:
    """The commands, in the order in which they run. Only the sweep runs `sweep_gates`."""
    configured = repo.command_gates if sweep else repo.gates
    return [CommandGate(name, gate, repo) for name, gate in configured.items()]


def all_gates_of(repo: RepoSettings) -> list[AnyGate]:
    """CI comes last, so that it is given only commits that have passed the commands."""
    in_ci = [ChecksGate(name, gate) for name, gate in repo.checks_gates.items()]
    return [*gates_of(repo, sweep=True), *in_ci]


def commands_among(gates: Sequence[AnyGate]) -> list[GateRunner]:
    return [gate for gate in gates if isinstance(gate, CommandGate)]


def run_gates(
    workspace: Workspace, commit: str, gates: Sequence[GateRunner], store: Store, logs: Logs
) -> GateFailure | None:
    """Up to the first that fails."""
    for gate in gates:
        retries = 0
        while (failure := gate.run(workspace, commit, logs(gate.name))) and retries < gate.retries:
            retries += 1
        result = "failed" if failure else "flaky" if retries else "passed"
        store.count("gate_runs", repo=workspace.context.name, gate=gate.name, result=result)
        if failure:
            return failure
    return None


def gate_commit(
    context: RepoContext,
    store: Store,
    guard: LeaseGuard,
    commit: str,
    target: str,
    gates: Sequence[GateRunner],
    logs: Logs,
    *,
    approved: bool = False,
) -> Verdict:
    """Gate `commit`, which is the target's commit `target` or is built on it, in a clean workspace.

    `approved` says that a person has approved all that it adds.
    """
    with scratch_workspace(context, commit, guard, target=target) as workspace:
        try:
            seed(workspace, commit, logs("setup"), trusted=commit == target, target=target, approved=approved)
            failed = run_gates(workspace, commit, gates, store, logs)
        except DiskLimit as limit:
            return Verdict(code=limit.code, gate=limit.gate, summary=limit.message, report=limit.message)
        except WorkFailed as error:
            refused = [one.entry for one in refused_in(error)]
            return Verdict(code=error.code, summary=error.message, report=error.feedback, refused=refused)
        if failed:
            return Verdict(
                code="gate_failed",
                gate=failed.gate,
                summary=failed.summary,
                report=failed.report,
                refused=[one.entry for one in failed.refused],
            )
    return Verdict()
