"""The operator's commands, run on the host."""

import os
import re
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from treeyard.base import process
from treeyard.settings import Command, argv_of

_LEAVE_PID = 'echo $$ >"$0"; exec "$@"'
# Git sets these for its own hooks. If one of those started Treeyard, they would aim git at that repo.
_OF_ANOTHER_REPO = re.compile(
    r"GIT_(DIR|COMMON_DIR|(IMPLICIT_)?WORK_TREE|PREFIX|NAMESPACE|CONFIG|(INDEX|GRAFT|SHALLOW)_FILE"
    r"|(ALTERNATE_)?OBJECT_DIRECTOR(Y|IES)|QUARANTINE_PATH|NO_REPLACE_OBJECTS|REPLACE_REF_BASE)"
)


def host_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _OF_ANOTHER_REPO.fullmatch(name)}


def run_hook(
    command: Command,
    folder: Path,
    env: Mapping[str, str],
    *,
    timeout: float,
    pid_file: Path | None = None,
    stdin: bytes = b"",
) -> process.Finished:
    """Run a hook in `folder`, which is the config's, with `env` over the worker's own environment.

    Any ending is a result, a missing program too. `pid_file` is for `wait_for_orphan`.
    """
    return process.run(
        ["sh", "-c", _LEAVE_PID, pid_file or os.devnull, *argv_of(command)],
        cwd=folder,
        env=host_environment() | dict(env),
        stdin=stdin,
        timeout=timeout,
    )


def terminate(pid_file: Path) -> None:
    """End a hook that this process is running, with its children."""
    with suppress(FileNotFoundError, ValueError, ProcessLookupError):
        os.killpg(int(pid_file.read_text()), signal.SIGTERM)


def wait_for_orphan(pid_file: Path, timeout: float) -> None:
    """Let a hook whose worker died run to its end, so that it makes nothing after we have cleaned up."""
    with suppress(FileNotFoundError, ValueError, ProcessLookupError, psutil.Error):
        started = pid_file.stat().st_mtime
        hook = psutil.Process(int(pid_file.read_text()))
        if abs(hook.create_time() - started) > 5:
            return
        while hook.is_running() and hook.status() != psutil.STATUS_ZOMBIE:
            if time.time() > started + timeout:
                os.killpg(hook.pid, signal.SIGKILL)
                return
            time.sleep(0.05)
