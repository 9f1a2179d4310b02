"""Processes that have their current folder in a tree."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Occupant:
    pid: int
    name: str
    folder: Path
    started: float
    """With `pid`, it tells this process from a later one that has the same number."""


def is_occupied(root: Path) -> bool:
    """As `occupants`, but quick enough for a task's path. For Linux."""
    inside = f"{root.resolve()}/"
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            if f"{os.readlink(f'/proc/{pid}/cwd')}/".startswith(inside):
                return True
    return False


def occupants(roots: Iterable[Path]) -> dict[Path, list[Occupant]]:
    """The other processes in each root, from one look at the process table. Only root sees other users'."""
    real = {root: root.resolve() for root in roots}
    found: dict[Path, list[Occupant]] = {root: [] for root in real}
    for pid in set(psutil.pids()) - {os.getpid()} if real else ():
        try:
            process = psutil.Process(pid)
            folder = Path(process.cwd())
            for root in (root for root in real if folder.is_relative_to(real[root])):
                found[root].append(Occupant(pid, process.name(), folder, process.create_time()))
        except (psutil.Error, OSError):
            continue
    return found
