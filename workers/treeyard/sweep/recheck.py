"""Judging a candidate again, by today's rules and today's target, before it is stacked.

It may have been made before the config was tightened, on a host with looser rules, or before Redis was restored.
"""

from collections.abc import Sequence

from treeyard.gates.links import links_made_to_leave
from treeyard.gates.new_registries import why_registries_need_review
from treeyard.gates.privileged import PrivilegedCode
from treeyard.gates.review import why_review
from treeyard.gates.scope import protected_paths, protected_patterns
from treeyard.git.landed import Landed, landings
from treeyard.git.objects import PathChange
from treeyard.git.task_branches import unpushed, way_of
from treeyard.settings.homes import is_in_use
from treeyard.settings.live import LiveConfig
from treeyard.settings.rules import LandingRules
from treeyard.sweep.sweeper import Sweeper
from treeyard.workspace.lifecycle import discard_landed
from treeyard_queue import Task


def end_those_landed(sweeper: Sweeper, tasks: Sequence[Task]) -> list[Task]:
    """Returns the others. The stack goes on this very tip, so no task can land between this look and the push."""
    landed, others = Landed(sweeper.mirror, sweeper.tip), []
    for task in tasks:
        if commit := landed.commit_of(task):
            _end_as_landed(sweeper, task, commit)
        else:
            others.append(task)
    return others


def recall_landings(sweeper: Sweeper) -> None:
    """End the tasks that a restored Redis shows as waiting for a person, though they have landed since."""
    memory = sweeper.memory
    if memory.looked_to == sweeper.tip:
        return
    found = landings(sweeper.mirror, sweeper.tip, memory.looked_to)[::-1]
    tasks = sweeper.store.tasks(list({task_id for task_id, _, _ in found}))
    for task_id, digest, commit in found:
        task = tasks.get(task_id)
        waits = task and task.repo == sweeper.context.name and task.state in ("review", "failed", "cancelled")
        if task and waits and task.digest == digest:
            _end_as_landed(sweeper, tasks.pop(task_id), commit)
    memory.looked_to = sweeper.tip


def _end_as_landed(sweeper: Sweeper, task: Task, commit: str) -> None:
    sweeper.note(task.id, f"The target has this task already, as {commit[:10]}.")
    discard_landed(sweeper.context.home, task)
    sweeper.claim.found_landed(task, commit)


class RuleCheck:
    def __init__(self, sweeper: Sweeper) -> None:
        self._sweeper = sweeper
        self._protected = protected_patterns(sweeper.context.settings, sweeper.context.repo)
        self._privileged = PrivilegedCode(sweeper.context, sweeper.tip, sweeper.guard)

    def needs_secrets(self, task: Task, changes: Sequence[PathChange]) -> bool:
        """Whether `setup` must run on this change. It gets its secrets only with no other change beside it."""
        return bool(self._privileged.in_setup(task.contract, changes))

    def turns_away(self, task: Task, changes: Sequence[PathChange]) -> bool:
        """Send the task back to its agent, or on to a person, if the rules ask for that."""
        sweeper, git = self._sweeper, self._sweeper.mirror.git
        base, candidate = task.base or "", task.candidate or ""
        pushed = task.built_on if way_of(sweeper.context.repo, task) == "pr" else None
        own = unpushed(git, pushed, base, candidate, changes)
        if paths := protected_paths(own, self._protected):
            message = f"The change touches paths that are now protected: {', '.join(map(ascii, paths[:20]))}."
            sweeper.send_back(task, "protected_path", message, f"{message} Undo your changes to these paths.")
            return True
        if task.approved == task.change:
            return False
        links = links_made_to_leave(git, base, candidate, own)
        privileged = self._privileged.why_review(task.contract, changes, own)
        privileged += why_registries_need_review(sweeper.context, git, candidate, own)
        if why := why_review(sweeper.context.repo, task.contract, own, links, privileged):
            sweeper.note(task.id, f"It now needs approval. {why}")
            sweeper.claim.hold_for_review(task, why)
            return True
        return False


def rules_still_hold(sweeper: Sweeper) -> bool:
    """Asked just before a push: whether the config that is saved now would let these gates' verdict stand."""
    context = sweeper.context
    if not is_in_use(context.home):
        return True
    live = LiveConfig(context.settings)
    live.refresh()
    if live.hold_on(context.name) or context.name not in live.settings.repos | live.settings.former_names:
        return False
    now, then = live.settings.repo_named(context.name), context.repo
    return (now.url, now.branch) == (then.url, then.branch) and LandingRules.of(then).covers(
        LandingRules.of(now)
    )
