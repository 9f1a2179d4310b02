"""Dedup beside `jdupes -B` on XFS and Btrfs, what a second pass reads, and how much a pass slows tasks."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path
from statistics import mean, median, stdev
from typing import Any

import psutil

from scripts.bench.throughput import fill, sources
from tests.support.volumes import free_bytes, mounted
from tests.support.waiting import until
from tests.support.yard import Yard
from treeyard.base.process import locate
from treeyard.disk.dedup import Area, deduplicate

LIMIT = 64 * 1024
MB = 1e6
AT_ONCE = 2
"""Tasks. With many more than there are cores, a pass at the lowest priority would hardly get to run."""
ALONE_SECONDS, MOST_SECONDS = 8, 20
WORK = "cat src/*/*/* | cksum; find node_modules -type f | wc -l"
DUTY = """
import sys
from treeyard.fleet.jobs import Jobs
from treeyard.sandbox import open_sandbox
from treeyard.settings import load_settings
from treeyard_queue.store import Store
settings = load_settings()
jobs = Jobs(settings, Store(sys.argv[1]), open_sandbox(settings))
print(flush=True)
sys.stdin.readline()
jobs.duty("dedup")
"""


def lay_out(volume: Path, files: int, installs: int = 3) -> list[Area]:
    """Separate installs of the same packages. One file in ten differs in its last byte."""
    areas = [Area(volume / f"workspace{n}", ("node_modules",)) for n in range(installs)]
    for area in areas:
        rng = random.Random(1)
        for n in range(files):
            content = rng.randbytes(min(int(rng.lognormvariate(8, 1.8)), 16 << 20))
            file = area.root / f"node_modules/package{n // 24}/lib{n // 8 % 3}/{n}.js"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content + area.root.name.encode() * (n % 10 == 0))
    return areas


def jdupes(areas: list[Area], ledger: Path) -> None:
    folders = [area.root / area.paths[0] for area in areas]
    subprocess.run(["jdupes", "-qrB", "-X", f"size+=:{LIMIT}", *folders], check=True, capture_output=True)


def treeyard(areas: list[Area], ledger: Path) -> None:
    deduplicate(areas, ledger, LIMIT)


def data_bytes(areas: list[Area]) -> int:
    """What the large files occupy, with shared blocks counted once. Unlike `df`, it has no metadata noise."""
    files = [path for area in areas for path in area.root.rglob("*.js") if path.stat().st_size >= LIMIT]
    report = subprocess.run(["filefrag", "-v", "-b4096", *files], check=True, capture_output=True, text=True)
    blocks: set[int] = set()
    for fields in (line.split(":") for line in report.stdout.splitlines()):
        if fields[0].strip().isdecimal():
            first, last = map(int, fields[2].split(".."))
            blocks.update(range(first, last + 1))
    return len(blocks) * 4096


def measure(kind: str, files: int, tool: Callable[[list[Area], Path], None]) -> tuple[float, int]:
    """Seconds taken and bytes freed, on a new volume."""
    with mounted(kind, 4096) as volume, tempfile.TemporaryDirectory() as state:
        areas, ledger = lay_out(volume, files), Path(state, "ledger")
        free_bytes(volume)
        before, began = data_bytes(areas), time.perf_counter()
        tool(areas, ledger)
        seconds = time.perf_counter() - began
        free_bytes(volume)
        if tool is treeyard:
            second_pass(kind, areas, ledger)
        return seconds, before - data_bytes(areas)


def second_pass(kind: str, areas: list[Area], ledger: Path) -> None:
    read, size = psutil.Process().io_counters().read_chars, os.path.getsize(ledger)
    began = time.perf_counter()
    report = deduplicate(areas, ledger, LIMIT)
    seconds, read = time.perf_counter() - began, psutil.Process().io_counters().read_chars - read
    print(
        f"{kind:6} second pass: {seconds:.2f} s, {report.bytes_read} bytes of files read (target: 0); "
        f"the kernel counts {read:,} bytes read in all, and the ledger has {size:,}"
    )


def beside_jdupes(kind: str, files: int, rounds: int) -> None:
    locate("jdupes")
    print(f"{kind:6} 3 workspaces of {files:,} dependency files, warm page cache, median of {rounds}")
    runs = [(*measure(kind, files, treeyard), *measure(kind, files, jdupes)) for _ in range(rounds)]
    ours, our_bytes, theirs, their_bytes = map(median, zip(*runs, strict=True))
    if not their_bytes:
        raise SystemExit(f"jdupes freed nothing on {kind}, so there is nothing to compare with.")
    print(
        f"{kind:6} freed {our_bytes / MB:.1f} MB, jdupes {their_bytes / MB:.1f} MB: "
        f"ratio {our_bytes / their_bytes:.2f} (target: at least 1)\n"
        f"{kind:6} {ours:.2f} s, jdupes {theirs:.2f} s: ratio {ours / theirs:.2f} (target: at most 2)"
    )


class Stream:
    """Keeps every worker busy: as each task lands, the next is enqueued."""

    def __init__(self, yard: Yard) -> None:
        self._yard, self._numbers = yard, count()

    def pace(self, over: Callable[[], bool]) -> float:
        """The mean seconds of a task."""

        def one_after_another(_: int) -> list[float]:
            times: list[float] = []
            while not (times and over()):
                name, began = f"t{next(self._numbers)}", time.perf_counter()
                if (task := self._yard.run(name, f"{WORK}; touch {name}")).state != "landed":
                    raise SystemExit(f"{name} did not land: {task.reason}")
                times.append(time.perf_counter() - began)
            return times

        with ThreadPoolExecutor(AT_ONCE) as pool:
            return mean(each for times in pool.map(one_after_another, range(AT_ONCE)) for each in times)

    def pace_for(self, seconds: float) -> float:
        wait_until_landed_work_is_gone(self._yard)
        end = time.monotonic() + seconds
        return self.pace(lambda: time.monotonic() > end)

    def pace_during_a_pass(self) -> tuple[float, float]:
        """Also the share of the pass's CPU time that fell beside tasks. It is the real duty, at its real priority."""
        argv = [sys.executable, "-P", "-c", DUTY, self._yard.redis_url]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(argv, env=self._yard.env, start_new_session=True, **pipes) as duty:
            assert duty.stdin
            assert duty.stdout
            duty.stdout.readline()
            process, end = psutil.Process(duty.pid), time.monotonic() + MOST_SECONDS

            def cpu() -> float:
                return float(sum(process.cpu_times()[:4]))

            def ended() -> bool:
                return bool(process.status() == psutil.STATUS_ZOMBIE)

            # It rests only while tasks run, so they start first.
            before, begin = cpu(), threading.Timer(0.5, duty.stdin.close)
            begin.start()
            pace = self.pace(lambda: ended() or time.monotonic() > end)
            beside = cpu() - before
            until(ended, timeout=600, what="the pass")
            share = beside / (cpu() - before)
        if duty.returncode:
            raise SystemExit("The dedup duty failed.")
        return pace, share


