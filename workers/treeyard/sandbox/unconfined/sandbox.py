"""No sandbox: the operator's explicit choice. Commands still get their own environment, and still end."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from treeyard.base.faults import Transient
from treeyard.base.lease_guard import LeaseGuard
from treeyard.sandbox.host.logins import LoginAdvice
from treeyard.sandbox.host.shared_paths import Links
from treeyard.sandbox.host.survey import HostSurvey
from treeyard.sandbox.protocol import Exit, Job, Mount, Output
from treeyard.sandbox.runner import Runner, plan_for
from treeyard.sandbox.unconfined import leftovers
from treeyard.settings import Settings
from treeyard_queue.errors import InvalidInput


class Unconfined:
    fixed_paths = False
    overlays = False
    mirrors = None

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @property
    def owner(self) -> tuple[int, int]:
        return os.geteuid(), os.getegid()

    def path_of(self, mount: Mount) -> Path:
        return mount.source

    def check(self) -> None:
        limits = self._settings.sandbox
        if sys.platform != "linux" and (limits.memory or limits.processes):
            raise InvalidInput("bad_config", "sandbox.memory and sandbox.processes need Linux. Remove them.")
        leftovers.end_abandoned(self._notes)
        _ = self._host

    def run(self, job: Job, guard: LeaseGuard, output: Output) -> Exit:
        if any(mount.lower for mount in job.mounts):
            raise ValueError("an overlay needs a sandbox")
        sources = {mount.name: mount.source for mount in job.mounts}
        work = sources["work"]
        tmp = sources.get("tmp", work)
        self._host.prepare(job)
        plan = plan_for(job, guard, self._settings)
        plan.folder = str(work)
        plan.env = self._host.env_for(job, sources.get("home", tmp), tmp)
        plan.env = {"USER": self._host.user, "LOGNAME": self._host.user, **plan.env}
        own_code = [str(path) for one in self._host.editables for path in one.import_folders(work)]
        if own_code:
            plan.env["PYTHONPATH"] = ":".join(filter(None, [*own_code, plan.env.get("PYTHONPATH")]))
        leftovers.end_abandoned(self._notes)
        advice = LoginAdvice(self._host.withheld, job, plan.env, output)
        running = Runner(plan, job, guard, advice)
        try:
            with leftovers.noted(self._notes, work) as (marks, lock), _linked(work, self._host.beside(job)):
                plan.env[leftovers.MARK] = marks.mark
                plan.locks += (lock,)
                try:
                    return advice.after(running.run())
                finally:
                    # Only on Linux does a keeper inherit the daemons that leave the process group.
                    if not running.gone or sys.platform != "linux":
                        leftovers.end(marks.but(group=running.group))
        except OSError as error:
            if running.group:
                raise
            raise Transient("sandbox_failed", f"The command did not start: {error}") from error

    @cached_property
    def _host(self) -> HostSurvey:
        return HostSurvey(self._settings)

    @property
    def _notes(self) -> Path:
        return self._settings.state.run / "commands"


@contextmanager
def _linked(work: Path, links: Links) -> Iterator[None]:
    """Only right beside the worktree, and only meanwhile, since Treeyard keeps its own files there too."""
    places = {
        work.parent / place.name: target for place, target in links.items() if place.parent == Path("..")
    }
    for place, target in places.items():
        with suppress(FileExistsError):
            place.symlink_to(target)
    try:
        yield
    finally:
        for place in filter(Path.is_symlink, places):
            place.unlink(missing_ok=True)
