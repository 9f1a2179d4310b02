"""Landing tasks: a lone one beside its gate, and many beside mergetrain and a loop that lands one at a time."""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from scripts.bench.throughput import fill, sources, timed_run, wait_until_idle
from tests.support.repos import GIT_ENV, commit, git, make_repo
from tests.support.waiting import until
from tests.support.yard import Yard

MERGETRAIN = "3.7.1"


@dataclass(frozen=True)
class Case:
    name: str
    seconds: float
    """How long the gate takes."""
    check: str
    files: tuple[str, ...]
    """The file that each task adds."""
    target: float
    """Most of mergetrain's time that Treeyard may take."""


@dataclass(frozen=True)
class Result:
    seconds: float
    runs: int
    in_series: int
    """Runs that ended before the last push, each begun when another was over."""

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s, {self.runs:2} gate runs, {self.in_series:2} in series"


class Meter:
    """Counts gate runs as they start, and stamps each move of the target as the remote sees it."""

    def __init__(self, folder: Path, origin: Path, case: Case) -> None:
        self._origin, self._case = origin, case
        self._runs, self._pushes, self.gate = folder / "runs", folder / "pushes", folder / "gate.sh"
        self.gate.write_text(f"date +%s.%N >> {self._runs}\nsleep {case.seconds}\n{case.check}\n")
        hook = origin / "hooks" / "post-receive"
        hook.write_text(
            f"#!/bin/sh\nif grep -q ' refs/heads/main$'; then date +%s.%N >> {self._pushes}; fi\n"
        )
        hook.chmod(0o755)

    @property
    def complete(self) -> bool:
        landed = set(git(self._origin, "ls-tree", "--name-only", "main").split()) & set(self._case.files)
        return landed == {name for name in self._case.files if name.startswith("good")}

    def result(self, began: float) -> Result:
        if not self.complete:
            raise SystemExit(f"{self._case.name}: the target lacks a good task, or has a bad one")
        ended, starts = float(self._pushes.read_text().split()[-1]), self._runs.read_text().split()
        series = [0.0]
        for start in sorted(map(float, starts)):
            if series[-1] + self._case.seconds <= start < ended - self._case.seconds:
                series.append(start)
        return Result(ended - began, len(starts), len(series) - 1)


def treeyard(folder: Path, case: Case, **repo: int) -> Result:
    """The gate is a sweep gate, so that bad tasks reach the sweep. They are given no second round."""
    config = {"sweep_gates": {"gate": f"sh {folder}/shared/gate.sh"}, **repo}
    with redirect_stdout(io.StringIO()), closing(Yard(folder, bare=True, repo=config)) as yard:
        meter = Meter(yard.shared, yard.target, case)
        yard.client.pause(sweep=True)
        yard.up()
        for name in case.files:
            yard.add(name, f"echo {name} > {name}", max_rounds=1)
        until(lambda: yard.client.status().count("merging") == len(case.files), timeout=600)
        until(lambda: not any(worker.busy for worker in yard.client.status().workers))
        began = time.time()
        yard.cli("resume", "--sweep")
        yard.client.wait_many(case.files, 600)
        return meter.result(began)


def with_branches(folder: Path, case: Case) -> tuple[Path, Meter]:
    gates = f"version: 2\nproject:\n  name: bench\ngates:\n  - name: gate\n    run: sh {folder}/gate.sh\n"
    repo = make_repo(folder / "repo", {".gitignore": ".mergetrain/\n", ".mergetrain.yaml": gates})
    git(folder, "clone", "-q", "--bare", repo, "origin.git")
    git(repo, "remote", "add", "-f", "origin", folder / "origin.git")
    for name in case.files:
        git(repo, "worktree", "add", "-q", "-b", name, folder / name, "main")
        commit(folder / name, {name: f"{name}\n"})
    return repo, Meter(folder, folder / "origin.git", case)


def one_at_a_time(folder: Path, case: Case) -> Result:
    repo, meter = with_branches(folder, case)
    began = time.time()
    for name in case.files:
        git(repo, "merge", "-q", "--no-ff", "--no-edit", name)
        if subprocess.run(["sh", meter.gate], cwd=repo).returncode == 0:
            git(repo, "push", "-q", "origin", "main")
        else:
            git(repo, "reset", "-q", "--hard", "HEAD^")
    return meter.result(began)


def mergetrain(folder: Path, case: Case, program: Path) -> Result:
    repo, meter = with_branches(folder, case)
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), **GIT_ENV}

    def run(*args: str | Path, check: bool = True) -> None:
        offline = ["unshare", "--map-root-user", "--net", program, *args]
        subprocess.run(offline, cwd=repo, env=env, check=check, capture_output=True)

    for name in case.files:
        run("enqueue", "--auto", "--task", name, "--branch", name, "--worktree", folder / name)
    began = time.time()
    # Single turns of its daemon, back to back, so that no polling interval is counted against it.
    for _ in range(5):
        run("daemon", "--once", check=False)
        if meter.complete:
            break
    return meter.result(began)


