"""What the sandbox adds to a command, how fast output gets through it, and how soon a command ends."""

import argparse
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from treeyard.base.faults import Stopped
from treeyard.base.lease_guard import LeaseGuard
from treeyard.sandbox import Job, Mount, Sandbox, open_sandbox
from treeyard.settings import Settings

TARGET_MS = 100


def opened(home: Path, **sandbox: object) -> Sandbox:
    chosen = open_sandbox(Settings.model_validate({"home": home, "sandbox": sandbox}))
    chosen.check()
    return chosen


def run(sandbox: Sandbox, job: Job, output: Callable[[bytes], object] = len) -> None:
    if not (end := sandbox.run(job, LeaseGuard(), output)).ok:
        raise SystemExit(f"{job.argv} failed: {end}")


def overhead(home: Path, job: Job, template: Path, rounds: int) -> None:
    filtered = opened(home)
    overlaid = replace(job, mounts=(replace(job.mounts[0], lower=template), *job.mounts[1:]))
    cases = {
        "bare": partial(subprocess.run, job.argv, check=True),
        "filtered network (default)": partial(run, filtered, job),
        "filtered network, overlay": partial(run, filtered, overlaid),
        "filtered network, a host port": partial(run, opened(home, host_ports=[5432]), job),
        "no network (Treeyard's git work)": partial(run, filtered, replace(job, network=False)),
        'kind = "none"': partial(run, opened(home, kind="none"), job),
    }
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(rounds):
        for name, case in cases.items():
            began = time.perf_counter()
            case()
            times[name].append((time.perf_counter() - began) * 1000)
    bare = statistics.median(times.pop("bare"))
    print(f"Added to a command that takes {bare:.1f} ms bare ({rounds} runs; target: under {TARGET_MS} ms)")
    for name, taken in times.items():
        median, high = statistics.median(taken) - bare, statistics.quantiles(taken, n=20)[-1] - bare
        verdict = "met" if median < TARGET_MS else "MISSED"
        print(f"  {name:34} median {median:5.1f} ms   p95 {high:5.1f} ms   {verdict}")


def throughput(sandbox: Sandbox, job: Job, megabytes: int) -> None:
    flood = replace(job, argv=("head", "-c", f"{megabytes}M", "/dev/zero"), secrets=("sk-" + "a" * 40,))
    worker = psutil.Process()
    before = peak = worker.memory_info().rss
    chunks = 0

    def take(_: bytes) -> None:
        nonlocal peak, chunks
        chunks += 1
        if chunks % 64 == 0:
            peak = max(peak, worker.memory_info().rss)

    began = time.perf_counter()
    run(sandbox, flood, take)
    rate = megabytes / (time.perf_counter() - began)
    growth = (peak - before) / 2**20
    print(f"One line of {megabytes} MiB, masked: {rate:.0f} MiB/s; the worker grew by {growth:.1f} MiB")


def footprint(sandbox: Sandbox, job: Job) -> None:
    guard, started = LeaseGuard(), threading.Event()

    def idle() -> None:
        with suppress(Stopped):
            sandbox.run(
                replace(job, argv=("sh", "-c", "echo; exec sleep 600")), guard, lambda _: started.set()
            )

    thread = threading.Thread(target=idle)
    thread.start()
    started.wait(60)
    own = [one for one in psutil.Process().children(recursive=True) if one.name() != "sleep"]
    memory = sum(one.memory_full_info().pss for one in own) / 2**20
    began = time.perf_counter()
    guard.stop.set()
    thread.join()
    print(f"Around a running command: {len(own)} processes, {memory:.1f} MiB (PSS)")
    print(f"From a stop to nothing left: {(time.perf_counter() - began) * 1000:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer runs and less output")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        for name in ("work", "git", "tmp", "home", "inbox", "objects", "template"):
            (home / name).mkdir()
        mounts = tuple(
            Mount(name, home / name) for name in ("work", "git", "tmp", "home", "inbox", "objects")
        )
        job = Job(("true",), mounts, timeout=600)
        overhead(home, job, home / "template", 10 if quick else 100)
        sandbox = opened(home)
        throughput(sandbox, job, 100 if quick else 2000)
        footprint(sandbox, job)


if __name__ == "__main__":
    main()
