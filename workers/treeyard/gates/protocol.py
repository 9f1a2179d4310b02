"""What a kind of gate provides. `run.all_gates_of` makes one for each gate of a config."""

from dataclasses import dataclass
from typing import Protocol

from treeyard.sandbox import Output, Refusal
from treeyard.workspace import Workspace


@dataclass(frozen=True)
class GateFailure:
    gate: str
    headline: str
    """One line."""
    description: str
    output: str
    refused: tuple[Refusal, ...] = ()
    """The hosts that it was kept from, and has never passed without."""

    @property
    def summary(self) -> str:
        """For a task's reason."""
        end = self.output[-1000:]
        if end != self.output:
            whole_lines = end.partition("\n")[2].strip("\n")
            end = f"[Earlier output is in the log.]\n{whole_lines or end}"
        return f"{self.headline}\n{end}".strip()

    @property
    def report(self) -> str:
        """For the agent."""
        return f"{self.headline}\n\n$ {self.description}\n{self.output}"


class AnyGate(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str:
        """What it does, as the agent is told."""

    @property
    def fingerprint(self) -> str:
        """What its verdicts are remembered under, so that a changed config is judged afresh."""

    @property
    def retries(self) -> int: ...


class GateRunner(AnyGate, Protocol):
    """A gate that runs in a workspace."""

    def run(self, workspace: Workspace, commit: str, log: Output) -> GateFailure | None:
        """Judge `commit`, which the workspace holds, once. Raises a fault that is not the commit's."""