def wait_until_landed_work_is_gone(yard: Yard) -> None:
    until(lambda: not [*yard.home.glob("workspaces/t*"), *yard.home.glob("trash/*")], timeout=300)
    free_bytes(yard.home)


def beside_tasks(files: int, rounds: int) -> None:
    """Each pass meets one more kept workspace, with an install of its own that is all still to be shared.

    A stretch with a pass is compared with those before and after it, so that a drift in the pace cancels out.
    """
    with mounted("xfs", 8192) as volume:
        installed = lay_out(volume, files, installs=1)[0].root / "node_modules"
        config = {"repo": {"setup": f"cp -a {installed} ."}, "sandbox": {"readable": [installed]}}
        tracked = {".gitignore": "node_modules\n"}
        yard = Yard(volume / "yard", tracked, gates={"test": WORK}, workers=AT_ONCE, **config)
        with closing(yard):
            fill(yard.checkout, sources(3500, 2000))
            yard.up()
            kept = [yard.run(f"kept{n}", "exit 7", max_rounds=1).workspace for n in range(rounds)]
            stream = Stream(yard)
            stream.pace_for(0)
            alone, ratios = [stream.pace_for(ALONE_SECONDS)], []
            for workspace in kept:
                subprocess.run(["cp", "-a", "--reflink=never", installed, workspace], check=True)
                wait_until_landed_work_is_gone(yard)
                before = shared_bytes(yard)
                beside, share = stream.pace_during_a_pass()
                if not (freed := shared_bytes(yard) - before):
                    raise SystemExit("The pass shared nothing.")
                alone.append(stream.pace_for(ALONE_SECONDS))
                ratios.append(beside / mean(alone[-2:]))
                print(
                    f"tasks  {beside:.2f} s each beside a pass, {alone[-2]:.2f} s before, {alone[-1]:.2f} s after. "
                    f"The pass freed {freed / MB:.0f} MB and did {share:.0%} of its work beside them.",
                    flush=True,
                )
    slower, error = mean(ratios) - 1, stdev(ratios) / rounds**0.5
    print(
        f"tasks  {AT_ONCE} at once are slowed by {slower:+.1%}, standard error {error:.1%} "
        f"(target: under 10%) {'met' if slower < 0.1 else 'MISSED'}"
    )


def shared_bytes(yard: Yard) -> float:
    return sum(series.value for series in yard.client.metrics().counters if "dedup_bytes" in series.name)


def main() -> None:
    known = ("xfs", "btrfs", "tasks")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(known))
    parser.add_argument("--quick", action="store_true", help="a tenth of the files")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(known):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    files = 2500 if args.quick else 25_000
    for name in args.cases or known:
        if name == "tasks":
            beside_tasks(files, 2 if args.quick else 4)
        else:
            beside_jdupes(name, files, 1 if args.quick else 3)


if __name__ == "__main__":
    main()
