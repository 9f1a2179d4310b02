"""Changes that would run with more than a task's rights: beside the secrets of `setup`, on the host or in CI."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from treeyard.base.lease_guard import LeaseGuard
from treeyard.gates.ci_files import CiFiles
from treeyard.gates.imports import import_folders, new_modules
from treeyard.gates.scope import import_folders_on_host
from treeyard.git.objects import PathChange
from treeyard.settings import shown
from treeyard.templates.target_inputs import TargetInputs, inputs_on
from treeyard.workspace import RepoContext
from treeyard_queue import Contract


@dataclass
class PrivilegedCode:
    """Once a change has landed it is the target's, and is trusted. So these wait for a person before that."""

    context: RepoContext
    target: str
    guard: LeaseGuard

    def why_review(
        self,
        contract: Contract | None,
        changes: Sequence[PathChange],
        own: Sequence[PathChange] | None = None,
    ) -> list[str]:
        """`own` are those that its pull request lacks. Only `setup` meets the others again, in each gate run."""
        reasons, own = [], changes if own is None else own
        if paths := self.in_setup(contract, changes):
            names = ", ".join(self.context.setup_secrets)
            reasons.append(f"It changes what setup reads while it has {names}: {', '.join(paths[:10])}.")
        if paths := [path for path, folder in new_modules(own) if folder in self._host_folders]:
            reasons.append(
                f"It adds modules that a hook or git filter could import: {', '.join(paths[:10])}."
            )
        goes_to_ci = self.context.repo.checks_gates or self.context.repo.land == "pr"
        if goes_to_ci and own and (paths := self._ci_files.among(change.path for change in own)):
            reasons.append(f"It changes what CI runs: {', '.join(paths[:10])}.")
        return reasons

    def in_setup(self, contract: Contract | None, changes: Sequence[PathChange]) -> list[str]:
        """The changed paths that `setup` would read or run, if it has secrets."""
        if not (self.context.setup_secrets and (setup := self.context.repo.setup)):
            return []
        if contract and contract.fixes_target and not self._inputs.certain:
            return [change.path for change in changes]
        folders = import_folders(shown(setup))
        modules = {path for path, folder in new_modules(changes) if folder in folders}
        return [change.path for change in changes if change.path in self._inputs or change.path in modules]

    @cached_property
    def _inputs(self) -> TargetInputs:
        return inputs_on(self.context, self.target, self.guard)

    @cached_property
    def _ci_files(self) -> CiFiles:
        return CiFiles(self.context.mirror.git, self.target)

    @cached_property
    def _host_folders(self) -> set[str]:
        return import_folders_on_host(self.context.settings, self.context.repo)
