"""Running a trusted repo's `setup` in a worktree, on the host, and seeing what it made."""

import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from treeyard.base import process
from treeyard.base.locks import hold
from treeyard.base.tree import names_in
from treeyard.ecosystems.evidence import is_cache, made_by_a_tool
from treeyard.ecosystems.known import ACTIVE_INSTALL
from treeyard.git.globs import Globs
from treeyard.hooks.run import host_environment
from treeyard.personal.project import Checkout, Project
from treeyard.personal.provided import Stamps, stamps_of
from treeyard.settings import Command, argv_of, shown
from treeyard_queue.errors import TreeyardError

_TICK = 0.2
_GRACE = 5
_INSTALLS_TOOLS = re.compile(r"--prefix ~/\.local\b|~/\.tools\b")


@dataclass(frozen=True)
class Made:
    outputs: list[str]
    """Dependency folders, and those listed as reconstructible."""
    files: Stamps
    """Each other file that is new or changed, caches aside."""


def run_setup(
    project: Project,
    checkout: Checkout,
    command: Command,
    timeout: float,
    listed: Sequence[str],
    say: Callable[[str], None],
) -> Made:
    """Raises `setup_failed`."""
    before = _survey(checkout.path, listed)
    say(f"Running setup: {shown(command)}")
    log = checkout.git_dir / "treeyard-setup.log"
    with _environment(project, shown(command)) as env, log.open("wb") as output, log.open("rb") as written:
        argv = ["sh", "-c", 'exec "$@"', "setup", *argv_of(command)]
        child = process.spawn(argv, cwd=checkout.path, env=env, stdout=output, stderr=output)
        status = _follow(child, written, timeout, say)
    if status != 0:
        how = f"took more than {timeout:g} seconds" if status is None else f"exited with status {status}"
        raise TreeyardError("setup_failed", f"The setup command `{shown(command)}` {how}.")
    after = _survey(checkout.path, listed)
    changed = after.files.items() - before.files.items()
    return Made(after.outputs, {path: stamp for path, stamp in changed if not is_cache(checkout.path, path)})


def _follow(child: process.Child, log: IO[bytes], timeout: float, say: Callable[[str], None]) -> int | None:
    """Show its output until it ends. That goes through a file, which a daemon left behind cannot hold open."""
    waiting = threading.Thread(target=child.wait, daemon=True)
    waiting.start()
    deadline, rest = time.monotonic() + timeout, b""
    try:
        while True:
            waiting.join(_TICK)
            over = child.returncode is not None
            *lines, rest = re.split(rb"\r\n?|\n", rest + log.read() + b"\n" * over)
            for line in filter(None, lines):
                say("  " + re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", line.decode(errors="replace")))
            if over or time.monotonic() > deadline:
                return child.returncode if over else None
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGTERM)
                waiting.join(_GRACE)
                os.killpg(child.pid, signal.SIGKILL)


@contextmanager
def _environment(project: Project, command: str) -> Iterator[dict[str, str]]:
    """The user's own, less what would lead an installer into another checkout, as an active `.venv` does."""
    env = {name: value for name, value in host_environment().items() if name not in ACTIVE_INSTALL}
    checkouts = [each.path for each in project.checkouts()]

    def is_an_install(folder: Path) -> bool:
        above = (each for each in checkouts if folder.parent.is_relative_to(each))
        return any(made_by_a_tool(each, str(folder.parent.relative_to(each))) for each in above)

    env["PATH"] = os.pathsep.join(p for p in os.get_exec_path() if not is_an_install(Path(p).resolve()))
    if not _INSTALLS_TOOLS.search(command):
        yield env
        return
    with hold(project.git_dir / "treeyard-home.lock"):
        yield env | {"HOME": str(_home_for_tools(project.git_dir / "treeyard-home"))}


def _home_for_tools(home: Path) -> Path:
    """`init` has `setup` put pinned tools in HOME, which in a sandbox is private. Here they would replace the user's.

    All else in this HOME is a link to the real one, so that logins and caches still serve.
    """
    real = Path.home()
    (home / ".local").mkdir(parents=True, exist_ok=True)
    for path in {*names_in(real), ".local/share", ".local/state"} - {".local", ".tools"}:
        if (real / path).exists() and not os.path.lexists(home / path):
            (home / path).symlink_to(real / path)
    return home


def _survey(root: Path, listed: Sequence[str]) -> Made:
    globs, outputs, files, pending = Globs(listed), [], [], [""]
    while pending:
        prefix = pending.pop()
        with suppress(OSError), os.scandir(root / prefix) as entries:
            for entry in entries:
                path = prefix + entry.name
                if not entry.is_dir(follow_symlinks=False):
                    files.append(path)
                elif path in globs or made_by_a_tool(root, path):
                    outputs.append(path)
                elif not is_cache(root, f"{path}/"):
                    pending.append(f"{path}/")
    return Made(sorted(outputs), stamps_of(root, files))
