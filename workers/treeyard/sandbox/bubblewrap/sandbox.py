"""The sandbox of Linux namespaces."""

import shutil
import sys
import tempfile
from functools import cached_property
from pathlib import Path

from treeyard.base.faults import Transient
from treeyard.base.lease_guard import LeaseGuard
from treeyard.sandbox import exposure
from treeyard.sandbox.bubblewrap import diagnosis, view
from treeyard.sandbox.bubblewrap.options import ROOT, TMP, identity, neighbours, options
from treeyard.sandbox.filtering import Filtering
from treeyard.sandbox.host.logins import LoginAdvice
from treeyard.sandbox.host.survey import HostSurvey
from treeyard.sandbox.protocol import Exit, Job, Mirrors, Mount, Output
from treeyard.sandbox.runner import Runner, plan_for
from treeyard.settings import Settings

_PROBE_TIMEOUT = 60


class Bubblewrap:
    fixed_paths = True

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @property
    def owner(self) -> tuple[int, int]:
        return identity(self._host)[1:]

    @property
    def mirrors(self) -> Mirrors | None:
        return self._filtering.mirrors if self._settings.sandbox.is_filtered else None

    def path_of(self, mount: Mount) -> Path:
        return ROOT / mount.name

    def check(self) -> None:
        if sys.platform != "linux":
            raise diagnosis.not_linux()
        diagnosis.require_paths(self._settings.sandbox)
        try:
            self._probe(Job(("true",), (), _PROBE_TIMEOUT))
        except Transient as failure:
            raise diagnosis.explain(failure.message, diagnosis.Machine.here()) from failure
        _ = self.overlays

    @cached_property
    def overlays(self) -> bool:
        """Tried for real: some filesystems take the mount, but cannot mark a replaced folder as such."""
        with tempfile.TemporaryDirectory(dir=self._settings.state.run, ignore_cleanup_errors=True) as folder:
            lower, upper = Path(folder, "lower"), Path(folder, "upper")
            (lower / "a" / "b").mkdir(parents=True)
            upper.mkdir()
            script = ("sh", "-c", "rmdir a/b a && mkdir a && test ! -e a/b")
            try:
                self._probe(Job(script, (Mount("work", upper, lower=lower),), _PROBE_TIMEOUT, network=False))
            except Transient:
                return False
        return True

    def run(self, job: Job, guard: LeaseGuard, output: Output) -> Exit:
        network = self._settings.sandbox.network if job.network else "none"
        plan = plan_for(job, guard, self._settings)
        plan.bwrap = self._program("bwrap")
        plan.own_network = network != "host"
        plan.slirp = self._program("slirp4netns") if network == "private" else None
        if network == "filtered":
            self._filtering.apply(plan, job)
        elif job.network and plan.own_network:
            plan.host_ports = tuple({*exposure.forwarded_ports(self._settings), *job.host_ports})
        plan.overlays = tuple(
            (
                str(mount.lower),
                str(mount.source),
                str(mount.source.with_name(f".{mount.source.name}.overlay")),
            )
            for mount in job.mounts
            if mount.lower
        )
        names = {mount.name for mount in job.mounts}
        self._host.prepare(job)
        home = ROOT / "home" if "home" in names else TMP
        tmp = ROOT / "tmp" if "tmp" in names else TMP
        env = self._host.env_for(job, home, tmp)
        if self._settings.sandbox.is_filtered:
            env = self._filtering.without_proxies(env)
        shown = self._view if job.network else view.for_git(self._view)
        shown = [*shown, *neighbours(self._host.beside(job), shown)]
        plan.options = tuple(options(self._host, shown, job.mounts, env, plan))
        advice = LoginAdvice(self._host.withheld, job, env, output)
        return advice.after(Runner(plan, job, guard, advice).run())

    @cached_property
    def _host(self) -> HostSurvey:
        return HostSurvey(self._settings)

    @cached_property
    def _filtering(self) -> Filtering:
        return Filtering(self._settings, self._host)

    @cached_property
    def _view(self) -> list[view.ViewEntry]:
        return view.survey(self._settings, self._host)

    def _program(self, name: str) -> str:
        if found := shutil.which(name, path=self._host.env["PATH"]):
            return found
        raise Transient("sandbox_failed", f"The sandbox did not start: {name} is not installed.")

    def _probe(self, job: Job) -> None:
        said = bytearray()
        if not (end := self.run(job, LeaseGuard(), said.extend)).ok:
            why = said.decode(errors="replace").strip() or end.cause
            raise Transient("sandbox_failed", f"The sandbox cannot run a command: {why}.")
