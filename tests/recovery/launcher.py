"""The `treeyard` command, with a kill point on both sides of each state change and each git command.

A job adds each point that it passes to the file `trace` in $KILL_POINTS. At the point that the file `armed`
names, it kills its worker and itself.
"""

import fcntl
import json
import os
import signal
from contextlib import contextmanager
from pathlib import Path

from treeyard.base import process
from treeyard.cli import main
from treeyard.fleet.jobs import Jobs
from treeyard_queue.store import Store

FOLDER = Path(os.environ["KILL_POINTS"])
# These change no state, and when they come depends on the clock.
UNWATCHED = {"renew", "log", "gate_report", "measure", "get", "sweep_view"}
job = None


def reach(point):
    with (FOLDER / "trace").open("a+") as trace:
        fcntl.flock(trace, fcntl.LOCK_EX)
        trace.seek(0)
        name = f"{job}: {point}"
        name += f" #{sum(line.startswith(f'{name} #') for line in trace) + 1}"
        print(name, file=trace, flush=True)
        if (FOLDER / "armed").read_text() == name:
            os.kill(os.getppid(), signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)


@contextmanager
def watched(step):
    if job and step:
        reach(f"before {step}")
    yield
    if job and step:
        reach(f"after {step}")


def step_of_request(asked):
    args = json.loads(asked.argv[0])
    if asked.script in UNWATCHED or (asked.script == "verdict" and not args.keys() & {"passed", "failure"}):
        return None
    detail = args.get("stage") or next(
        (name for name in ("run", "diff", "train", "risk") if name in args), ""
    )
    return f"{asked.script} {detail}".strip()


def step_of_command(argv):
    words = list(map(str, argv))
    if words[:2] == ["git", "push"]:
        source, _, ref = words[-1].partition(":")
        kind = "candidate" if ref.startswith("refs/treeyard/") else "target"
        return f"{'pushing' if source else 'deleting'} the {kind}"
    # The user's own checkout is moved by a script, in place of a push.
    if words[0] == "sh" and words[4:5] == ["refs/heads/main"]:
        return "pushing the target"
    return {"git fetch": "fetching", "sync -f": "flushing"}.get(" ".join(words[:2]))


def watch(owner, name, step_of):
    real = getattr(owner, name)

    def wrapper(*args, **how):
        with watched(step_of(args[-1])):
            return real(*args, **how)

    setattr(owner, name, wrapper)


def name_job(name):
    real = getattr(Jobs, name)

    def wrapper(*args):
        global job
        job = name
        real(*args)

    setattr(Jobs, name, wrapper)


if __name__ == "__main__":
    watch(Store, "_run", step_of_request)
    watch(process, "run", step_of_command)
    name_job("task")
    name_job("sweep")
    main()
