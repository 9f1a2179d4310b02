"""What every kind of sandbox provides: a job to run, and how it ended."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from treeyard.base.lease_guard import LeaseGuard
from treeyard.sandbox.refusals import Refusal

Output = Callable[[bytes], None]


@dataclass(frozen=True)
class Mount:
    """A host folder that the command sees at `/treeyard/<name>`."""

    name: str
    source: Path
    writable: bool = True
    lower: Path | None = None
    """Shown beneath `source` through an overlay. Writes go to `source` alone."""


@dataclass(frozen=True)
class Job:
    """One command. It starts in the mount named `work`; `home` and `tmp` become HOME and TMPDIR."""

    argv: tuple[str, ...]
    mounts: tuple[Mount, ...]
    timeout: float
    env: Mapping[str, str] = field(default_factory=dict)
    """Laid over the allowlisted part of the worker's environment."""
    stdin: Path | None = None
    stall_timeout: float | None = None
    network: bool = True
    """False for Treeyard's own git work, which needs none."""
    secrets: tuple[str, ...] = ()
    """Values that are masked in the output."""
    finished: threading.Event | None = None
    """Set once the command has said all that it has to say. It is ended if it lingers.

    Whoever gives this reads the output by lines, so standard error is then put only between them.
    """
    checkout: Path | None = None
    """The operator's checkout that the worktree stands for. Shared paths beside it are beside the worktree."""
    check: Callable[[], float] | None = None
    """Is called while the command runs, at the latest after the seconds that it returns. Raising ends it."""
    host_ports: tuple[int, ...] = ()
    """Ports of the host's 127.0.0.1 that this command alone finds on its localhost, beside `sandbox.host_ports`."""
    allow_hosts: tuple[str, ...] = ()
    """Hosts that this command alone may reach through a filtered network, spelled as in `sandbox.allow_hosts`."""
    registries: Callable[[], Iterable[str]] | None = None
    """Gives more hosts that a filtered network allows, at public addresses. Called only if the network is used."""
    internet: bool = False
    """Lets it reach every public address through a filtered network. Only for the operator's own code."""
    on_refusal: Callable[[Refusal], None] = lambda _: None
    """Is called while the command runs, once for each host that the filter refuses."""
    streams: tuple[int, int] | None = None
    """Descriptors for standard input and output, which are then neither read nor masked. Standard error still is.

    The command can do what it likes with them, so each must be a pipe or a terminal that was made for it.
    """


@dataclass(frozen=True)
class Exit:
    status: int
    cause: Literal["exited", "timeout", "stalled", "lingered", "limit"] = "exited"
    limit: str = ""
    """What it used too much of, in words."""
    refused: tuple[Refusal, ...] = ()
    reached: tuple[str, ...] = ()
    """The hosts that a filtered network connected it to, spelled as in `sandbox.allow_hosts`."""
    unreachable: tuple[str, ...] = ()
    """A sentence for each allowed host that the filter could not connect it to."""

    @property
    def ok(self) -> bool:
        return self.cause == "exited" and self.status == 0


@dataclass(frozen=True)
class Mirrors:
    """The registries that this host's package managers are set to use, each with the setting that names it."""

    hosts: Mapping[str, str]
    offered: Mapping[str, str]
    """Those that are not allowed, since they take uploads."""
    like_forges: frozenset[str]
    """Those of `hosts` whose address has the form of a forge's package registry."""
    ports: Mapping[int, str]
    """Those on the host's loopback."""
    withheld_ports: frozenset[int]
    """Those of `sandbox.host_ports` that are not forwarded: a proxy's, and Redis's."""
    settings: frozenset[str]
    """Every such setting, as `npm registry` or `PIP_INDEX_URL`, even one that names a folder."""
    proxies: tuple[str, ...]
    """The addresses of the proxies that this host is behind."""
    tools_have_proxy: bool
    """Whether a package manager's own file names one."""


class Sandbox(Protocol):
    @property
    def mirrors(self) -> Mirrors | None:
        """None unless the network is filtered."""

    @property
    def fixed_paths(self) -> bool:
        """Whether every workspace is seen at the same path."""

    @property
    def overlays(self) -> bool:
        """Whether `Mount.lower` works on the home folder's filesystem."""

    @property
    def owner(self) -> tuple[int, int]:
        """The user and group that a command sees on the worker's files."""

    def path_of(self, mount: Mount) -> Path:
        """Where a command sees this mount."""

    def check(self) -> None:
        """Raise an error that names the cause and the fixes if commands cannot start here."""

    def run(self, job: Job, guard: LeaseGuard, output: Output) -> Exit:
        """Run a job, passing on standard output and error as they come. Safe to call from many threads.

        When this returns or raises, all that the job started is gone. Raises `Stopped` if the guard
        stopped it, and `Transient` if the sandbox itself failed to start.
        """
