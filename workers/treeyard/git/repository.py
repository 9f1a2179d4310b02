"""Runs git on the host, untouched by what the worker inherited."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile

from treeyard.base import process
from treeyard.base.current_job import current_job
from treeyard.base.faults import Stopped, Transient, transient
from treeyard.git.watch import StopWatch, TransferWatch

# How to reach a remote is the operator's to say. Every other GIT_* variable could redirect a command.
_TRANSPORT = ("GIT_SSH", "GIT_SSL_", "GIT_ASKPASS", "GIT_PROXY_", "GIT_HTTP_", "GIT_CONFIG_", "GIT_EXEC_PATH")
_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "LC_ALL": "C"}
_NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
_TRANSFERS = ("clone", "fetch", "lfs", "ls-remote", "push")
TIMEOUT = 1800


def environment(*, operator_config: bool) -> dict[str, str]:
    """The environment for git, or for a host command that may call it."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or (operator_config and name.startswith(_TRANSPORT))
    }
    # Git reads default ignore and attribute files from XDG_CONFIG_HOME even with no config.
    return kept | _UNATTENDED | ({} if operator_config else {**_NO_CONFIG, "XDG_CONFIG_HOME": os.devnull})


def split_nul(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def join_nul(items: list[str]) -> bytes:
    return os.fsencode("\0".join([*items, ""]))


@dataclass(frozen=True)
class Repository:
    """A repo that Treeyard or the operator wrote. Never point this at what an agent has touched."""

    path: Path
    operator_config: bool = False
    """Read the operator's git config: for remotes, which need credentials, and for their own checkouts."""
    env: Mapping[str, str] = field(default_factory=dict)
    local_remote: bool = False
    """Its remote is a folder on this host, so even a transfer is brief."""

    def attempt(
        self, *args: str | Path, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> process.Finished:
        """Run git and return the result, whatever its status.

        Raises `Transient` if it is killed or its remote goes silent, and `Stopped` if its job is called off.
        """
        return self._run(["git", *args], stdin, env)

    def __call__(
        self, *args: str | Path, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> process.Finished:
        """Run git, and raise `Transient` if it fails."""
        return self._checked(self.attempt(*args, stdin=stdin, env=env), f"git {args[0]}")

    def look_up(self, *args: str | Path) -> process.Finished:
        """For a command whose status 1 means "there is none". Raises `Transient` on any other failure."""
        result = self.attempt(*args)
        return result if result.status == 1 else self._checked(result, f"git {args[0]}")

    def script(
        self, text: str, *args: str | Path, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> process.Finished:
        """Run many git commands for the price of one child. Data goes in `args`, never in `text`."""
        return self._checked(self._run(["sh", "-euc", text, "git-script", *args], stdin, env), "git")

    def lines(self, *args: str, longest: int) -> Iterator[bytes]:
        """Git's output as it comes, for when it may not fit in memory. A line over `longest` comes in pieces."""
        env, stop = environment(operator_config=self.operator_config) | dict(self.env), current_job().stop
        with (
            TemporaryFile() as errors,
            process.spawn(
                ["git", *args], cwd=self.path, env=env, stdout=process.PIPE, stderr=errors
            ) as child,
        ):
            assert child.stdout
            while line := child.stdout.readline(longest):
                if stop.is_set():
                    raise Stopped
                yield line
            status = child.wait()
            errors.seek(0)
            self._checked(process.Finished(status, b"", errors.read()), "git")

    def _run(self, argv: process.Argv, stdin: bytes, env: Mapping[str, str] | None) -> process.Finished:
        whole = environment(operator_config=self.operator_config) | dict(self.env) | dict(env or {})
        command = _subcommand(argv)
        transfer = command in _TRANSFERS
        with closing(TransferWatch(command=f"git {command}") if transfer else StopWatch()) as watch:
            result = process.run(
                argv,
                cwd=self.path,
                env=whole,
                stdin=stdin,
                timeout=None if transfer else TIMEOUT,
                # What changes a person's own checkout is left to finish.
                watch=watch if transfer or not self.operator_config else None,
                tethered=transfer,
                brief=not transfer or self.local_remote,
            )
        if watch.fault and not result.ok:
            raise watch.fault
        # Many callers read a failure as "no". A git that was killed has not answered.
        if result.status < 0 and not result.timed_out:
            raise Transient("git_failed", f"git was killed by signal {-result.status} in {self.path}.")
        return result

    def _checked(self, result: process.Finished, what: str) -> process.Finished:
        if result.ok:
            return result
        raise transient("git_failed", f"{what} failed in {self.path}: {result.complaint}")


def _subcommand(argv: process.Argv) -> str:
    words = map(str, argv[1:] if argv[0] == "git" else ())
    for word in words:
        if word in ("-c", "-C"):
            next(words)
        elif not word.startswith("-"):
            return word
    return ""


def git_dir_of(path: Path) -> Path | None:
    marker = path / ".git"
    with suppress(OSError):
        if marker.is_dir():
            return marker.resolve()
        if marker.is_file() and (text := read_line(marker)).startswith("gitdir: "):
            return (path / text.removeprefix("gitdir: ")).resolve()
    return None


def read_line(file: Path) -> str:
    return file.read_text(errors="surrogateescape").rstrip("\r\n")


def object_format(commit: str) -> str:
    """Git's name for the hash function that made this id."""
    return "sha256" if len(commit) == 64 else "sha1"


def format_config(commit: str) -> dict[str, str]:
    """What the config of a repo that holds this commit must say of its format."""
    if (name := object_format(commit)) == "sha1":
        return {"core.repositoryFormatVersion": "0"}
    return {"core.repositoryFormatVersion": "1", "extensions.objectFormat": name}


def init_bare(folder: Path, commit: str) -> None:
    """Make an empty bare repo whose hash function is that of `commit`, and whose refs are files."""
    hashing = f"--object-format={object_format(commit)}"
    Repository(folder.parent)(
        "init", "--quiet", "--bare", "--template=", hashing, folder, env={"GIT_DEFAULT_REF_FORMAT": "files"}
    )
