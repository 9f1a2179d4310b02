"""How much work a machine can take at once."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_GIB = 1024**3
_CGROUP = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Capacity:
    cores: int
    memory: int

    @classmethod
    def here(cls) -> "Capacity":
        """In a container, its limits rather than the host's."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        memory = psutil.virtual_memory().total
        with suppress(OSError, ValueError):
            memory = min(memory, int((_CGROUP / "memory.max").read_text()))
        with suppress(OSError, ValueError):
            quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
            cores = min(cores, max(1, quota // period))
        return cls(cores, memory)

    @property
    def workers(self) -> int:
        """An agent mostly waits for its model, so two share a core. Each gets 2 GiB, after 2 for the rest."""
        return max(1, min(2 * self.cores, self.memory // (2 * _GIB) - 1, 16))

    @property
    def sweep_parallel(self) -> int:
        """A gate run keeps a core busy, and comes on top of the running tasks."""
        return max(1, min(self.cores, self.memory // (6 * _GIB), 8))
