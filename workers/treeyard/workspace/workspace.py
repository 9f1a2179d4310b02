"""A workspace that this process holds: its record, its folders, and running commands in them."""

import os
import socket
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field

from treeyard.base.faults import Transient
from treeyard.base.lease_guard import LeaseGuard
from treeyard.base.locks import Lock, wait_for_lock
from treeyard.base.secrecy import secrets_in
from treeyard.base.stored import Stored
from treeyard.sandbox import Exit, Job, Mount, Output
from treeyard.settings.forge_tokens import forge_tokens
from treeyard.workspace.context import RepoContext
from treeyard.workspace.disk_use import DiskUse
from treeyard.workspace.pristine import Pristine
from treeyard.workspace.refusals import closing_notes
from treeyard.workspace.registries import allowed_registries
from treeyard.workspace.spares import rule_out_reuse
from treeyard_queue.task import Task

RECORD = "workspace.json"
EDITED = "edited"
"""An empty file. A person has made edits that no candidate has, so the workspace outlasts a landing."""
SET_ASIDE = "@"
"""Joins the id of a task to the time at which its workspace was set aside. No id holds it."""


class WorkspaceRecord(Stored):
    """Written last by `check_out`. The file's mtime is when a worker last held the workspace."""

    repo: str
    commit: str
    secret: str
    tracks_env_file: bool
    created: float = Field(default_factory=time.time)
    owner: str | None = None
    """The `Task.acceptance` whose work it holds. The first release did not record it."""


def is_owned_by(root: Path, task: Task) -> bool:
    """A workspace is named by its task's id, but a Redis that was replaced can give that id to another contract."""
    record = WorkspaceRecord.load(root / RECORD)
    if record is None or record.owner:
        return record is None or record.owner == task.acceptance
    return bool(task.workspace or (task.created_at and task.created_at.timestamp() <= record.created))


def last_used(root: Path) -> float:
    return (root / RECORD if (root / RECORD).exists() else root).stat().st_mtime


Role = Literal["agent", "gate", "setup", "git"]
"""Who a command runs for. The agent has a HOME of its own, so its credentials reach no gate.
`git` is Treeyard's own work on the worktree: no network and no seeded folders, but a writable `outbox`."""

FOLDERS = ("work", "git", "tmp", "home", "agent-home", "inbox", "outbox")
PRIVATE = "private"
"""The folder that has the HOME, TMPDIR and git directory of `setup`. It becomes the workspace's own template."""


@dataclass(frozen=True)
class Acquired:
    """What a workspace was given from outside itself."""

    env: Mapping[str, str] = field(default_factory=dict)
    ports: socket.socket | None = None
    """Keeps a block of the host's ports ours while it is open."""


