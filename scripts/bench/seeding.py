"""What a warm workspace costs in time, disk and memory, on each filesystem. Needs root, npm and Cargo."""

import argparse
import json
import random
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from statistics import median

import psutil

from scripts.bench.throughput import wait_until_idle
from tests.support.repos import git, write
from tests.support.volumes import free_bytes, mounted
from tests.support.waiting import until
from tests.support.yard import Yard
from tests.workspace.harness import WorkspaceHarness, sh
from treeyard_queue.task import Task

QUICK_PACKAGES = {"lodash": "4.17.21", "typescript": "5.6.3"}
PACKAGES = QUICK_PACKAGES | {
    "core-js": "3.38.1", "date-fns": "3.6.0", "eslint": "8.57.1", "jest": "29.7.0", "next": "14.2.15",
    "react": "18.3.1", "react-dom": "18.3.1", "rxjs": "7.8.1", "webpack": "5.95.0",
}  # fmt: skip
NPM = ["npm", "--no-audit", "--no-fund", "--ignore-scripts", "--loglevel=error"]
CASES = {"ext4": "ext4", "xfs": "xfs", "btrfs": "btrfs", "memory": "xfs"}
"""Each with its filesystem."""


def line(what: str, figure: str, target: str = "", met: bool | None = None) -> None:
    verdict = "" if met is None else "met" if met else "MISSED"
    print(f"  {what:48} {figure:24} {target:18} {verdict}".rstrip(), flush=True)


def call(*argv: object, cwd: Path | None = None) -> None:
    subprocess.run([str(word) for word in argv], cwd=cwd, check=True, stdout=subprocess.DEVNULL)


def timed(action: Callable[..., object], *args: object, **more: object) -> float:
    began = time.perf_counter()
    action(*args, **more)
    return time.perf_counter() - began


def npm_project(folder: Path, quick: bool) -> dict[str, str]:
    """The tracked files. Their dependencies are left installed in `folder`, and in npm's cache."""
    manifest = {"package.json": json.dumps({"dependencies": QUICK_PACKAGES if quick else PACKAGES})}
    write(folder, manifest)
    call(*NPM, "install", cwd=folder)
    dice = random.Random(0)
    words = [f"{dice.getrandbits(24):x}" for _ in range(2000)]
    sources = {
        f"src/m{n // 20}/f{n}.js": "// " + " ".join(dice.choices(words, k=dice.randrange(100, 3000)))
        for n in range(300 if quick else 3500)
    }
    lock = (folder / "package-lock.json").read_text()
    return {".gitignore": "node_modules\n", "package-lock.json": lock, **manifest, **sources}


def ran_through(task: Task) -> None:
    """Each agent ends by failing on purpose, so that its workspace is kept and no sweep disturbs the next."""
    if not (task.reason and "status 7" in task.reason.message):
        raise SystemExit(f"{task.id} did not run to its end: {task.reason}")


def claim_to_agent(yard: Yard, name: str, *, lands: bool) -> float:
    """A task that fails keeps its workspace, and so leaves no spare."""
    script = (
        f"date +started=%s.%N; test -d node_modules/lodash; echo >>src/m0/f0.js; exit {0 if lands else 7}"
    )
    task = yard.run(name, script, max_rounds=1)
    assert task.seeding.startswith("overlay"), task
    assert task.state == "landed" or not lands, task
    claimed = next(step.at for step in yard.client.history(name) if step.state == "running")
    return float(re.findall(r"started=([\d.]+)", yard.log(name))[0]) - claimed.timestamp()


def start(yard: Yard, volume: Path, rounds: int, with_npm: bool) -> None:
    yard.up()
    yard.add("cold", "exit 7", max_rounds=1)
    yard.wait("cold", timeout=900)
    wait_until_idle(yard)
    for spare in yard.home.glob("spares/*"):
        shutil.rmtree(spare)
    yard.cli("gc")
    first, ours, bare, our_disk, bare_disk = [], [], [], [], []
    for number in range(rounds):
        before = free_bytes(volume)
        first.append(claim_to_agent(yard, f"kept{number}", lands=False))
        our_disk.append(before - free_bytes(volume))
    claim_to_agent(yard, "leaves-spares", lands=True)
    for number in range(rounds):
        wait_until_idle(yard)
        before = free_bytes(volume)
        bare.append(timed(git, yard.checkout, "worktree", "add", "--detach", volume / f"bare{number}"))
        bare_disk.append(before - free_bytes(volume))
        ours.append(claim_to_agent(yard, f"warm{number}", lands=True))
    yard.stop()
    warm, add = median(ours), median(bare)
    line("git worktree add", f"{add:.2f} s")
    line("claim to agent start", f"{warm:.2f} s, {warm / add:.2f}x that", "at most 0.5x", warm <= add / 2)
    line("the same with no spare checkout", f"{median(first):.2f} s, {median(first) / add:.2f}x that")
    template = next(yard.home.glob("templates/*/tree/node_modules"))
    slow = add + timed(call, "cp", "-a", "--reflink=auto", template, volume / "bare0")
    line(
        "with cp -a --reflink=auto", f"{slow:.2f} s, {slow / warm:.1f}x ours", "at least 3x", slow >= 3 * warm
    )
    if with_npm:
        free_bytes(volume)
        slow = add + timed(call, *NPM, "ci", "--prefer-offline", cwd=volume / "bare1")
        figure = f"{slow:.2f} s, {slow / warm:.1f}x ours"
        line("with npm ci --prefer-offline", figure, "at least 30x", slow >= 30 * warm)
    checkout, extra = median(bare_disk) / 1e6, (median(our_disk) - median(bare_disk)) / 1e6
    line("new disk for a workspace", f"{checkout:.1f} MB {extra:+.2f} MB", "at most +2 MB", extra <= 2)


