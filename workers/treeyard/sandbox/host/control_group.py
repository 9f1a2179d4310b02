"""The memory limit of the control group that this process is in, as in a container or under systemd."""

from contextlib import suppress
from pathlib import Path

import psutil


def memory_limit(
    root: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")
) -> tuple[int, str] | None:
    """The lowest limit on the way up that is below the machine's memory, with the memory.stat beside it."""
    found = []
    with suppress(OSError):
        for line in own.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            top, name = (root / "memory", "memory.limit_in_bytes") if controllers else (root, "memory.max")
            # A container may be told its path on the host, and yet have its own group mounted at the top.
            for group in (Path(path), *Path(path).parents):
                with suppress(OSError, ValueError):
                    folder = top / group.relative_to("/")
                    found.append((int((folder / name).read_text()), str(folder / "memory.stat")))
    lowest = min(found, default=None)
    return lowest if lowest and lowest[0] < psutil.virtual_memory().total else None
