"""The memory of the host, or of the control group that the worker is in, and who is using it up."""

import resource

_MOST_TO_KEEP_FREE = 1 << 30


def sum_of(path: str, fields: tuple[bytes, ...]) -> int:
    """Of the lines that start with one of `fields`, in bytes where they are in kB. 0 if it cannot be read."""
    try:
        with open(path, "rb") as file:
            rows = [line.split() for line in file if line.startswith(fields)]
    except OSError:
        return 0
    return sum(int(row[1]) * (1024 if row[-1] == b"kB" else 1) for row in rows)


def used_by(members: list[int], *, exactly: bool) -> int:
    """Resident sizes are cheap to read, but count shared pages once for each process."""
    name, fields = (
        ("smaps_rollup", (b"Pss_Anon:", b"Pss_Shmem:"))
        if exactly
        else ("status", (b"RssAnon:", b"RssShmem:"))
    )
    return sum(sum_of(f"/proc/{pid}/{name}", fields) for pid in members)


def put_first_in_line() -> None:
    """Have the kernel's out-of-memory killer take this process, and all that it starts, before any worker."""
    try:
        with open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
            file.write(b"1000")
    except OSError:
        return  # Not Linux.


class HostMemory:
    """Over the time of one command. `group` is the limit and the memory.stat of a control group, if one binds."""

    def __init__(self, group: tuple[int, str] | None) -> None:
        self.group = group
        self.total = group[0] if group else sum_of("/proc/meminfo", (b"MemTotal:",))
        self.kills = _kills()
        self.peak = 0

    def available(self) -> int:
        machine = sum_of("/proc/meminfo", (b"MemAvailable:", b"SwapFree:"))
        if not self.group:
            return machine
        # The page cache gives way, so it does not count. The first two names are cgroup v2's.
        used = sum_of(self.group[1], (b"anon ", b"shmem ", b"total_rss ", b"total_shmem "))
        return min(machine, self.total - used)

    def is_short(self) -> bool:
        return self.available() < self.total // 4

    def excess(self, members: list[int]) -> str | None:
        """Words for the log, if memory is about to run out and these processes hold most of it."""
        self.peak = max(self.peak, used := used_by(members, exactly=False))
        nearly_out = self.available() < min(self.total // 10, _MOST_TO_KEEP_FREE)
        if nearly_out and 2 * used > self.total and 2 * (used := used_by(members, exactly=True)) > self.total:
            return f"{used >> 20} MiB of memory, when the host had almost none left of its {self.total >> 20} MiB"
        return None

    def verdict(self, status: int) -> tuple[str, str] | None:
        """For a command that has failed and is gone: a report, if the kernel ran out of memory meanwhile."""
        if not self.total or _kills() == self.kills:
            return None
        peak = max(self.peak, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
        if 4 * peak >= self.total:
            return "limit", f"{peak >> 20} MiB of memory, when the host ran out of its {self.total >> 20} MiB"
        return ("starved", "") if status == 128 + 9 else None


def _kills() -> int:
    return sum_of("/proc/vmstat", (b"oom_kill ",))
