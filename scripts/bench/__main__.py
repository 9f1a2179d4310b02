"""Runs every benchmark, or those named, one after another."""

import argparse
import subprocess
import sys
from pathlib import Path

NAMES = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME[:CASE]", help=", ".join(NAMES))
    parser.add_argument("--quick", action="store_true", help="reduced sizes, to see that they run")
    args = parser.parse_args()
    failed = []
    for name in args.names or NAMES:
        print(f"\n== {name}", flush=True)
        module, *cases = name.split(":")
        argv = [sys.executable, "-m", f"scripts.bench.{module}", *cases, *["--quick"] * args.quick]
        if subprocess.call(argv):
            failed.append(name)
    sys.exit(f"Did not run to the end: {', '.join(failed)}" if failed else 0)


main()
