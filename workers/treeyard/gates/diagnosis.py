"""What the sandbox may lack, judged from how a command failed on the untouched target.

The output only suggests where to look. Each finding is then checked against the host, without opening a
file or a connection.
"""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import psutil

from treeyard.ecosystems.known import CREDENTIALS, DEPENDENCY_FOLDERS
from treeyard.git.repository import Repository, split_nul
from treeyard.sandbox.exposure import forwarded_ports
from treeyard.sandbox.host.environment import inherited
from treeyard.sandbox.host.toolchains import SYSTEM, Toolchains, real, under
from treeyard.settings import Settings
from treeyard.workspace import RepoContext

_MOST_FINDINGS = 4
_MOST_LINES = 200
_LONGEST_LINE = 500
_NO_PROGRAM = re.compile(
    r"(?:^|: )([\w.+-]+): (?:command )?not found$|^env: \W([\w.+-]+)\W: No such file"
    r"|^make(?:\[\d+\])?: ([\w.+-]+): (?:No such file|Command not found)|spawn(?:Sync)? ([\w.+-]+) ENOENT"
    r"|exec: \"([\w.+-]+)\": executable file not found|No such file or directory: '([\w+-]+)'"
)
_NO_FILE = re.compile(
    r"no such file|ENOENT|not found|(can't|cannot|could not|unable to) (open|find|read|access|load|connect)"
    r"|(n't|not) exist|read-only file system",
    re.IGNORECASE,
)
_PATH = re.compile(r"[\w.~/@+-]+")
_REFUSED = re.compile(r"refused|(failed to|could not|couldn't|cannot|can't) connect", re.IGNORECASE)
_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|::1)\W{1,4}(?:port\W{1,2})?(\d{2,5})\b|\bport[ =](\d{2,5})\b")
_UNSET = re.compile(r"KeyError|\b(not set|unset|not defined|undefined|missing|required|must be set)\b", re.I)
_OFFLINE = re.compile(r"resolve host|name resolution|ENOTFOUND|EAI_AGAIN|network is unreachable", re.I)
_ENV_FILES = (".env", ".env.local", ".env.test", ".env.test.local")
_SETS_ITSELF = ("HOME", "PATH", "TMPDIR", "USER", "PORT", "CI", "TERM", "PWD", "SHELL")
_HOW_TO_INSTALL = {
    **{name: f"pipx install {name}" for name in ("poetry", "uv", "tox", "nox", "pdm", "hatch", "pre-commit")},
    **{name: f"npm install --global {name}" for name in ("pnpm", "yarn", "bun")},
}


@dataclass(frozen=True)
class Lack:
    what: str
    fix: str

    def __str__(self) -> str:
        return f"{self.what} {self.fix}"


def advice(context: RepoContext, output: str) -> list[str]:
    """Lines for the operator: one for each thing that is seen to be lacking, or else where to look."""
    lines = [line.strip()[:_LONGEST_LINE] for line in output.splitlines()]
    found = chain(*(look(context, lines) for look in (_programs, _ports, _files, _variables, _others)))
    return [*islice(dict.fromkeys(map(str, found)), _MOST_FINDINGS)] or [
        "No cause could be detected. If it passes in your own clone, give tasks what it uses there: "
        "sandbox.readable for a file, sandbox.env for a variable, sandbox.host_ports for a service, "
        "`setup` for a dependency."
    ]


def missing_program(context: RepoContext, program: str) -> Lack:
    """Why a task cannot run this program."""
    checkout, found = context.repo.local_path, shutil.which(program)
    if "/" in program and not os.path.isabs(program):
        return Lack(f"{program} is not a program on the target.", "Commit it, with the right to run it.")
    for folder in (".venv/bin", "venv/bin", "node_modules/.bin") if checkout else ():
        if checkout and (checkout / folder / program).exists():
            return Lack(
                f"The program {program} is in your checkout's {folder}, which tasks do not get.",
                f"Install it in `setup`, and run it as {folder}/{program}.",
            )
    if found and checkout and under(real(found), [checkout]):
        return Lack(
            f"The program {program} is at {found}, and tasks see nothing of your checkout.",
            "Install it outside the checkout, or in `setup`.",
        )
    if found and Path(found).parent.name != "shims":
        return Lack(
            f"The program {program} is at {found}, but the sandbox could not run it.",
            f"Add {_quoted(real(found).parent)} to sandbox.readable, or restart workers that are older than it.",
        )
    how = f" (`{_HOW_TO_INSTALL[program]}`)" if program in _HOW_TO_INSTALL else ""
    state = "is not installed in the version that applies" if found else "is not on this host's PATH"
    return Lack(
        f"The program {program} {state}.",
        f"Install it{how} and restart the workers, or install it in `setup`.",
    )


def _programs(context: RepoContext, lines: list[str]) -> Iterator[Lack]:
    for match in filter(None, map(_NO_PROGRAM.search, lines)):
        # Python words a missing program just as it does a missing file.
        if (name := match[match.lastindex or 0]) != match[6] or shutil.which(name):
            yield missing_program(context, name)


def _ports(context: RepoContext, lines: list[str]) -> Iterator[Lack]:
    sandbox = context.settings.sandbox
    named = (int(a or b) for line in filter(_REFUSED.search, lines) for a, b in _PORT.findall(line))
    for port in islice(dict.fromkeys(named), _MOST_FINDINGS):
        reachable = sandbox.kind == "none" or sandbox.network == "host" or port in sandbox.host_ports
        allow = f"add {port} to sandbox.host_ports"
        if not reachable and not _can_be_shared(context.settings, port):
            yield Lack(
                f"Port {port} is the fleet's own Redis, which no task may reach.", "Start one in the gate."
            )
        elif not _is_served(port):
            fix = "Start that service" + ("" if reachable else f" and {allow}") + ", or start it in the gate."
            yield Lack(f"Nothing listens on port {port} of this host.", fix)
        elif not reachable:
            what = f"A service listens on port {port} of this host, but each task has its own localhost."
            yield Lack(what, f"To share it, {allow}.")


