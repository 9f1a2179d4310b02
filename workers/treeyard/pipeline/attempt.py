"""What the stages of one attempt share."""

from dataclasses import dataclass
from functools import cached_property

from treeyard.agents import secrets_of
from treeyard.base.tasklog import TaskLog
from treeyard.gates.checks import Rules
from treeyard.gates.contents import Referents
from treeyard.gates.filters import Filters
from treeyard.gates.privileged import PrivilegedCode
from treeyard.gates.scope import protected_patterns
from treeyard.git.lfs import LfsRemote
from treeyard.git.quarantine import Quarantine
from treeyard.pipeline.journal import JOURNAL, Journal
from treeyard.settings import AgentSettings
from treeyard.templates.seed import installed_in
from treeyard.workspace import RepoContext, Workspace
from treeyard.workspace.collect import Collector
from treeyard.workspace.large_files import LargeFiles
from treeyard.workspace.submodules import Submodules
from treeyard_queue.claims import Claim


@dataclass
class Attempt:
    claim: Claim
    workspace: Workspace
    log: TaskLog

    def __post_init__(self) -> None:
        task = self.claim.task
        # A person's work may hold the key of any agent.
        by_hand = task.no_agent or task.submission or task.stays
        for agent in self.context.settings.agents.values() if by_hand else [self.agent]:
            self.workspace.add_secrets(secrets_of(agent))

    @property
    def context(self) -> RepoContext:
        return self.workspace.context

    @property
    def agent(self) -> AgentSettings:
        return self.context.settings.agents[self.claim.task.agent or ""]

    @property
    def collector(self) -> Collector:
        return Collector(self.workspace, self.claim.task.branch, self.claim.task.title)

    @property
    def quarantine(self) -> Quarantine:
        return Quarantine(self.context.mirror, self.workspace.root / "quarantine")

    @property
    def rules(self) -> Rules:
        workspace = self.workspace
        installed, filters = installed_in(workspace), Filters.of(self.context.mirror)
        referents = Referents(
            self.large_files.content_of, Submodules(workspace, self.journal.onto).is_published
        )
        return Rules(self.claim.task.allow, self._protected, workspace.secrets, installed, filters, referents)

    @property
    def privileged(self) -> PrivilegedCode:
        return PrivilegedCode(self.context, self.journal.onto, self.workspace.guard)

    @cached_property
    def large_files(self) -> LargeFiles:
        return LargeFiles(self.workspace, LfsRemote.of(self.context.mirror), self.quarantine.folder)

    @cached_property
    def _protected(self) -> tuple[str, ...]:
        return protected_patterns(self.context.settings, self.context.repo)

    @cached_property
    def journal(self) -> Journal:
        """There from the time that `provision` has a workspace."""
        journal = Journal.load(self.workspace.root / JOURNAL)
        assert journal
        return journal

    def save(self) -> None:
        self.journal.save(self.workspace.root / JOURNAL)
