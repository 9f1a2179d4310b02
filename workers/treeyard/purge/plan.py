"""What a purge would remove, and what it would leave."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from treeyard.base.tree import size_of
from treeyard.git.mirror import Mirror, candidate_ref
from treeyard.git.push import remote_refs
from treeyard.git.staging import staging_prefix
from treeyard.hooks.resource import PendingRelease
from treeyard.pipeline.journal import JOURNAL, Journal
from treeyard.purge.files import foreign_entries, own_entries
from treeyard.settings import RepoSettings, Settings
from treeyard.workspace.resources import awaiting_release, release_file
from treeyard.workspace.workspace import RECORD, is_owned_by
from treeyard_queue.client import Client
from treeyard_queue.departure import hosts_using
from treeyard_queue.staging import staging_of
from treeyard_queue.task import ENDED, STATES, State, Task

_UNFINISHED = [state for state in STATES if state not in ENDED]
_ARRIVED = ("landed", "published")

Step = Callable[[], AbstractContextManager[None]]
"""Surrounds something that can fail, and decides whether the purge goes on without it."""


@dataclass(frozen=True)
class Queues:
    """A home can have both, if its config was given a `redis_url` later."""

    private: Client | None
    shared: Client | None

    def __iter__(self) -> Iterator[Client]:
        return filter(None, (self.private, self.shared))


@dataclass(frozen=True)
class UnfinishedTask:
    id: str
    state: State
    title: str
    shared: bool
    """It is in a shared Redis, so it is cancelled and its record stays."""


@dataclass(frozen=True)
class KeptWork:
    path: Path
    state: State | None
    """Of its task, if it still has one."""


@dataclass(frozen=True)
class Ref:
    repo: str
    ref: str
    commit: str
    landed: bool = False
    staging: bool = False

    @property
    def holds_work(self) -> bool:
        return not (self.landed or self.staging)


@dataclass
class Plan:
    home: Path
    bytes: int = 0
    running: bool = False
    tasks: list[UnfinishedTask] = field(default_factory=list)
    ended_tasks: int = 0
    """How many more records go with the private Redis."""
    workspaces: list[KeptWork] = field(default_factory=list)
    refs: list[Ref] = field(default_factory=list)
    releases: list[str] = field(default_factory=list)
    """The `TREEYARD_WORKSPACE_ID` of each pending `release`."""
    shared_host: str | None = None
    """The name under which it leaves a shared Redis."""
    kept_repos: dict[str, list[str]] = field(default_factory=dict)
    """The other hosts that use a repo, whose tasks and refs therefore stay."""
    kept_refs: list[Ref] = field(default_factory=list)
    """Those that this queue is not known to have made."""
    kept_pull_requests: list[str] = field(default_factory=list)
    """The addresses of those that stay open, with nothing to follow them."""
    kept_paths: list[Path] = field(default_factory=list)
    unconfigured_repos: list[str] = field(default_factory=list)
    """They have tasks, but the config no longer says where their refs are."""

    @property
    def losses(self) -> set[str]:
        """The ids of the tasks whose contract or work would be lost."""
        return (
            {task.id for task in self.tasks}
            | {kept.path.parent.name for kept in self.workspaces}
            | {ref.ref.removeprefix(candidate_ref("")) for ref in self.refs if ref.holds_work}
        )


def survey(settings: Settings, queues: Queues, step: Step) -> Plan:
    home, own = settings.state, own_entries(settings.state)
    plan = Plan(home.path, sum(size_of(entry.parent, entry.name) for entry in own))
    plan.kept_paths = foreign_entries(home, own)
    if queues.private:
        _add_private_tasks(plan, settings, queues.private)
    alone = _add_shared_tasks(plan, settings, queues.shared) if queues.shared else []
    private = queues.private.status().tasks if queues.private else {}
    used = [name for name in _repo_names(settings) if name in alone or any(private.get(name, {}).values())]
    # Repos that differ only in `branch` have their refs in one place.
    for name in {settings.repo_named(name).url: name for name in used}.values():
        with step():
            _add_refs(plan, settings, name, queues, alone)
    for name in _repo_names(settings):
        with step():
            _add_staging(plan, settings, name, [queues.private, queues.shared if name in alone else None])
    _add_workspaces(plan, [entry for entry in own if entry.parent.name == "workspaces"], queues)
    for root in awaiting_release(home):
        with step():
            if pending := PendingRelease.load(release_file(home, root)):
                plan.releases.append(pending.env["TREEYARD_WORKSPACE_ID"])
    return plan


def is_gone(repo: RepoSettings) -> bool:
    return bool(repo.local_path and not repo.local_path.exists())


def _repo_names(settings: Settings) -> list[str]:
    return [*settings.former_names, *settings.repos]


def _add_private_tasks(plan: Plan, settings: Settings, client: Client) -> None:
    status = client.status()
    _add_unfinished(plan, client, None, shared=False)
    plan.ended_tasks = status.count(*ENDED)
    plan.unconfigured_repos = [
        repo
        for repo, counts in status.tasks.items()
        if repo not in ("", *_repo_names(settings)) and any(counts.values())
    ]


def _add_shared_tasks(plan: Plan, settings: Settings, client: Client) -> list[str]:
    """Returns the repos that no other host uses."""
    host, alone = settings.state.host, []
    plan.shared_host = host
    for repo in _repo_names(settings):
        hosts = hosts_using(client.store, repo)
        if others := hosts - {host}:
            plan.kept_repos[repo] = sorted(others)
        elif hosts:
            alone.append(repo)
            _add_unfinished(plan, client, repo, shared=True)
    return alone


def _add_unfinished(plan: Plan, client: Client, repo: str | None, *, shared: bool) -> None:
    tasks = {task.id: task for state in _UNFINISHED for task in client.list(state, repo=repo)}
    plan.tasks += [UnfinishedTask(task.id, task.state, task.title, shared) for task in tasks.values()]
    plan.kept_pull_requests += [task.pull_request.url for task in tasks.values() if task.pull_request]


def _add_refs(plan: Plan, settings: Settings, name: str, queues: Queues, alone: Sequence[str]) -> None:
    """Any queue may push to `refs/treeyard/` of a repo, and may use any id. So a ref is known by its commit."""
    repo, prefix = settings.repo_named(name), candidate_ref("")
    if is_gone(repo):
        return
    mirror = Mirror.of(settings.state, repo)
    _ = mirror.branch  # Makes the mirror, if `url` was edited since the last task.
    commits = {ref.removeprefix(prefix): commit for ref, commit in remote_refs(mirror, prefix).items()}
    private = queues.private.store.tasks(list(commits)) if queues.private else {}
    shared = queues.shared.store.tasks(list(commits)) if queues.shared else {}
    for task_id, commit in commits.items():
        # The private Redis may be an old copy of the shared one.
        task = shared.get(task_id) or private.get(task_id)
        if task and (task_id not in shared or task.repo in alone) and commit in _candidates(plan.home, task):
            plan.refs.append(Ref(name, prefix + task_id, commit, task.state in _ARRIVED))
        else:
            plan.kept_refs.append(Ref(name, prefix + task_id, commit))


def _add_staging(plan: Plan, settings: Settings, name: str, owners: Sequence[Client | None]) -> None:
    """What a killed sweep left. They hold nothing that the candidates do not."""
    marks = {staging_of(client.store, name).mark for client in owners if client}
    for mark in sorted(filter(None, marks)):
        mirror = Mirror.of(settings.state, settings.repo_named(name))
        _ = mirror.branch
        found = remote_refs(mirror, staging_prefix(mark))
        plan.refs += [Ref(name, ref, commit, staging=True) for ref, commit in found.items()]


def _candidates(home: Path, task: Task) -> list[str | None]:
    """A worker that died just after its push left that commit only in the journal."""
    root = home / "workspaces" / task.id
    journal = Journal.load(root / JOURNAL) if is_owned_by(root, task) else None
    return [task.candidate, *(journal.candidates if journal else ())]


def _add_workspaces(plan: Plan, roots: list[Path], queues: Queues) -> None:
    roots = [root for root in roots if (root / RECORD).exists()]
    found = [queue.store.tasks([root.name for root in roots]) for queue in queues]
    for root in roots:
        tasks = (each.get(root.name) for each in found)
        task = next((task for task in tasks if task and is_owned_by(root, task)), None)
        handed_over = (
            task and task.state in ("review", "merging", "proposed") and task.repo in plan.kept_repos
        )
        if not (handed_over or (task and task.state in _ARRIVED and not task.unmerged_work)):
            plan.workspaces.append(KeptWork(root / "work", task.state if task else None))