def _can_be_shared(settings: Settings, port: int) -> bool:
    listed = settings.sandbox.model_copy(update={"host_ports": (port,)})
    return bool(forwarded_ports(settings.model_copy(update={"sandbox": listed})))


def _is_served(port: int) -> bool:
    with suppress(psutil.Error):
        return any(
            c.status == "LISTEN" and c.laddr and c.laddr.port == port for c in psutil.net_connections()
        )
    return False


def _files(context: RepoContext, lines: list[str]) -> Iterator[Lack]:
    for line in islice(filter(_NO_FILE.search, lines), _MOST_LINES):
        for word in (word.rstrip(".") for word in _PATH.findall(line)):
            path = _on_host(context, word) if "/" in word or "." in word else None
            if path and (lack := _hidden(context, path, writes="read-only" in line.lower())):
                yield lack


def _on_host(context: RepoContext, word: str) -> Path | None:
    """What the same words would name in the operator's own clone."""
    word = re.sub(r"^/treeyard/home(?=/)", "~", re.sub(r"^//+", "/", word))
    word = re.sub(r"^/treeyard/", "../", word.removeprefix("/treeyard/work/"))
    if word.startswith(("/", "~/")):
        return Path(os.path.normpath(os.path.expanduser(word)))
    return Path(os.path.normpath(checkout / word)) if (checkout := context.repo.local_path) else None


def _hidden(context: RepoContext, path: Path, *, writes: bool) -> Lack | None:
    sandbox, checkout = context.settings.sandbox, context.repo.local_path
    if checkout and under(path, [checkout]):
        return _uncommitted(checkout, path) if path.name not in _ENV_FILES else None
    if sandbox.kind == "none" or under(path, [context.home.path, Path("/proc"), Path("/sys"), Path("/dev")]):
        return None
    if writes and os.path.isdir(folder := path if os.path.isdir(path) else path.parent):
        fix = f"Have it write to TMPDIR, or add {_quoted(folder)} to sandbox.writable."
        return None if under(folder, SYSTEM) else Lack(f"Tasks cannot write to {path}.", fix)
    shown = (*SYSTEM, *sandbox.readable, *sandbox.writable)
    if not os.path.exists(path) or under(path, shown) or under(Path.home(), [path]) or len(path.parts) < 3:
        return None
    if under(path, Toolchains(os.environ, Path.home(), ()).paths):
        return None
    if path.name == "docker.sock" or under(path, [Path.home() / name for name in CREDENTIALS]):
        fix = "Do the work that needs it in the `acquire` hook, or give `setup` a token in `setup_env`."
        return Lack(f"{path} is hidden from tasks, since it would give them your rights.", fix)
    return Lack(
        f"{path} is on this host, but hidden from tasks.", f"Add {_quoted(path)} to sandbox.readable."
    )


def _uncommitted(checkout: Path, path: Path) -> Lack | None:
    name = path.relative_to(checkout)
    if not os.path.exists(path) or not name.parts or name.parts[0] == ".git" or _tracked(checkout, str(name)):
        return None
    what = f"{name} is in your checkout but is not committed, so tasks do not have it."
    if DEPENDENCY_FOLDERS.intersection(name.parts):
        return Lack(what, "Have `setup` install it.")
    return Lack(
        what,
        f"Commit it, make it in `setup`, or add {_quoted(path)} to sandbox.readable and copy it in `setup`.",
    )


def _tracked(checkout: Path, *names: str) -> list[str]:
    git = Repository(checkout, operator_config=True)
    return split_nul(git.attempt("--literal-pathspecs", "ls-files", "-z", "--", *names).stdout)


def _variables(context: RepoContext, lines: list[str]) -> Iterator[Lack]:
    passed = {*inherited(context.settings, os.environ), *_SETS_ITSELF}
    for line in filter(_UNSET.search, lines):
        for name in re.findall(r"\b[A-Z][A-Z0-9_]{2,}\b", line):
            if name in os.environ and name not in passed and not name.startswith("TREEYARD_"):
                fix = f'Add "{name}" to sandbox.env, or to `setup_env` if only `setup` needs it.'
                yield Lack(f"{name} is set here, but is not passed to gates.", fix)


def _others(context: RepoContext, lines: list[str]) -> Iterator[Lack]:
    if context.settings.sandbox.network == "none" and any(map(_OFFLINE.search, lines)):
        yield Lack("Tasks have no network.", 'Remove `network = "none"` from [sandbox].')
    if any("ensurepip is not" in line for line in lines):
        yield NO_VENV
    # Libraries that load such a file say nothing when it is missing, so the output need not name it.
    checkout = context.repo.local_path
    if checkout and (present := [name for name in _ENV_FILES if (checkout / name).is_file()]):
        acquire = str(context.repo.hooks.acquire)
        for name in (name for name in present if name not in acquire and not _tracked(checkout, name)):
            command = _quoted(f"cat {shlex.quote(str(checkout / name))}")
            yield Lack(
                f"Your checkout has a {name} that git does not track, so tasks do not have it.",
                f"If agents may read its values, set `acquire = {command}` in [repos.{context.name}.hooks].",
            )


NO_VENV = Lack("This Python cannot make virtual environments.", "On Debian or Ubuntu, install python3-venv.")


def _quoted(value: Path | str) -> str:
    return json.dumps(str(value), ensure_ascii=False)
