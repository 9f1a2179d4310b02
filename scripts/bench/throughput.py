"""The whole path with instant agents and gates, timed from `treeyard run` to its exit."""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from tests.support.repos import GIT_ENV, git, make_repo
from tests.support.waiting import until
from tests.support.yard import Yard

SHELL_LOOP = """
for n in $(seq "$1"); do
    git worktree add -q -b "task-$n" "../task-$n"
    (cd "../task-$n" && echo "$n" > "item-$n" && git add -A && git commit -qm "item $n")
    git merge -q --no-edit "task-$n"
    git worktree remove "../task-$n"
done
"""
GATES = {"instant": "true"}


def sources(count: int, most_bytes: int = 20_000) -> dict[str, str]:
    """Ten files to a folder."""
    rng = random.Random(1)
    return {
        f"src/{n // 100}/{n // 10}/{n}.js": rng.randbytes(rng.randrange(most_bytes // 2)).hex()
        for n in range(count)
    }


def fill(repo: Path, files: dict[str, str]) -> None:
    """Commit the files, packed as in a clone."""
    stream = "commit refs/heads/main\ncommitter Test <test@example.invalid> 1 +0000\ndata 0\nfrom HEAD^0\n"
    stream += "".join(f"M 100644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in files.items())
    git(repo, "fast-import", "--quiet", stdin=stream)
    git(repo, "reset", "-q", "--hard")
    # Git hashes again every file that was written in the same second as the index.
    time.sleep(1)
    git(repo, "update-index", "--refresh")


def yard_of(folder: Path, files: dict[str, str], gates: dict[str, str]) -> Yard:
    """With the default sandbox. The target is a local repo, and is checked out there."""
    yard = Yard(folder, gates=gates, workers=4, max_concurrent=4, sandbox={"writable": []})
    fill(yard.checkout, files)
    return yard


def timed_run(yard: Yard, prompts: dict[str, str]) -> float:
    contracts = json.dumps([{"id": name, "prompt": prompt} for name, prompt in prompts.items()])
    began = time.perf_counter()
    yard.cli("run", "-f", "-", stdin=contracts)
    took = time.perf_counter() - began
    assert prompts.keys() <= set(yard.landed())
    return took


def shell_loop(folder: Path, files: dict[str, str], tasks: int) -> float:
    fill(repo := make_repo(folder / "app"), files)
    os.sync()
    began = time.perf_counter()
    subprocess.run(
        ["sh", "-ec", SHELL_LOOP, "loop", str(tasks)], cwd=repo, env=os.environ | GIT_ENV, check=True
    )
    return time.perf_counter() - began


def from_cold(folder: Path, files: dict[str, str], tasks: int, gates: dict[str, str] = GATES) -> float:
    """With no Redis, no workers, no mirror and no spare."""
    with closing(yard_of(folder, files, gates)) as yard:
        os.sync()
        return timed_run(yard, {f"t{n}": f"echo {n} >> item-{n}" for n in range(tasks)})


def tiny(folder: Path, _: bool) -> None:
    print(f"20 one-file tasks, 4 at a time, tiny repo, no gates: {from_cold(folder, {}, 20, {}):.1f} s")


def loop(folder: Path, quick: bool) -> None:
    files, tasks = sources(3500), 8 if quick else 40
    # The loop goes last: it deletes 140,000 files, which slows whatever uses the disk next.
    ours, theirs = from_cold(folder / "ours", files, tasks), shell_loop(folder / "loop", files, tasks)
    print(
        f"{tasks} tasks, 4 workers, 3,500 files: {ours:.1f} s, a serial shell loop {theirs:.1f} s: "
        f"ratio {ours / theirs:.2f} (target: at most 0.5)"
    )


def many(folder: Path, quick: bool) -> None:
    files, tasks = sources(3500), 2 if quick else 40
    few, all_ = from_cold(folder / "few", files, tasks), from_cold(folder / "many", files, 10 * tasks)
    print(
        f"{10 * tasks} tasks: {all_:.1f} s, {tasks} tasks {few:.1f} s: ratio {all_ / few:.1f} (target: at most 12)"
    )


def wait_until_idle(yard: Yard) -> None:
    """Until maintenance has cleared up after the last task."""

    def untidy() -> list[Path]:
        patterns = ("scratch/*", "spares/*.used", "trash/*")
        return [path for pattern in patterns for path in yard.home.glob(pattern)]

    until(lambda: not untidy(), timeout=300, what="maintenance")


def size(folder: Path, quick: bool) -> None:
    """Each task edits one file. The two fleets take turns."""
    counts, rounds = ((60, 6000), 2) if quick else ((600, 60_000), 5)
    times: dict[tuple[str, int], list[float]] = {}
    with ExitStack() as stack:
        yards = {
            count: stack.enter_context(closing(yard_of(folder / str(count), sources(count, 2000), GATES)))
            for count in counts
        }
        for yard in yards.values():
            yard.up()
            timed_run(yard, {"first": "echo >> README.md"})
        os.sync()
        for number in range(rounds):
            for count, yard in yards.items():
                for each in yards.values():
                    wait_until_idle(each)
                for when in ("on an idle fleet", "straight after another"):
                    prompts = {f"t{number}-{when[:2]}": f"echo >> src/0/{number}/{number * 10}.js"}
                    times.setdefault((when, count), []).append(timed_run(yard, prompts))
    for when, target in (("on an idle fleet", " (target: at most 2)"), ("straight after another", "")):
        small, large = (median(times[when, count]) for count in counts)
        print(
            f"A one-file task {when}: {large:.2f} s with {counts[1]:,} files, {small:.2f} s with {counts[0]}: "
            f"ratio {large / small:.2f}{target}"
        )


CASES = {case.__name__: case for case in (tiny, loop, size, many)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; by default, all")
    parser.add_argument("--quick", action="store_true", help="reduced sizes, to see that they run")
    args = parser.parse_args()
    if unknown := set(args.cases) - CASES.keys():
        parser.error(f"there is no case {unknown.pop()!r}; choose from {', '.join(CASES)}")
    for name in args.cases or CASES:
        with tempfile.TemporaryDirectory(prefix="treeyard-bench-") as folder:
            CASES[name](Path(folder), args.quick)


if __name__ == "__main__":
    main()