def install_mergetrain(folder: Path) -> Path:
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin" / "pip", "install", "-q", f"mergetrain=={MERGETRAIN}"], check=True)
    return folder / "bin" / "mergetrain"


def cases(count: int, seconds: float, bad: tuple[int, int]) -> dict[str, Case]:
    good = tuple(f"good{n}" for n in range(1, count + 1))
    mixed = tuple(f"bad{n}" if n in bad else name for n, name in enumerate(good, 1))
    two_bad = f"{count} tasks, {seconds} s gate, tasks {bad[0]} and {bad[1]} bad"
    return {
        "good": Case(f"{count} tasks, {seconds} s gate, all good", seconds, "true", good, 0.8),
        "bad": Case(two_bad, seconds, "! ls bad* >/dev/null 2>&1", mixed, 0.28),
        "named": Case(
            f"{two_bad}, and the output names their files", seconds, "! ls bad* 2>/dev/null", mixed, 0.18
        ),
        "instant": Case(f"{count} tasks, instant gate", 0, "true", good, 0.6),
    }


def against(figure: float, most: float) -> str:
    return (
        f"{figure:.2f}".removesuffix(".00")
        + f" (target: at most {most}) {'met' if figure <= most else 'MISSED'}"
    )


def beside_peers(folder: Path, case: Case, program: Path) -> None:
    print(f"{case.name}, from `treeyard resume --sweep` to the last push")
    for name in ("serial", "peer", "own"):
        (folder / name).mkdir()
    # A loop learns nothing from the output, so it is not timed twice.
    if "names" not in case.name:
        print(f"  {'one at a time':20}{one_at_a_time(folder / 'serial', case)}", flush=True)
    print(
        f"  {f'mergetrain {MERGETRAIN}':20}{(peer := mergetrain(folder / 'peer', case, program))}", flush=True
    )
    print(f"  {'Treeyard':20}{(own := treeyard(folder / 'own', case))}")
    print(f"  share of mergetrain's time: {against(own.seconds / peer.seconds, case.target)}")


def one_run_at_once(folder: Path, case: Case) -> None:
    own = treeyard(folder, case, sweep_parallel=1)
    print(f"{case.name}, sweep_parallel = 1\n  {'Treeyard':20}{own}\n  gate runs: {against(own.runs, 14)}")


def lone(folder: Path, seconds: float, rounds: int) -> None:
    """With the default sandbox and an agent that edits one file. The gate is also timed by hand, in turn."""
    gate = f"echo >> {folder}/shared/runs; sleep {seconds}"
    times, by_hand = [], []
    with redirect_stdout(io.StringIO()), closing(Yard(folder, gates={"test": gate}, workers=4)) as yard:
        fill(yard.checkout, sources(600, 2000))
        yard.up()
        timed_run(yard, {"first": "echo >> README.md"})
        for number in range(rounds):
            wait_until_idle(yard)
            began = time.perf_counter()
            subprocess.run(gate, shell=True, check=True)
            by_hand.append(time.perf_counter() - began)
            times.append(timed_run(yard, {f"t{number}": "echo >> README.md"}))
        runs = ((yard.shared / "runs").read_text().count("\n") - rounds) / (rounds + 1)
    print(
        f"A lone task with a {seconds} s gate, 600 files, warm fleet: `treeyard run` to its exit, median of {rounds}"
    )
    print(f"  {'the gate by hand':20}{median(by_hand):6.2f} s\n  {'Treeyard':20}{median(times):6.2f} s")
    print(
        f"  gate runs: {against(runs, 1)}\n  times the gate: {against(median(times) / median(by_hand), 1.3)}"
    )


def main() -> None:
    known = ("lone", "good", "bad", "named", "serial", "instant")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(known))
    parser.add_argument(
        "--quick", action="store_true", help="8 tasks and short gates; the targets are not for these"
    )
    args = parser.parse_args()
    if unknown := set(args.cases) - set(known):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    trains = cases(8, 0.5, (3, 6)) if args.quick else cases(32, 2, (11, 23))
    with tempfile.TemporaryDirectory(prefix="treeyard-bench-") as scratch:
        program = None
        for name in args.cases or known:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            if name == "lone":
                lone(folder, *((1, 1) if args.quick else (5, 5)))
            elif name == "serial":
                one_run_at_once(folder, trains["bad"])
            else:
                program = program or install_mergetrain(Path(scratch, "mergetrain"))
                beside_peers(folder, trains[name], program)


if __name__ == "__main__":
    main()
