"""A filtered network against slirp4netns: starting a command, a first request, and a large download.

The server is in a network namespace that this makes, so nothing leaves the machine.
"""

import argparse
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from scripts.bench.sandbox import opened, run
from tests.support.internet import Internet
from treeyard.sandbox import Job, Mount, Sandbox

HOST = "packages.corp.example"
_CURL = ("curl", "--silent", "--fail", "--output", "/dev/null")


def compare(label: str, sandboxes: dict[str, Sandbox], job: Job, rounds: int, goal: float | None) -> None:
    times: dict[str, list[float]] = {name: [] for name in sandboxes}
    for _ in range(rounds):
        for name, sandbox in sandboxes.items():
            began = time.perf_counter()
            run(sandbox, job)
            times[name].append((time.perf_counter() - began) * 1000)
            # The keeper takes the network down after the command has ended, which must not count for the next.
            time.sleep(0.05)
    ours, theirs = (statistics.median(times[name]) for name in ("filtered", "private"))
    verdict = f"at most {goal}: {'met' if ours <= goal * theirs else 'MISSED'}" if goal else ""
    print(f"  {label:34} {ours:7.0f} ms {theirs:9.0f} ms {ours / theirs:7.2f}   {verdict}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer runs and a smaller download")
    starts, downloads, megabytes = (5, 1, 50) if parser.parse_args().quick else (60, 7, 500)
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        internet = Internet(Path(scratch, "internet"))
        internet.site(HOST, ports=(80, 443))
        with (internet.files / "big").open("wb") as file:
            file.truncate(megabytes * 10**6)
        sandboxes = {name: opened(home, network=name, allow_hosts=[HOST]) for name in ("filtered", "private")}
        (home / "work").mkdir()
        job = Job(("true",), (Mount("work", home / "work"),), timeout=600)
        print(f"  {'Medians':34} {'filtered':>10} {'slirp4netns':>12} {'ratio':>7}")
        compare("A command that does nothing", sandboxes, job, starts, 1)
        for label, url, rounds, goal in (
            ("One small request, with TLS", f"https://{HOST}/hello", downloads, None),
            (f"{megabytes} MB", f"http://{HOST}/big", downloads, 1.5),
            (f"{megabytes} MB, with TLS", f"https://{HOST}/big", downloads, 1.5),
        ):
            compare(label, sandboxes, replace(job, argv=(*_CURL, url)), rounds, goal)


if __name__ == "__main__":
    main()
