"""Dedup beside `jdupes -B` at the same size limit, on XFS and Btrfs, and what a second pass reads."""

import argparse
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import psutil

from tests.support.volumes import free_bytes, mounted
from treeyard.base.process import locate
from treeyard.disk.dedup import Area, deduplicate

LIMIT = 64 * 1024
MB = 1e6


def lay_out(volume: Path, files: int) -> list[Area]:
    """Three separate installs of the same packages. One file in ten differs in its last byte."""
    areas = [Area(volume / f"workspace{n}", ("node_modules",)) for n in range(3)]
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the files")
    files, rounds = (2500, 1) if parser.parse_args().quick else (25_000, 2)
    locate("jdupes")
    print(f"3 workspaces of {files:,} dependency files, warm page cache, median of {rounds}")
    for kind in ("xfs", "btrfs"):
        runs = [(*measure(kind, files, treeyard), *measure(kind, files, jdupes)) for _ in range(rounds)]
        ours, our_bytes, theirs, their_bytes = map(median, zip(*runs, strict=True))
        print(
            f"{kind:6} freed {our_bytes / MB:.1f} MB, jdupes {their_bytes / MB:.1f} MB: "
            f"ratio {our_bytes / max(their_bytes, 1):.2f} (target: at least 1)\n"
            f"{kind:6} {ours:.2f} s, jdupes {theirs:.2f} s: ratio {ours / theirs:.2f} (target: at most 2)"
        )


if __name__ == "__main__":
    main()
