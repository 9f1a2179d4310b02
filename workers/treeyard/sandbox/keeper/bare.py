"""Keeps a command that has no sandbox."""

import os
import sys

from . import kernel
from .plan import Plan
from .watchdog import ProcessTree, Watchdog

_LINUX = sys.platform == "linux"


class Descendants(ProcessTree):
    """On Linux orphans come to the keeper, so no daemon leaves its tree. Elsewhere, the process group."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.group = 0

    def start(self) -> int:
        if _LINUX:
            kernel.prctl(kernel.SET_CHILD_SUBREAPER, 1)
        os.chdir(self.plan.folder)
        self.group = kernel.spawn(list(self.plan.argv), self.plan.env)
        os.chdir("/")
        self.plan.report("group", self.group)
        return self.group

    def members(self) -> list[int]:
        children: dict[int, list[int]] = {}
        for name in filter(str.isdecimal, os.listdir("/proc") if _LINUX else ()):
            try:
                with open(f"/proc/{name}/stat", "rb", buffering=0) as file:
                    parent = int(file.read(512).rpartition(b")")[2].split()[1])
            except (OSError, IndexError):
                continue
            children.setdefault(parent, []).append(int(name))
        found = [os.getpid()]
        for pid in found:
            found += children.pop(pid, ())
        return found[1:]

    def send(self, number: int) -> None:
        for target in self.members() if _LINUX else [-self.group] * bool(self.group):
            _deliver(target, number)

    def lingers(self) -> bool:
        return not _LINUX and _deliver(-self.group, 0)


def _deliver(target: int, number: int) -> bool:
    try:
        os.kill(target, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def keep(plan: Plan) -> None:
    Watchdog(plan, Descendants(plan)).run()
    for lock in plan.locks:
        os.close(lock)
    plan.report("gone")
