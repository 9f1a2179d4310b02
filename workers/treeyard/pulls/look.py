"""What all the pull requests of one repo share during one poll. Each part is fetched only if it is needed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from treeyard.agents import secrets_of
from treeyard.base.masking import mask
from treeyard.base.secrecy import secrets_in
from treeyard.forges.poll import Poll
from treeyard.forges.protocol import Check, Forge, Protection, PullRequest
from treeyard.git.mirror import Mirror
from treeyard.git.task_branches import fetch_branches
from treeyard.settings.forge import ForgeSettings
from treeyard_queue import Reason, Task
from treeyard_queue.pulls import Followed, Pulls


@dataclass
class Look:
    poll: Poll
    pulls: Pulls
    tasks: Sequence[Followed]
    barred: Reason | None
    """Why this host may merge nothing."""
    _checks: dict[str, list[Check]] = field(default_factory=dict)

    @property
    def forge(self) -> Forge:
        return self.poll.forge

    @property
    def config(self) -> ForgeSettings:
        assert self.poll.repo.forge
        return self.poll.repo.forge

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror.of(self.poll.settings.state, self.poll.repo)

    @cached_property
    def open_pulls(self) -> dict[int, PullRequest]:
        return {pull.number: pull for pull in self.forge.open_pulls()}

    @cached_property
    def heads(self) -> dict[str, str]:
        """Each task's branch as git has it. What a forge says of a head may lag a push."""
        return fetch_branches(self.mirror, [task.id for task in self.tasks])

    @cached_property
    def tip(self) -> str:
        # After the branches, so that it has every commit of the target that they have.
        _ = self.heads
        return self.mirror.fetch_target()

    @cached_property
    def protection(self) -> Protection:
        return self.forge.protection(self.mirror.branch)

    def checks(self, commit: str) -> list[Check]:
        """Less those that the CI's own config lets fail."""
        if commit not in self._checks:
            self._checks[commit] = [check for check in self.forge.checks(commit) if not check.optional]
        return self._checks[commit]

    def whole(self, task: Followed) -> Task:
        return self.poll.client.get(task.id)

    def masked(self, text: str) -> str:
        """For all that goes to the forge, and from there to an agent."""
        return mask(text, self._secrets)

    @cached_property
    def _secrets(self) -> set[str]:
        settings = self.poll.settings
        names = {name for repo in settings.repos.values() for name in repo.setup_env}
        setup = secrets_in({name: os.environ[name] for name in names if name in os.environ}, "setup")
        tokens = {repo.forge.token for repo in settings.repos.values() if repo.forge}
        return setup.union(tokens, *map(secrets_of, settings.agents.values()))
