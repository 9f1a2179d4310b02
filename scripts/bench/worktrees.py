"""`treeyard workspace create` beside `git worktree add` and `cp -a --reflink=always`, on XFS and Btrfs."""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from tests.support.repos import git, make_repo
from tests.support.volumes import free_bytes, mounted


def lay_out(repo: Path, tracked: int, dependencies: int) -> None:
    """The shape of a mid-sized npm project: small files, about eight to a folder."""
    rng = random.Random(1)
    files = {
        f"src/{n // 100}/{n // 10}/{n}.js": rng.randbytes(rng.randrange(10_000)).hex() for n in range(tracked)
    }
    make_repo(repo, files | {".gitignore": "node_modules/\n", "package-lock.json": "{}"})
    git(repo, "repack", "-adq")
    (repo / "node_modules").mkdir()
    (repo / "node_modules/.package-lock.json").write_text("{}")
    for n in range(dependencies):
        file = repo / f"node_modules/package{n // 24}/lib{n // 8 % 3}/{n}.js"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(rng.randbytes(min(int(rng.lognormvariate(8, 1.5)), 1 << 20)))


def by_hand(repo: Path, name: str) -> None:
    git(repo, "worktree", "add", "-q", f"../{name}")
    subprocess.run(["cp", "-a", "--reflink=always", "node_modules", f"../{name}"], cwd=repo, check=True)


def by_treeyard(repo: Path, name: str) -> None:
    env = {key: value for key, value in os.environ.items() if not key.startswith("TREEYARD_")}
    env |= dict.fromkeys(("XDG_STATE_HOME", "XDG_CONFIG_HOME"), str(repo.parent / "user"))
    # A pass in the background would slow the other side's next round too.
    env["TREEYARD_BACKGROUND_MAINTENANCE"] = "false"
    command = [sys.executable, "-m", "treeyard", "workspace", "create", "--json", "--name", name]
    made = json.loads(subprocess.run(command, cwd=repo, env=env, check=True, capture_output=True).stdout)
    assert (made["seeded"], made["seed_waited_ms"]) == (["node_modules"], 0), made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the files, so start-up dominates")
    tracked, dependencies, rounds = (350, 2500, 1) if parser.parse_args().quick else (3500, 25_000, 5)
    print(f"{tracked:,} tracked files, {dependencies:,} dependency files, median of {rounds}")
    for kind in ("xfs", "btrfs"):
        with mounted(kind, 4096) as volume:
            lay_out(volume / "app", tracked, dependencies)
            time.sleep(2)  # `create` would wait this long for files that are so new.
            seconds: dict[object, list[float]] = {by_hand: [], by_treeyard: []}
            for n in range(rounds):
                for way in (by_hand, by_treeyard)[:: 1 if n % 2 else -1]:
                    free_bytes(volume)
                    began = time.perf_counter()
                    way(volume / "app", f"{way.__name__}{n}")
                    seconds[way].append(time.perf_counter() - began)
        theirs, ours = median(seconds[by_hand]), median(seconds[by_treeyard])
        print(
            f"{kind:6} create {ours:.2f} s, git worktree add + cp {theirs:.2f} s: "
            f"ratio {ours / theirs:.2f} (target: at most 1, at full size)"
        )


if __name__ == "__main__":
    main()