class Workspace:
    """Sandboxed commands never see `root` itself, so files directly in it are the host's alone."""

    def __init__(self, context: RepoContext, root: Path, guard: LeaseGuard) -> None:
        self.context, self.root, self.guard = context, root, guard
        self.pristine: Pristine | None = None
        self.acquired: Acquired | None = None
        self.disk_use = DiskUse(context.settings, root)
        self._secrets: set[str] = set()
        self._lower: Mapping[str, Path] = {}
        self._pins: dict[Path, Lock] = {}

    @property
    def work(self) -> Path:
        return self.root / "work"

    @property
    def exists(self) -> bool:
        """Whether `check_out` has run to its end."""
        return (self.root / RECORD).exists()

    @property
    def secrets(self) -> tuple[str, ...]:
        """Values to mask in output and to refuse in a change, longest first."""
        record = WorkspaceRecord.load(self.root / RECORD)
        found = (
            self._secrets
            | secrets_in(self.context.setup_env, "setup")
            | {*forge_tokens(self.context.settings)}
        )
        found |= secrets_in(self.acquired.env, "hook") if self.acquired else set()
        return tuple(sorted(found | ({record.secret} if record else set()), key=len, reverse=True))

    def add_secrets(self, values: Iterable[str]) -> None:
        """Such as the agent's keys. No gate is given them, but one may print a file that the agent put them in."""
        self._secrets.update(values)

    def mount(self, name: str) -> Mount:
        """One of `FOLDERS`, or the mirror's `objects`. That and `inbox` are read-only."""
        if name == "objects":
            return Mount(name, self.context.mirror.objects, writable=False)
        return Mount("home" if name == "agent-home" else name, self.root / name, writable=name != "inbox")

    def inside(self, name: str) -> Path:
        """Where commands see one of the folders of `mount`."""
        return self.context.sandbox.path_of(self.mount(name))

    def give(self, name: str, content: bytes) -> Path:
        """Put a file in the inbox, and return where commands see it."""
        (self.root / "inbox" / name).write_bytes(content)
        return self.inside("inbox") / name

    def overlay_on(self, lower: Mapping[str, Path]) -> None:
        """From now on the agent and the gates see these folders beneath the mounts of the same names."""
        self._lower = lower

    def pin(self, folder: Path) -> bool:
        """Keep maintenance from a folder of the home until `unpin_all`. False if it has the folder now."""
        if folder not in self._pins and (
            lock := wait_for_lock(self.context.home, folder, self.guard, 1, shared=True)
        ):
            self._pins[folder] = lock
        return folder in self._pins

    def unpin_all(self) -> None:
        while self._pins:
            self._pins.popitem()[1].close()

    def run(
        self,
        role: Role,
        argv: tuple[str, ...],
        output: Output,
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        stdin: Path | None = None,
        stall_timeout: float | None = None,
        secrets: tuple[str, ...] = (),
        finished: threading.Event | None = None,
        streams: tuple[int, int] | None = None,
        host_ports: tuple[int, ...] = (),
        allow_hosts: tuple[str, ...] = (),
        internet: bool = False,
    ) -> Exit:
        """Run a command in the worktree. `stdin` is a host path. Raises `DiskLimit` if it writes too much."""
        self.pristine = None
        given = self.acquired.env if self.acquired and role in ("agent", "gate") else {}
        whole, masked = {**given, **(env or {})}, (*secrets, *self.secrets)
        job = Job(
            argv,
            self._mounts(role),
            timeout,
            whole,
            stdin,
            stall_timeout,
            role != "git",
            masked,
            finished,
            self._checkout,
            streams=streams,
            host_ports=host_ports,
            allow_hosts=allow_hosts,
            registries=None if internet else partial(allowed_registries, self.context),
            internet=internet,
            on_refusal=partial(self.context.on_refusal, role),
        )
        locks = (*self.guard.locks, *(pin.fileno() for pin in self._pins.values()))
        with self.disk_use.metered(role) as check:
            try:
                ended = self.context.sandbox.run(
                    replace(job, check=check), replace(self.guard, locks=locks), output
                )
            except Transient:
                # If the keeper was killed, nobody saw the last of the command's processes end.
                rule_out_reuse(self.root)
                raise
        if role != "agent" and (notes := closing_notes(self.context, ended)):
            output(notes)
        return ended

    @property
    def _checkout(self) -> Path | None:
        folders = (self.context.repo.local_path, self.context.settings.folder)
        return next((folder for folder in folders if folder and os.path.exists(folder / ".git")), None)

    def _mounts(self, role: Role) -> tuple[Mount, ...]:
        if role == "setup":
            own = (Mount(name, self.root / PRIVATE / name) for name in ("git", "tmp", "home"))
            return (self.mount("work"), self.mount("objects"), *own)
        names = ["work", "git", "objects", "tmp", "inbox", "agent-home" if role == "agent" else "home"]
        if role == "git":
            return tuple(map(self.mount, [*names, "outbox"]))
        return tuple(replace(self.mount(name), lower=self._lower.get(name)) for name in names)