def cargo(folder: Path) -> None:
    """Eight crates, each of which needs the one before."""
    files = {".gitignore": "target\n", "Cargo.toml": '[workspace]\nmembers = ["c?"]\nresolver = "2"\n'}
    for n in range(8):
        needs = f'[dependencies]\nc{n - 1} = {{ path = "../c{n - 1}" }}\n' if n else ""
        files[f"c{n}/Cargo.toml"] = f'[package]\nname = "c{n}"\nversion = "0.1.0"\nedition = "2021"\n{needs}'
        files[f"c{n}/src/lib.rs"] = f"pub const N: u8 = {f'c{n - 1}::N' if n else 0};\n"
    write(folder / "source", files)
    call("cargo", "generate-lockfile", "--offline", "--quiet", cwd=folder / "source")
    with WorkspaceHarness(folder, files, warm="cargo build --offline").claim() as workspace:
        fresh, edited = (
            re.findall(r"Compiling (\w+)", sh(workspace, f"{edit}; cargo build --offline"))
            for edit in ("true", "echo >>c5/src/lib.rs")
        )
    line("Cargo units compiled in a fresh workspace", str(len(fresh)), "0", not fresh)
    line("after an edit to c5 of c0..c7", " ".join(edited), "c5 c6 c7", edited == ["c5", "c6", "c7"])


def ten_tasks(yard: Yard, name: str, script: str) -> list[str]:
    ids = [f"{name}-{n}" for n in range(10)]
    for task_id in ids:
        yard.add(task_id, f"{script}; exit 7", max_rounds=1)
    return ids


def memory(yard: Yard, supervisor: psutil.Process) -> None:
    """Proportional set size: pages that forked workers share are counted once."""
    ids = ten_tasks(yard, "held", f"touch {yard.shared}/up-$TREEYARD_TASK_ID; exec sleep 600")
    until(lambda: len(list(yard.shared.glob("up-*"))) == 10, timeout=300)
    redis = psutil.Process(yard.client.store.redis.info("server")["process_id"])
    total = 0
    for process in {supervisor, redis, *supervisor.children(recursive=True)}:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss if process.name() != "sleep" else 0
    line(
        "memory with ten tasks running (PSS, with Redis)",
        f"{total / 1e6:.0f} MB",
        "at most 1000 MB",
        total <= 1e9,
    )
    for task_id in ids:
        yard.client.cancel(task_id)
    until(lambda: not any((yard.home / "run/locks").glob("workspaces.held-*")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; by default, all")
    parser.add_argument("--quick", action="store_true", help="a small project, to show that this runs")
    args = parser.parse_args()
    if unknown := set(args.cases) - CASES.keys():
        parser.error(f"there is no case {unknown.pop()!r}; choose from {', '.join(CASES)}")
    with tempfile.TemporaryDirectory(prefix="treeyard-bench-") as scratch:
        files, installed = npm_project(Path(scratch), args.quick), Path(scratch, "node_modules")
        sizes = [path.stat().st_size for path in installed.rglob("*") if path.is_file()]
        print(f"{len(files):,} tracked files; {len(sizes):,} in node_modules ({sum(sizes) / 1e6:.0f} MB)")
        for case in args.cases or CASES:
            print(case)
            measure(case, files, installed, args.quick)


def measure(case: str, files: dict[str, str], installed: Path, quick: bool) -> None:
    # The time of `setup` is not measured, so the template is a copy of the one real install.
    sandbox = {"readable": [installed], **({} if case == "memory" else {"writable": []})}
    config = {"repo": {"setup": f"cp -a {installed} ."}, "sandbox": sandbox}
    with (
        mounted(CASES[case], megabytes=12_000) as volume,
        closing(Yard(volume / "yard", files, workers=10, max_concurrent=10, **config)) as yard,
    ):
        if case == "memory":
            memory(yard, psutil.Process(yard.up().pid))
        else:
            start(yard, volume, 2 if quick else 5, with_npm=case == "ext4")
            cargo(volume / "cargo")
        yard.stop()


if __name__ == "__main__":
    main()
