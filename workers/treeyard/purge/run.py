"""Carrying a purge out. The home folder goes last, so that one which fails or is killed can be run again."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from treeyard.fleet.lease import reap_leases
from treeyard.fleet.redis.server import redis_alone, redis_for, remove_short_link
from treeyard.git.mirror import Mirror
from treeyard.git.push import delete_refs_at
from treeyard.git.user_checkout import UserCheckout
from treeyard.purge.files import delete_home
from treeyard.purge.plan import Plan, Queues, Ref, is_gone, survey
from treeyard.purge.users import is_up, refuse_shared_home, sole_use
from treeyard.settings import Settings
from treeyard.settings.homes import forget
from treeyard.workspace.resources import awaiting_release, try_pending_release
from treeyard_queue.client import Client
from treeyard_queue.departure import depart
from treeyard_queue.errors import TreeyardError
from treeyard_queue.roster import Roster

_ADVICE = "The home folder is kept. Mend that and purge again, or pass --force to go on without this step."


@dataclass
class Purge:
    settings: Settings
    force: bool = False
    skipped: list[TreeyardError] = field(default_factory=list)
    """The failures that `force` went past."""

    def plan(self) -> Plan:
        """Changes nothing."""
        refuse_shared_home(self.settings)
        running = is_up(self.settings)
        with self._queues(alone=False) as queues:
            plan = survey(self.settings, queues, self._step)
        plan.running = running
        return plan

    def run(self, agreed: Plan, confirm: Callable[[Plan], None]) -> Plan:
        """Returns what was removed. `confirm` raises to call it off, if more than `agreed` would now be lost."""
        settings, running = self.settings, agreed.running
        with sole_use(settings):
            with self._queues(alone=True) as queues:
                while (plan := survey(settings, queues, self._step)).losses - agreed.losses:
                    confirm(agreed := plan)
                self._release()
                self._mend_checkouts()
                self._delete_refs(plan)
                if queues.shared:
                    with self._step():
                        self._depart(plan, queues.shared)
            remove_short_link(settings.state.redis)
            delete_home(settings.state)
        if settings.file:
            forget(settings.file)
        plan.running = running
        return plan

    @contextmanager
    def _step(self) -> Iterator[None]:
        try:
            yield
        except TreeyardError as error:
            if not self.force:
                error.message = f"{error.message}\n{_ADVICE}"
                raise
            self.skipped += [error] * all(error.message != each.message for each in self.skipped)

    @contextmanager
    def _queues(self, *, alone: bool) -> Iterator[Queues]:
        settings, folder = self.settings, self.settings.state.path / "redis"
        own = settings.model_copy(update={"redis_url": None})
        private = shared = None
        with ExitStack() as stack:

            def connect(url: str) -> Client:
                client = stack.enter_context(Client(url))
                client.status()
                return client

            if (folder / "server.lock").exists() or (
                not settings.redis_url and any(folder.glob("appendonly*"))
            ):
                with self._step():
                    private = connect(stack.enter_context(redis_alone(own) if alone else redis_for(own)))
            if settings.redis_url:
                with self._step():
                    shared = connect(stack.enter_context(redis_for(settings)))
            if private and (guests := {w.host for w in private.status().workers} - {settings.state.host}):
                message = f"Host {min(guests)} uses the private Redis in {folder}. Stop that host first."
                raise TreeyardError("in_use", message)
            yield Queues(private, shared)

    def _release(self) -> None:
        folder = self.settings.folder
        for root in awaiting_release(self.settings.state):
            with self._step():
                why = try_pending_release(self.settings, root) if folder.is_dir() else f"{folder} is gone."
                if why:
                    raise TreeyardError("release_failed", f"The release hook failed for {root.name}: {why}")

    def _mend_checkouts(self) -> None:
        """A landing that was killed leaves a checkout locked, and no later sweep will come to see to it."""
        for repo in self.settings.repos.values():
            mirror = Mirror.of(self.settings.state, repo)
            with self._step():
                if mirror.path.exists() and not is_gone(repo) and (found := UserCheckout.of_target(mirror)):
                    found.recover()

    def _delete_refs(self, plan: Plan) -> None:
        kept: set[Ref] = set()
        for name in dict.fromkeys(ref.repo for ref in plan.refs):
            refs = [ref for ref in plan.refs if ref.repo == name]
            kept |= set(refs)
            with self._step():
                mirror = Mirror.of(self.settings.state, self.settings.repo_named(name))
                left, complaint = delete_refs_at(mirror, {ref.ref: ref.commit for ref in refs})
                kept -= {ref for ref in refs if ref.ref not in left}
                if left:
                    raise TreeyardError("push_refused", f"Cannot delete {min(left)} of {name}: {complaint}")
        plan.kept_refs += [ref for ref in plan.refs if ref in kept]
        plan.refs = [ref for ref in plan.refs if ref not in kept]

    def _depart(self, plan: Plan, client: Client) -> None:
        home = self.settings.state
        reap_leases(home, Roster(client.store, home.host))
        for task in (task for task in plan.tasks if task.shared):
            try:
                client.cancel(task.id)
            except TreeyardError as error:
                # A push that was cut short can only be settled by a sweep, if a host ever joins again.
                if error.code != "too_late":
                    raise
        for task_id in client.store.tasks([root.name for root in home.workspaces.iterdir()]):
            client.store.forget_workspace(task_id, home.host)
        depart(client.store, home.host)
