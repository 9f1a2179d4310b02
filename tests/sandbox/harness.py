"""One workspace's folders and a real sandbox around them."""

import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace

import psutil

from tests.support.needs import need
from tests.support.processes import every_process, matching
from tests.support.waiting import until
from treeyard.base.lease_guard import LeaseGuard, lease_clock
from treeyard.sandbox import Exit, Job, Mount, open_sandbox
from treeyard.settings import Settings

TICKER = "while :; do echo >> {name}; sleep 0.02; done"


@dataclass
class Ran:
    exit: Exit
    text: str


class SandboxHarness:
    def __init__(self, folder, kind="bubblewrap", *, config=None, **sandbox):
        if kind == "bubblewrap":
            need(sys.platform == "linux" and shutil.which("bwrap"), "bubblewrap")
            if sandbox.setdefault("network", "none") == "private":
                need(os.access("/dev/net/tun", os.W_OK), "a tun device")
        self.folder = folder
        self.file = folder / "treeyard.toml"
        self.settings = Settings.model_validate(
            {"home": str(folder / "state"), "sandbox": {"kind": kind, **sandbox}, **(config or {})},
            context={"file": self.file, "folder": folder},
        )
        self.file.write_text("# the operator's\n")
        self.sandbox = open_sandbox(self.settings)
        self.root = self.settings.state.workspaces / "one"
        self.work, self.home, self.tmp = (self.root / name for name in ("work", "home", "tmp"))
        for path in (self.work, self.home, self.tmp):
            path.mkdir(parents=True, exist_ok=True)
        self.mounts = tuple(Mount(path.name, path) for path in (self.work, self.home, self.tmp))

    def overlay(self, lower):
        self.mounts = (replace(self.mounts[0], lower=lower), *self.mounts[1:])

    def job(self, script, **options):
        argv = ("sh", "-c", script) if isinstance(script, str) else script
        return Job(argv, self.mounts, **{"timeout": 120, **options})

    def run(self, script, guard=None, **options):
        said = bytearray()
        end = self.sandbox.run(self.job(script, **options), guard or LeaseGuard(), said.extend)
        return Ran(end, said.decode(errors="replace"))

    def says(self, script, **options):
        ran = self.run(script, **options)
        assert ran.exit.ok, ran
        return ran.text.strip()

    def fails(self, script):
        return not self.run(script).exit.ok

    @contextmanager
    def running(self, script, guard=None, **options):
        guard = guard or LeaseGuard(threading.Event())
        with ThreadPoolExecutor(1) as pool:
            try:
                yield pool.submit(self.run, script, guard, **options)
            finally:
                guard.stop.set()

    def wait_for(self, name):
        until((self.work / name).exists, what=name)

    def processes(self):
        """The live processes of this harness's commands: those whose current folder is its worktree."""
        return matching(
            every_process(),
            lambda one: os.path.samefile(f"/proc/{one.pid}/cwd", self.work) and one.name() != "bwrap",
        )


def keeper_of(parent):
    """The latest: that of an earlier command may still be taking down its network."""

    def is_keeper(child):
        return any("keeper.main" in word for word in child.cmdline()) and child.children()

    keepers = until(lambda: matching(psutil.Process(parent).children(), is_keeper), what="the keeper")
    return max(keepers, key=psutil.Process.create_time)


def set_deadline(file, seconds):
    with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT), "w") as stream:
        stream.write(f"{lease_clock() + seconds:020.3f}")
