"""Run three hosts through seeded faults, then check that nothing was lost. Exits 1 on any finding."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.chaos.plan import FULL, QUICK, SLOWDOWN, STALE

_HERE = Path(__file__).resolve().parent
_PROGRAMS = ("setpriv", "unshare", "nsenter", "mount", "ip", "git", "redis-server", "bwrap")
_OVERTIME = 1200
"""Seconds after the last fault at which the run is ended, whatever it is doing."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.chaos", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a short run, for CI")
    parser.add_argument("--seed", type=int, default=1, help="chooses the tasks and the faults (default: 1)")
    parser.add_argument(
        "--break-fencing", action="store_true", help="accept stale tokens; the check must fail"
    )
    parser.add_argument("--keep", action="store_true", help="keep the evidence even if there is no finding")
    args = parser.parse_args()
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    if missing := [program for program in _PROGRAMS if not shutil.which(program)]:
        parser.exit(2, f"The chaos run needs Linux and these programs: {', '.join(missing)}.\n")

    size = (STALE if args.break_fencing else QUICK) if args.quick else FULL
    folder = Path(tempfile.mkdtemp(prefix="treeyard-chaos-")).resolve()
    conductor = [sys.executable, "-m", "scripts.chaos.conductor", str(folder), size.name, str(args.seed)]
    conductor += ["unfenced"] * args.break_fencing
    limit = size.seconds * SLOWDOWN + _OVERTIME
    try:
        status = subprocess.call(_enclosed(conductor), cwd=_HERE.parents[1], timeout=limit)
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        status = 2
    if status:
        print(f"The run did not reach its end. Its logs are in {folder}.", file=sys.stderr)
        return 2
    # With no site-packages, the checker could not import Treeyard if it tried.
    status = subprocess.call([sys.executable, "-I", "-S", _HERE / "checker.py", folder])
    if status or args.keep:
        print(f"The evidence and the logs are in {folder}.")
    else:
        shutil.rmtree(folder)
    return status


def _enclosed(command: list[str]) -> list[str]:
    """In namespaces that die with this process and have no route out. The shell is there to collect orphans."""
    return [
        *("setpriv", "--pdeathsig", "KILL", "unshare"),
        *(("--map-root-user",) if os.geteuid() else ()),
        *("--pid", "--kill-child", "--mount-proc", "--net", "--uts", "--ipc"),
        *("sh", "-c", '"$@"; exit $?', "sh", *command),
    ]


if __name__ == "__main__":
    sys.exit(main())
