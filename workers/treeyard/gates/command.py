"""A gate that is a command, run in the workspace's sandbox."""

import hashlib
from dataclasses import dataclass

from treeyard.base.excerpt import Excerpt
from treeyard.disk.meter import DiskLimit
from treeyard.disk.space import disk_full, disk_is_to_blame
from treeyard.gates.passes import note_pass
from treeyard.gates.protocol import GateFailure
from treeyard.gates.refusals import note_needless, suspects
from treeyard.gates.staged import with_change_staged
from treeyard.sandbox import Exit, Output
from treeyard.settings import Gate, RepoSettings, argv_of, shown
from treeyard.workspace import Workspace
from treeyard_queue.units import format_duration


@dataclass(frozen=True)
class CommandGate:
    name: str
    gate: Gate
    repo: RepoSettings

    @property
    def description(self) -> str:
        return shown(self.gate.command)

    @property
    def fingerprint(self) -> str:
        facts = (self.gate.command, self.gate.timeout, self.repo.setup, *["staged"] * self.gate.staged)
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]

    @property
    def retries(self) -> int:
        return self.gate.retries

    def run(self, workspace: Workspace, commit: str, log: Output) -> GateFailure | None:
        excerpt = Excerpt(log)
        log(f"$ {self.description}\n".encode())
        argv = argv_of(self.gate.command)
        if self.gate.staged:
            argv = with_change_staged(argv, workspace.context.mirror.branch)
        try:
            ended = workspace.run("gate", argv, excerpt, timeout=self.gate.timeout)
        except DiskLimit as limit:
            raise DiskLimit(f"Gate {self.name} was stopped. {limit.message}", gate=self.name) from None
        if ended.ok:
            note_pass(workspace.context, self.fingerprint)
            note_needless(workspace.context, self.fingerprint, ended.refused)
            return None
        if disk_is_to_blame(workspace.context.settings, str(excerpt)):
            raise disk_full(f"gate {self.name}")
        refused = suspects(workspace.context, self.fingerprint, ended.refused)
        return GateFailure(
            self.name, f"Gate {self.name} {self._how(ended)}.", self.description, str(excerpt), refused
        )

    def _how(self, ended: Exit) -> str:
        if ended.cause == "timeout":
            return f"timed out after {format_duration(self.gate.timeout)}"
        if ended.cause == "limit":
            return f"was ended for using {ended.limit}"
        return f"failed with exit status {ended.status}"
