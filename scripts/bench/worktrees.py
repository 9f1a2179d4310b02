"""`treeyard workspace create` beside doing the same by hand, on each filesystem. Needs root, npm and uv."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from scripts.bench.seeding import NPM, call, npm_project
from tests.support.repos import commit, git, make_repo
from tests.support.volumes import free_bytes, mounted

UV = str(Path(sys.executable).with_name("uv"))
PYPROJECT = """[project]
name = "app"
version = "1"
requires-python = ">=3.11"
dependencies = {}
"""
QUICK_WHEELS, WHEELS = ["pytest"], ["django==5.1.2", "pytest==8.3.3", "sqlalchemy==2.0.36", "sympy==1.13.3"]
Way = Callable[[Path, str], None]


def by_hand(*then: str) -> Way:
    def way(repo: Path, name: str) -> None:
        git(repo, "worktree", "add", "-q", f"../{name}")
        call(*then, cwd=repo.parent / name)

    return way


def treeyard(repo: Path, *args: str) -> dict[str, object]:
    env = {key: value for key, value in os.environ.items() if not key.startswith("TREEYARD_")}
    env |= dict.fromkeys(("XDG_STATE_HOME", "XDG_CONFIG_HOME"), str(repo.parent / "user"))
    command = [sys.executable, "-m", "treeyard", "workspace", *args, "--json"]
    return dict(
        json.loads(subprocess.run(command, cwd=repo, env=env, check=True, capture_output=True).stdout)
    )


def create(repo: Path, name: str) -> None:
    made = treeyard(repo, "create", name)
    assert (made["setup"] in ("ran", "not_needed"), made["seed_waited_ms"]) == (True, 0), made


def lay_out(repo: Path, files: dict[str, str], setup: str) -> None:
    make_repo(repo, files | {"treeyard.toml": f'[repos.app]\ngates = {{}}\nsetup = "{setup}"'})
    git(repo, "repack", "-adq")
    # A pass in the background would slow the other side's next round too.
    (repo.parent / "user/treeyard").mkdir(parents=True)
    (repo.parent / "user/treeyard/workspace.toml").write_text("background_maintenance = false")
    treeyard(repo, "trust")


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def compare(what: str, repo: Path, ways: dict[str, Way], rounds: int, goal: float) -> None:
    """A way that is far behind after the first round is not run again, as only the quickest counts."""
    time.sleep(2)  # `create` would wait this long for files that are so new.
    ways = {"create": create} | ways
    wall: dict[str, list[float]] = {name: [] for name in ways}
    cpu: dict[str, list[float]] = {name: [] for name in ways}
    for n in range(rounds):
        for name in list(ways)[:: 1 if n % 2 else -1]:
            if n and name != "create" and wall[name][0] > 2 * min(wall[w][0] for w in ways if w != "create"):
                continue
            free_bytes(repo)
            began, used = time.perf_counter(), cpu_seconds()
            ways[name](repo, f"{name}{n}")
            wall[name].append(time.perf_counter() - began)
            cpu[name].append(cpu_seconds() - used)
    best = min((name for name in ways if name != "create"), key=lambda name: median(wall[name]))
    ratio, cpu_ratio = (median(each["create"]) / median(each[best]) for each in (wall, cpu))
    times = ", ".join(f"{name} {median(wall[name]):.2f} s" for name in ways)
    verdict = "met" if ratio <= goal else "MISSED"
    print(
        f"{what:10} {times}: {ratio:.2f} of {best} (goal: at most {goal}, {verdict}); CPU {cpu_ratio:.2f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small projects, so start-up dominates")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    rounds = 1 if args.quick else args.rounds
    with tempfile.TemporaryDirectory(prefix="treeyard-bench-") as scratch:
        files = npm_project(Path(scratch), args.quick)
        print(
            f"{len(files):,} tracked files; each way by hand includes `git worktree add`; median of {rounds}"
        )
        for kind in ("xfs", "btrfs", "ext4"):
            with mounted(kind, 12_000) as volume:
                repo = volume / "npm/app"
                lay_out(repo, files, "npm ci --prefer-offline --no-audit --no-fund --ignore-scripts")
                call("cp", "-r", Path(scratch, "node_modules"), repo)
                if kind != "ext4":
                    cloning = by_hand("cp", "-a", "--reflink=always", "../app/node_modules", ".")
                    compare(f"{kind} npm", repo, {"reflink": cloning}, rounds, 1)
                    continue
                ways = {"copy": by_hand("cp", "-a", "../app/node_modules", ".")}
                compare(
                    "ext4 npm", repo, ways | {"install": by_hand(*NPM, "ci", "--prefer-offline")}, rounds, 1.2
                )
                with_uv(volume / "uv/app", files, QUICK_WHEELS if args.quick else WHEELS, rounds)


def with_uv(repo: Path, files: dict[str, str], wheels: list[str], rounds: int) -> None:
    # On the project's own volume, as it usually is, so that uv can link from it.
    os.environ["UV_CACHE_DIR"] = str(repo.parent / "cache")
    sources = {path: text for path, text in files.items() if path.startswith("src/")}
    lay_out(
        repo, sources | {"pyproject.toml": PYPROJECT.format(json.dumps(wheels))}, f"{UV} sync -q --frozen"
    )
    call(UV, "sync", "-q", cwd=repo)
    commit(repo, {})
    ways = {
        "copy": by_hand("cp", "-a", "../app/.venv", "."),
        "install": by_hand(UV, "sync", "-q", "--frozen"),
    }
    compare("ext4 uv", repo, ways, rounds, 1.2)


if __name__ == "__main__":
    main()
